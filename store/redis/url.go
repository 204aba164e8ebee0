package redis

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/larder-cache/larder/internal/redisstore"
)

var parameters = []string{
	"addr", "db", "master_set", "sentinel_username", "sentinel_password", "ca", "cert", "key", "max_marks",
}

var errMalformed = errors.New("malformed; in a password, write / ? # % & and ; as %2F %3F %23 %25 %26 and %3B")

// target is what a URL says.
type target struct {
	client   rueidis.ClientOption
	maxMarks int
}

// parseURL stands in for rueidis.ParseURL, which ignores what it does not know and quotes
// the URL in its errors. An unescaped password can end up in any part of a URL.
func parseURL(text string) (target, error) {
	u, err := url.Parse(text)
	if err != nil {
		return target{}, errMalformed
	}
	if u.Scheme != "redis" && u.Scheme != "rediss" || u.Opaque != "" {
		return target{}, errors.New("must begin with redis:// or rediss://")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil || strings.Contains(text, "#") || strings.Contains(u.Path, "@") {
		return target{}, errMalformed
	}
	if err := checkParameters(query, u.RawQuery); err != nil {
		return target{}, err
	}

	var t target
	t.client.Username = u.User.Username()
	t.client.Password, _ = u.User.Password()
	t.client.Sentinel = rueidis.SentinelOption{
		MasterSet: query.Get("master_set"),
		Username:  query.Get("sentinel_username"),
		Password:  query.Get("sentinel_password"),
	}
	port := "6379"
	if query.Has("master_set") {
		port = "26379"
	} else if query.Has("sentinel_username") || query.Has("sentinel_password") {
		return target{}, errors.New("sentinel_username and sentinel_password need master_set")
	}
	for _, host := range append([]string{u.Host}, query["addr"]...) {
		address, err := parseAddress(host, cmp.Or(u.Hostname(), "localhost"), port)
		if err != nil {
			return target{}, err
		}
		t.client.InitAddress = append(t.client.InitAddress, address)
	}
	path := strings.TrimPrefix(u.Path, "/")
	if path != "" && query.Has("db") {
		return target{}, errors.New("the database is given twice")
	}
	if db := cmp.Or(path, query.Get("db")); db != "" {
		if t.client.SelectDB, err = strconv.Atoi(db); err != nil || t.client.SelectDB < 0 {
			return target{}, errors.New("the database must be a number, as in redis://host/0")
		}
	}
	if query.Has("max_marks") {
		if t.maxMarks, err = redisstore.ParseMaxMarks(query.Get("max_marks")); err != nil {
			return target{}, err
		}
	}
	if u.Scheme == "rediss" {
		t.client.TLSConfig, err = loadTLS(query)
		t.client.Sentinel.TLSConfig = t.client.TLSConfig
	} else if query.Has("ca") || query.Has("cert") || query.Has("key") {
		err = errors.New("ca, cert and key need rediss://")
	}
	return t, err
}

func checkParameters(query url.Values, raw string) error {
	for name, values := range query {
		switch {
		case !slices.Contains(parameters, name):
			shown := " " + strconv.Quote(name)
			if strings.Contains(raw, "@") || strings.Contains(strings.ToLower(raw), "pass") {
				shown = "" // it may be the rest of a password
			}
			return fmt.Errorf("unknown parameter%s; the parameters are %s", shown, strings.Join(parameters, ", "))
		case slices.Contains(values, ""):
			return fmt.Errorf("%s is empty", name)
		case len(values) > 1 && name != "addr":
			return fmt.Errorf("%s is given twice", name)
		}
	}
	return nil
}

func parseAddress(text, defaultHost, defaultPort string) (string, error) {
	u, err := url.Parse("//" + text)
	if err == nil && u.Host == text && !strings.ContainsAny(u.Hostname(), "[]") {
		port := cmp.Or(u.Port(), defaultPort)
		if n, err := strconv.ParseUint(port, 10, 16); err == nil && n > 0 {
			return net.JoinHostPort(cmp.Or(u.Hostname(), defaultHost), port), nil
		}
	}
	return "", errors.New("an address must be host or host:port")
}

func loadTLS(query url.Values) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if query.Has("ca") {
		pem, err := os.ReadFile(query.Get("ca"))
		if err != nil {
			return nil, fmt.Errorf("ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.New("ca: the file holds no PEM certificate")
		}
	}
	if query.Has("cert") != query.Has("key") {
		return nil, errors.New("cert and key go together")
	}
	if query.Has("cert") {
		certificate, err := tls.LoadX509KeyPair(query.Get("cert"), query.Get("key"))
		if err != nil {
			return nil, fmt.Errorf("cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
