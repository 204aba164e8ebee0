// Package gateway wires a cache, the HTTP middleware, a reverse proxy and the
// admin API into a server. It holds no caching logic.
package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Config is the gateway's settings. The tags make each field a flag of `larder serve`,
// and each flag is a key of the file.
type Config struct {
	File string `name:"config" placeholder:"FILE" help:"YAML file of rules, and of any of these settings. Flags and variables beat it."`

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

	Limits `embed:""`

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

	LogLevel slog.Level `default:"info" help:"One of debug, info, warn and error."`

	AccessLog string `placeholder:"FILE" help:"File that gets a line of JSON for each request, or - for standard output."`

	file fromFile
}

// Limits is one origin's budget.
type Limits struct {
	BudgetRequests      int           `placeholder:"N" help:"Most calls to the origin in any --budget-per, by all gateways on the store. Without it, the limit is learned from responses."`
	BudgetPer           time.Duration `placeholder:"DURATION" help:"The period of --budget-requests."`
	BudgetConcurrency   int           `placeholder:"N" help:"Most calls to the origin at once."`
	BudgetPerCredential bool          `help:"Give each credential those limits to itself."`
	BudgetShared        bool          `help:"Take the origin's Retry-After and RateLimit headers to be about all visitors, not one."`
}

func (c *Config) hasStore() bool { return strings.TrimSpace(c.Store) != "" }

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

// certificate returns nil if TLS is off.
func (c *Config) certificate() (*tls.Certificate, error) {
	switch {
	case c.TLSCert == "" && c.TLSKey == "":
		return nil, nil
	case c.TLSCert == "" || c.TLSKey == "":
		return nil, errors.New("--tls-cert and --tls-key must be given together")
	}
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
	return &certificate, nil
}

// readSecret never quotes the file's name, which by mistake may be the key itself.
func readSecret(flag, name string) ([]byte, error) {
	content, err := os.ReadFile(name)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s must name a PEM file that can be read: %w", flag, failure.Err)
	}
	return content, err
}
