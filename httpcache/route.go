package httpcache

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/glob"
	"github.com/larder-cache/larder/internal/grant"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/pattern"
	"github.com/larder-cache/larder/internal/urlquery"
)

// A route is a Rule made ready for use, or what stands for one where none matches.
type route struct {
	space *engine.Space
	// renders is set if the handler makes the responses itself, and so may read cached values as it writes.
	renders bool

	pattern *pattern.Pattern // nil without a rule
	name    string
	// standsIn is set if its requests stand for GraphQL operations.
	standsIn bool

	// policy is nil if the response decides.
	policy        *larder.Policy
	browser, edge time.Duration
	// scope is empty if the request's header reaches the handler as it came.
	scope Scope

	query                      *urlquery.Filter // nil if the query stays as it is
	varyHeaders                []string
	varyCookies, bypassCookies glob.Names
	languages                  *languages
	key                        func(*http.Request) string
	// alwaysKeyed are the sorted names of the headers that are keyed under any scope.
	alwaysKeyed []string
	// keyedOn names the keyed headers for caches downstream.
	keyedOn []string
	// describable is set if keyedOn is all that the key has besides the URL.
	describable bool
	// splits is set if it has more than the headers that every scope does.
	splits        bool
	edgeObeysVary bool
	edgeSets      []string
	// edges is nil without a Config.Edge. deploy is the tag by which they drop its responses once it is replaced.
	edges  *grant.Edges
	deploy ledger.Tag
	// lasting is the fingerprint of a rule that outlives deploys.
	lasting string

	tags    []string
	refresh *Refresh
	esi     bool

	originHeaders http.Header
	origin        http.Handler
	originURL     *url.URL
}

func (r *Rule) pattern() (*pattern.Pattern, error) {
	p, err := pattern.Parse(cmp.Or(strings.TrimSpace(r.Path), "/"))
	if err == nil {
		p.Host = cmp.Or(p.Host, r.Host)
	}
	return p, err
}

func (r *Rule) scope() Scope {
	switch {
	case r.Scope != "":
		return r.Scope
	case r.Policy.Private:
		return ScopeUser
	case r.Policy != larder.Policy{} || r.BrowserMaxAge > 0 || r.EdgeMaxAge > 0 || r.Refresh || r.splitsOnHeaders():
		return ScopeAuto
	}
	return ""
}

func (r *Rule) splitsOnHeaders() bool {
	return len(r.Vary.Headers)+len(r.Vary.Cookies)+len(r.Languages) > 0 || r.Key != nil
}

// plainRoute returns the route of requests that match no rule. It has no space yet.
func (c *Config) plainRoute() *route {
	r := &route{renders: !c.Proxy, bypassCookies: slices.Clone(c.BypassCookies), edgeObeysVary: c.EdgeObeysVary, edgeSets: slices.Clone(c.EdgeSets), edges: c.edges()}
	r.originURL, _ = url.Parse(c.OriginURL)
	r.describeKey()
	return r
}

// newRoute takes a rule that has passed Check. It has no space yet.
func (c *Config) newRoute(rule *Rule) *route {
	r := c.plainRoute()
	r.pattern, _ = rule.pattern()
	r.name, r.scope = rule.Host+rule.Path, rule.scope()
	if rule.AcrossDeploys {
		r.lasting = rule.fingerprint(c)
	}
	r.browser, r.edge, r.key, r.esi, r.origin = rule.BrowserMaxAge, rule.EdgeMaxAge, rule.Key, rule.ESI, rule.Origin
	r.tags, r.varyCookies = slices.Clone(rule.Tags), slices.Clone(rule.Vary.Cookies)
	r.bypassCookies = append(r.bypassCookies, rule.BypassCookies...)
	r.standsIn = strings.HasPrefix(r.name, engine.StandIn)
	r.languages, _ = newLanguages(rule.Languages)
	if rule.Policy != (larder.Policy{}) {
		r.policy = new(rule.Policy)
	}
	if !rule.Policy.NoStore {
		r.query = &urlquery.Filter{Only: slices.Clone(rule.Vary.Query), Drop: slices.Clone(rule.IgnoreQuery), Exact: rule.ExactQuery}
	}
	if rule.Refresh {
		r.refresh = c.Refresh.withDefaults()
		r.query.Drop = append(r.query.Drop, r.refresh.Parameter)
	}
	if rule.Origin != nil {
		r.originURL, _ = url.Parse(rule.OriginURL)
	}
	r.originHeaders = make(http.Header)
	if rule.ESI {
		// Frameworks write ESI only for a cache that says this.
		r.originHeaders.Set("Surrogate-Capability", `larder="ESI/1.0"`)
	}
	for name, value := range rule.OriginHeaders {
		r.originHeaders.Set(name, value)
	}
	for _, name := range rule.Vary.Headers {
		if name = http.CanonicalHeaderKey(name); name == "Cookie" {
			r.varyCookies = append(r.varyCookies, "*")
		} else if !isOneOf(name, "Host", acceptEncoding) {
			r.varyHeaders = append(r.varyHeaders, name)
		}
	}
	r.describeKey()
	return r
}

func (r *route) describeKey() {
	r.alwaysKeyed = parseVary(slices.Concat(negotiatingHeaders[:], r.varyHeaders, []string{"Cookie"}))
	var beyondURL []string
	switch {
	case r.scope == ScopeAuto || r.scope == ScopeUser:
		beyondURL = userHeaders[:]
	case len(r.varyCookies)+len(r.bypassCookies) > 0:
		beyondURL = []string{"Cookie"}
	}
	if r.keyedOn = beyondURL; r.scope != "" {
		r.keyedOn = slices.Concat(negotiatingHeaders[:], r.varyHeaders, beyondURL)
	}
	r.describable = r.scope == "" || (r.scope == ScopePublic && r.key == nil)
	r.splits = len(beyondURL)+len(r.varyHeaders) > 0 || r.languages != nil
}

// shares reports whether users may have one key.
func (r *route) shares() bool { return r.scope == "" || r.scope == ScopePublic }

// suitsEdge reports whether a CDN would tell apart the requests that the route does.
func (r *route) suitsEdge() bool {
	return !r.splits && r.key == nil || r.describable && r.edgeObeysVary
}

func (r Refresh) withDefaults() *Refresh {
	return &Refresh{cmp.Or(r.Parameter, "refresh"), http.CanonicalHeaderKey(cmp.Or(r.Header, refreshHeader)), cmp.Or(r.Interval, 10*time.Second)}
}

// fingerprint differs for two rules of which one must not be given the other's stored responses.
func (r *Rule) fingerprint(c *Config) string {
	plain := *r
	plain.Key, plain.Origin = nil, nil
	return fmt.Sprintf("%#v %t %t %t", plain, r.Key != nil, r.Origin != nil, c.EdgeObeysVary)
}

// routeOf returns the first route that matches a request.
func (m *Middleware) routeOf(r *http.Request) *route {
	if len(m.routes) == 0 {
		return m.plain
	}
	// A server that resolves "/public/../admin" would otherwise be asked under the rule, and with the headers, of another path.
	if path := escapedPath(r); !pattern.Climbs(path) {
		if i, found := m.patterns.Match(r.Method, hostname(r.Host), path); found {
			return m.routes[i]
		}
	}
	return m.plain
}

// escapedPath returns the path that the handler gets, as it is spelt.
func escapedPath(r *http.Request) string {
	if r.URL == nil {
		path, _, _ := strings.Cut(r.RequestURI, "?")
		return path
	}
	// EscapedPath would spell a path anew if any of it is not escaped as it should be, making a slash of a %2F.
	if r.URL.RawPath != "" {
		if plain, err := url.PathUnescape(r.URL.RawPath); err == nil && plain == r.URL.Path {
			return r.URL.RawPath
		}
	} else if strings.IndexByte(r.URL.Path, '%') < 0 {
		return r.URL.Path // a pattern matches it as it would the escaped form
	}
	return r.URL.EscapedPath()
}

func hostname(host string) string {
	if colon := strings.LastIndexByte(host, ':'); colon >= 0 && !strings.HasSuffix(host, "]") {
		host = host[:colon]
	}
	return strings.TrimSuffix(host, ".")
}

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

func placeholderName(text string) string { return strings.TrimSuffix(text[1:len(text)-1], "...") }

// appendTags appends the rule's tags, with the values of a path.
func (r *route) appendTags(tags []string, path string) []string {
	for _, tag := range r.tags {
		tags = append(tags, placeholder.ReplaceAllStringFunc(tag, func(text string) string { return r.pattern.Value(path, placeholderName(text)) }))
	}
	return tags
}

// normal returns a path and query as the route keys it.
func (r *route) normal(target string) string {
	if r.query == nil {
		return target
	}
	return r.query.Target(target)
}

// handler returns who answers the route's requests.
func (r *route) handler(wrapped http.Handler) http.Handler {
	if r.origin != nil {
		return r.origin
	}
	return wrapped
}
