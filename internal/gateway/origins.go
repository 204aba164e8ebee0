package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/yamlfile"
)

// An origin is one base URL. However many rules name it, it has one proxy and one budget.
type origin struct {
	url     *url.URL
	limits  *Limits // nil if they are all learned
	rules   []int   // those that name it
	graphql bool    // the graphql section names it
	proxy   *proxy  // nil until the gateway starts
}

// origins returns those that are valid, the main one first.
func (c *Config) origins() (origins []*origin, problems yamlfile.Problems) {
	if c.Origin == "" && c.file.parsed != nil && c.file.places["origin"] == nil {
		problems = append(problems, c.file.parsed.Root.Problem("origin is missing; give it here, as --origin or as LARDER_ORIGIN"))
	} else if u, err := c.originURL(c.Origin); err != nil {
		problems = c.locate(err)
	} else {
		origins = append(origins, &origin{url: u, limits: &c.Limits})
	}
	add := func(d *destination) *origin {
		if d.originAt == nil || d.originAt.Failed() {
			return nil
		}
		u, err := c.originURL(d.originURL)
		if err != nil {
			problems = append(problems, inRule(d.originAt, err))
			return nil
		}
		at := slices.IndexFunc(origins, func(o *origin) bool { return sameOrigin(o.url, u) })
		if at < 0 {
			at, origins = len(origins), append(origins, &origin{url: u})
		}
		problems = append(problems, origins[at].takeBudget(d)...)
		return origins[at]
	}
	for i := range c.file.rules {
		if o := add(&c.file.rules[i].destination); o != nil {
			o.rules = append(o.rules, i)
		}
	}
	if section := c.file.graphql; section != nil {
		if o := add(&section.destination); o != nil {
			o.graphql = true
		}
	}
	return origins, problems
}

func (o *origin) takeBudget(d *destination) yamlfile.Problems {
	if d.budgetAt == nil || d.budgetAt.Failed() {
		return nil
	}
	if err := d.limits.checkBudget(); err != nil {
		return yamlfile.Problems{inRule(d.budgetAt, err)}
	}
	if o.limits = cmp.Or(o.limits, &d.limits); *o.limits != d.limits {
		return yamlfile.Problems{d.budgetAt.Problem("an origin has one budget, and this one's is set otherwise by an earlier rule or at the top level")}
	}
	return nil
}

// caching returns the middleware's configuration.
func (c *Config) caching(origins []*origin) httpcache.Config {
	config := httpcache.Config{
		Proxy:              true,
		Deploy:             c.Deploy,
		MaxObjectSize:      int64(c.MaxObject),
		StaleIfUnreachable: cmp.Or(c.StaleIfUnreachable, -1),
		BypassCookies:      c.file.bypassCookies,
		Refresh:            c.file.refresh,
		Edge:               c.file.edge.running,
		EdgeObeysVary:      c.file.edgeObeysVary,
		EdgeSets:           c.file.edgeSets,
	}
	for _, r := range c.file.rules {
		config.Rules = append(config.Rules, r.Rule)
	}
	// Gateways for different origins can share a ledger, but never a response.
	config.Name = "gateway " + strconv.FormatBool(c.PreserveHost)
	for n, o := range origins {
		if n == 0 {
			config.OriginURL = o.url.String()
		}
		for _, i := range o.rules {
			// Before the start the proxy is a nil one, which still tells Check that there is one.
			config.Rules[i].Origin, config.Rules[i].OriginURL = o.proxy, o.url.String()
		}
	}
	return config
}

// originURL never quotes the setting, which may hold a password.
func (c *Config) originURL(setting string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(setting))
	switch {
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		return nil, errors.New("--origin must be a URL that starts with http:// or https://, such as https://api.example.com")
	case u.User != nil:
		return nil, errors.New("--origin must not hold a user name or password")
	case u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("--origin must not have a query or a fragment")
	case portOf(u) == 0:
		return nil, errors.New("--origin must have a port between 1 and 65535")
	case isSelf(u, c.Listen):
		return nil, fmt.Errorf("--origin is the gateway's own address (%s); give it another with --listen", c.Listen)
	case isSelf(u, c.Admin):
		return nil, fmt.Errorf("--origin is the admin API's address (%s); give that another with --admin", c.Admin)
	}
	return u, nil
}

func isSelf(origin *url.URL, address string) bool {
	own, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return false // it is off, or checkAddresses refuses it
	}
	host := net.ParseIP(origin.Hostname())
	if strings.EqualFold(origin.Hostname(), "localhost") || host.IsUnspecified() {
		host = net.IPv4(127, 0, 0, 1)
	}
	return portOf(origin) == own.Port && ((isEverywhere(own) && host.IsLoopback()) || (host != nil && own.IP.Equal(host)))
}

func sameOrigin(a, b *url.URL) bool { return canonical(a) == canonical(b) }

// canonical is the same for every spelling of an origin.
func canonical(u *url.URL) string {
	host := net.JoinHostPort(strings.ToLower(u.Hostname()), strconv.Itoa(portOf(u)))
	usualPort := portOf(&url.URL{Scheme: u.Scheme})
	return u.Scheme + "://" + strings.TrimSuffix(host, ":"+strconv.Itoa(usualPort)) + basePathOf(u)
}

// basePathOf returns it escaped, without a final slash.
func basePathOf(u *url.URL) string { return strings.TrimRight(u.EscapedPath(), "/") }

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
