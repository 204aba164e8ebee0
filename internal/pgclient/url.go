package pgclient

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// foreignParameters mean something only to another client. They come with the URLs of Prisma and Supabase.
var foreignParameters = []string{
	"pgbouncer", "connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size",
	"max_connection_lifetime", "max_idle_connection_lifetime", "sslaccept", "supa",
}

// ParseURL returns a pool's configuration and, apart from it, the parameters that are the store's own.
//
// It never quotes the URL, or an error that does: in a malformed one, any part may be the password.
func ParseURL(url string) (*pgxpool.Config, map[string]string, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	if scheme = strings.ToLower(scheme); scheme != "postgres" && scheme != "postgresql" {
		return nil, nil, errors.New("the URL must begin with postgres:// or postgresql://")
	}
	// Otherwise part of a password would be taken for the host or the database, which errors name.
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && strings.ContainsAny(rest[:at], "@/?") {
		return nil, nil, errors.New("malformed URL: write @, / and ? in a password or a parameter as %40, %2F and %3F")
	}
	config, err := pgxpool.ParseConfig(scheme + "://" + rest)
	if err != nil {
		return nil, nil, malformed(err)
	}

	if err := checkTLS(&config.ConnConfig.Config); err != nil {
		return nil, nil, err
	}

	// pgx would send the parameters that it does not know to the server.
	params := config.ConnConfig.RuntimeParams
	own := map[string]string{}
	for _, name := range []string{"schema", "max_marks"} {
		if value, ok := params[name]; ok {
			own[name] = value
			delete(params, name)
		}
	}
	for _, name := range foreignParameters {
		delete(params, name)
	}
	return config, own, nil
}

// checkTLS refuses settings that cannot be met, and those of Prisma's that it would be unsafe to ignore.
func checkTLS(config *pgconn.Config) error {
	mayUseTLS := config.TLSConfig != nil ||
		slices.ContainsFunc(config.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.TLSConfig != nil })
	verifies := config.TLSConfig != nil && !config.TLSConfig.InsecureSkipVerify
	accept := config.RuntimeParams["sslaccept"]
	switch {
	case config.ChannelBinding == "require" && !mayUseTLS:
		return errors.New("channel_binding=require needs TLS; remove it, or connect over TCP with sslmode=require")
	case accept != "" && accept != "accept_invalid_certs" && !verifies:
		return errors.New("sslaccept is Prisma's parameter; to have the server's certificate checked, set sslmode=verify-full")
	case config.RuntimeParams["sslidentity"] != "":
		return errors.New("sslidentity is Prisma's parameter; give the client's certificate as PEM files in sslcert and sslkey")
	}
	return nil
}

// malformed passes on no more of pgx's complaint than what it is about.
func malformed(err error) error {
	complaint := err.Error()
	if i := strings.LastIndex(complaint, "`: "); i >= 0 {
		complaint = complaint[i:]
	}
	for _, subject := range []string{
		"sslmode", "TLS", "channel_binding", "connect_timeout", "target_session_attrs", "pool_", "service", "port",
	} {
		if strings.Contains(complaint, subject) {
			return fmt.Errorf("malformed URL: check its %s setting", strings.TrimSuffix(subject, "_"))
		}
	}
	return errors.New("malformed URL: want postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE, with % written as %25")
}
