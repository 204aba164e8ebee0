// Package gateway wires a cache, the HTTP middleware, a reverse proxy and the
// admin API into a server. It holds no caching logic.
package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Config is the gateway's settings. The tags make each field a flag of `larder serve`.
type Config struct {
	Origin       string `required:"" placeholder:"URL" help:"The site or API to cache, such as https://api.example.com."`
	Listen       string `default:"127.0.0.1:8080" help:"Address to serve on."`
	Admin        string `default:"127.0.0.1:8081" help:"Address of the admin API, or \"off\". Any but loopback needs a token."`
	AdminToken   string `placeholder:"TOKEN" help:"Bearer token for the admin API. Prefer the variable, which ps does not show."`
	TLSCert      string `name:"tls-cert" placeholder:"FILE" help:"PEM certificate chain; turns TLS on."`
	TLSKey       string `name:"tls-key" placeholder:"FILE" help:"PEM private key for the certificate."`
	PreserveHost bool   `help:"Send the origin the client's Host header instead of its own."`

	Store        string        `placeholder:"URL" help:"Store to share with other gateways and applications: redis://, rediss://, postgres://, sqlite:PATH or upstash://. Prefer the variable, which ps does not show."`
	Name         string        `default:"larder" help:"Caches with one name and store share their invalidations."`
	Deploy       string        `placeholder:"BUILD" help:"The origin's build. Responses that were stored under another are not served."`
	Leaseless    bool          `help:"Ask the store for invalidations on every request, as a host that freezes processes must."`
	StoreTimeout time.Duration `placeholder:"DURATION" help:"How long a request may wait for the store; each kind has its own default."`

	BudgetRequests      int           `placeholder:"N" help:"Most calls to the origin in any --budget-per, by all gateways on the store. Without it, the limit is learned from responses."`
	BudgetPer           time.Duration `placeholder:"DURATION" help:"The period of --budget-requests."`
	BudgetConcurrency   int           `placeholder:"N" help:"Most calls to the origin at once."`
	BudgetPerCredential bool          `help:"Give each credential those limits to itself."`
	BudgetShared        bool          `help:"Take the origin's Retry-After and RateLimit headers to be about all visitors, not one."`

	TrustedProxies []Network `placeholder:"CIDR" help:"Addresses or ranges whose forwarding headers are believed."`

	Memory         Size `default:"256MiB" help:"Budget for responses, invalidation marks and bodies in flight."`
	MaxObject      Size `placeholder:"16MiB" help:"Largest body to store; at most a quarter of the memory."`
	MaxRequestBody Size `default:"1GiB" help:"Largest request body to pass on; 0 for no limit."`

	StaleIfUnreachable time.Duration `default:"10m" help:"How long stale responses stand in for an unreachable origin; 0 for never."`
	OriginTimeout      time.Duration `default:"1m" help:"How long the origin may take to start a response, to go on with one, or to finish one that is to be stored."`
	ClientTimeout      time.Duration `default:"1m" help:"How long a client may stall while it sends a body or reads a response."`
	HeaderTimeout      time.Duration `default:"10s" help:"How long a client may take over a request's header or a TLS handshake."`
	IdleTimeout        time.Duration `default:"2m" help:"How long an idle client connection is kept."`
	DrainTimeout       time.Duration `default:"25s" help:"How long requests may take to finish after SIGTERM."`
}

// Size is a number of bytes, written like 512MiB or 2GB.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	// The parser drops commas, which would read the decimal comma in 1,5GB as 15 GB.
	n, err := humanize.ParseBytes(strings.TrimSpace(string(text)))
	if err != nil || n > math.MaxInt64/4 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size such as 512MiB or 1.5GB", text)
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

// Network is a range of addresses, or a single one.
type Network struct{ netip.Prefix }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Network) UnmarshalText(text []byte) (err error) {
	s := strings.TrimSpace(string(text))
	if address, err := netip.ParseAddr(s); err == nil {
		n.Prefix = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
		return nil
	}
	if n.Prefix, err = netip.ParsePrefix(s); err != nil {
		return fmt.Errorf("%q is not an IP address or a range such as 10.0.0.0/8", text)
	}
	// Peers are compared in their IPv4 form, which a range in IPv6 form would never contain.
	if n.Addr().Is4In6() && n.Bits() >= 96 {
		n.Prefix = netip.PrefixFrom(n.Addr().Unmap(), n.Bits()-96)
	}
	return nil
}

func (c *Config) check() error {
	for name, timeout := range map[string]time.Duration{
		"origin": c.OriginTimeout, "client": c.ClientTimeout, "header": c.HeaderTimeout, "idle": c.IdleTimeout, "drain": c.DrainTimeout,
	} {
		if timeout <= 0 {
			return fmt.Errorf("--%s-timeout is %v; it must be positive", name, timeout)
		}
	}
	switch {
	case c.StaleIfUnreachable < 0:
		return fmt.Errorf("--stale-if-unreachable is %v; use 0 to turn it off", c.StaleIfUnreachable)
	case c.StoreTimeout < 0:
		return fmt.Errorf("--store-timeout is %v; it must be positive", c.StoreTimeout)
	case c.BudgetRequests < 0 || c.BudgetPer < 0 || c.BudgetConcurrency < 0:
		return errors.New("--budget-requests, --budget-per and --budget-concurrency must not be negative")
	case (c.BudgetRequests == 0) != (c.BudgetPer == 0):
		return errors.New("--budget-requests and --budget-per must be given together, as in 150 per 30s")
	case c.Memory < 1<<20:
		return fmt.Errorf("--memory is %v; it must be at least 1MiB", c.Memory)
	case c.MaxObject > c.Memory/4:
		return fmt.Errorf("--max-object is %v; it must be at most a quarter of --memory (%v)", c.MaxObject, c.Memory)
	case c.Listen == "" || c.Admin == "":
		return errors.New("--listen and --admin each need an address such as 127.0.0.1:8080; --admin may be off")
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key must be given together")
	}
	return nil
}

// originURL never quotes the setting, which may hold a password.
func (c *Config) originURL() (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(c.Origin))
	switch {
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		return nil, errors.New("--origin must be a URL that starts with http:// or https://, such as https://api.example.com")
	case u.User != nil:
		return nil, errors.New("--origin must not hold a user name or password")
	case u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("--origin must not have a query or a fragment")
	case portOf(u) == 0:
		return nil, errors.New("--origin must have a port between 1 and 65535")
	}
	return u, nil
}

// portOf returns 0 for a port that is out of range.
func portOf(u *url.URL) int {
	switch port, err := strconv.ParseUint(u.Port(), 10, 16); {
	case err == nil:
		return int(port)
	case u.Port() != "":
		return 0
	case u.Scheme == "https":
		return 443
	default:
		return 80
	}
}

func (c *Config) tlsConfig() (*tls.Config, error) {
	chain, err := readSecret("--tls-cert", c.TLSCert)
	if err != nil {
		return nil, err
	}
	key, err := readSecret("--tls-key", c.TLSKey)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}, nil
}

// readSecret never quotes the file's name, which by mistake may be the key itself.
func readSecret(flag, name string) ([]byte, error) {
	content, err := os.ReadFile(name)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s must name a PEM file that can be read: %w", flag, failure.Err)
	}
	return content, err
}
