package httpcache

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/pattern"
)

// A Problem is what is wrong or doubtful in a Config.
type Problem struct {
	// Rule is an index in Config.Rules, or -1.
	Rule int
	// Fatal is set if New refuses the Config. Otherwise it is a warning, which New logs unless Proxy is set.
	Fatal bool
	// Text names settings as the gateway's file does: edge_max_age is EdgeMaxAge.
	Text string
}

// Check returns the problems of a Config, in the order of its rules.
func (c *Config) Check() []Problem {
	k := checker{Config: c, index: -1}
	k.checkNames("bypass_cookies", c.BypassCookies)
	refresh := c.Refresh.withDefaults()
	k.refuseIf(!httpguts.ValidHeaderFieldName(refresh.Header), "the refresh header %q is not a header's name", refresh.Header)
	k.refuseIf(strings.ContainsAny(refresh.Parameter, "?&=#* "), "the refresh parameter %q is not a parameter's name", refresh.Parameter)
	k.refuseIf(refresh.Interval < 0, "the refresh interval is negative")
	k.checkOriginURL(c.OriginURL)
	for _, name := range c.EdgeSets {
		k.refuseIf(!isOneOf(name, routingHeaders[:]...), "edge_sets has %q, which is none of %s", name, strings.Join(routingHeaders[:], ", "))
	}
	var patterns pattern.Index
	for i := range c.Rules {
		k.index, k.rule = i, &c.Rules[i]
		before := k.refusals
		patterns.Add(k.checkPattern(&patterns))
		k.checkKey()
		k.checkOriginHeaders()
		k.checkOriginURL(k.rule.OriginURL)
		k.checkLifetimes()
		if k.refusals == before {
			k.checkEdge()
		}
	}
	return k.problems
}

type checker struct {
	*Config
	index    int
	rule     *Rule
	problems []Problem
	refusals int
}

func (k *checker) refuseIf(wrong bool, format string, args ...any) {
	if wrong {
		k.problems = append(k.problems, Problem{k.index, true, fmt.Sprintf(format, args...)})
		k.refusals++
	}
}

func (k *checker) warnIf(doubtful bool, format string, args ...any) {
	if doubtful {
		k.problems = append(k.problems, Problem{k.index, false, fmt.Sprintf(format, args...)})
	}
}

func (k *checker) checkPattern(earlier *pattern.Index) *pattern.Pattern {
	r := k.rule
	p, err := r.pattern()
	k.refuseIf(r.Path == "" && r.Host == "", `a rule needs a path or a host; the path "/" matches every request`)
	k.refuseIf(err != nil, "the path is not a pattern such as /products/{id} or /docs/: %v", err)
	if err != nil {
		return nil
	}
	k.refuseIf(r.Host != "" && !strings.EqualFold(r.Host, p.Host), "the path names another host than %q", r.Host)
	k.refuseIf(!httpguts.ValidHostHeader(p.Host) || hostname(p.Host) != p.Host || strings.Contains(p.Host, "*"),
		"the host %q must be one name, without a scheme, a port or a wildcard", p.Host)
	k.refuseIf(p.Method != strings.ToUpper(p.Method), "the method %q must be in capitals", p.Method)
	k.refuseIf(strings.Contains(r.Path, "?"), "a path cannot match a query; vary.query chooses the parameters that count")
	k.warnIf(strings.HasSuffix(r.Path, "*") || strings.Contains(r.Path, "/*") || strings.Contains(r.Path, "/:"),
		`"*" and ":" match only themselves; write /docs/ for all that is under a path, and {id} for one segment`)
	if i, found := earlier.Covering(p); found {
		k.warnIf(true, "the rule is unreachable: %s comes first and matches every request that it does", k.Rules[i].Host+k.Rules[i].Path)
	}
	for _, tag := range r.Tags {
		k.refuseIf(tag == "", "a tag is empty")
		k.refuseIf(strings.ContainsAny(placeholder.ReplaceAllString(tag, ""), "{}"), "the tag %q has a brace without its partner", tag)
		for _, text := range placeholder.FindAllString(tag, -1) {
			k.refuseIf(!slices.Contains(p.Names(), placeholderName(text)), "the tag %q has %s, which the path does not", tag, text)
		}
	}
	return p
}

func (k *checker) checkNames(setting string, names []string) {
	for _, name := range names {
		k.refuseIf(name == "" || strings.ContainsAny(strings.TrimSuffix(name, "*"), "*=;,& "),
			`%s has %q, which is not one name; only its end may be "*"`, setting, name)
	}
}

func (k *checker) checkKey() {
	r := k.rule
	k.refuseIf(!slices.Contains([]Scope{"", ScopeAuto, ScopePublic, ScopeUser}, r.Scope), "the scope %q is none of auto, public and user", r.Scope)
	k.refuseIf(r.Policy.Private && r.scope() != ScopeUser, "private contradicts scope: %s; it means scope: user", r.Scope)
	k.checkNames("vary.cookies", r.Vary.Cookies)
	k.checkNames("vary.query", r.Vary.Query)
	k.checkNames("ignore_query", r.IgnoreQuery)
	k.checkNames("bypass_cookies", r.BypassCookies)
	k.refuseIf(r.ExactQuery && (r.Vary.Query != nil || len(r.IgnoreQuery) > 0), "exact_query contradicts vary.query and ignore_query")
	for _, name := range r.Vary.Query {
		k.refuseIf(slices.Contains(r.IgnoreQuery, name), "%q is in both vary.query and ignore_query", name)
		k.refuseIf(r.Refresh && name == k.Refresh.withDefaults().Parameter, "vary.query has the refresh parameter, which is never part of the key")
	}
	for _, name := range r.Vary.Cookies {
		k.warnIf(slices.Contains(r.BypassCookies, name) || slices.Contains(k.BypassCookies, name),
			"a request with the cookie %q bypasses the cache, so vary.cookies has no use for it", name)
	}
	for _, name := range r.Vary.Headers {
		k.refuseIf(!httpguts.ValidHeaderFieldName(name) || name == "*", "vary.headers has %q, which is not a header's name", name)
		name = http.CanonicalHeaderKey(name)
		k.refuseIf(name != acceptEncoding && (roles[name] == roleHandled || isOwnHeader(name) || (r.Refresh && name == k.Refresh.withDefaults().Header)),
			"vary.headers has %s, which the cache itself acts on", name)
	}
	_, err := newLanguages(r.Languages)
	k.refuseIf(err != nil, "%v", err)
}

func (k *checker) checkOriginURL(text string) {
	u, err := url.Parse(text)
	k.refuseIf(text != "" && (err != nil || u.Host == ""), "the origin's URL is not an absolute one") // unquoted, since its path may hold a key
}

func (k *checker) checkOriginHeaders() {
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(k.rule.OriginHeaders)) {
		value, canonical := k.rule.OriginHeaders[name], http.CanonicalHeaderKey(name)
		k.refuseIf(!httpguts.ValidHeaderFieldName(name), "origin_headers has %q, which is not a header's name", name)
		// The value is never quoted: it is usually a secret.
		k.refuseIf(!httpguts.ValidHeaderFieldValue(value), "the value of %s in origin_headers has a line break or a control character", name)
		k.refuseIf(roles[canonical] == roleHandled || isOneOf(name, "Host", "Connection", "Content-Length", "Transfer-Encoding", "Upgrade"),
			"origin_headers cannot set %s", canonical)
		k.refuseIf(seen[canonical], "origin_headers has %s twice", canonical)
		k.warnIf(slices.ContainsFunc(k.rule.Vary.Headers, func(varied string) bool { return strings.EqualFold(varied, name) }),
			"origin_headers replaces %s, so vary.headers has no use for it", canonical)
		seen[canonical] = true
	}
}

func (k *checker) checkLifetimes() {
	r, p := k.rule, &k.rule.Policy
	err := p.Check()
	k.refuseIf(err != nil, "%v", err)
	k.refuseIf(r.BrowserMaxAge < 0 || r.EdgeMaxAge < 0, "browser_max_age and edge_max_age must not be negative")
	k.refuseIf(p.NoStore && (r.BrowserMaxAge > 0 || r.EdgeMaxAge > 0 || r.Refresh),
		"no_store keeps nothing in any layer, so it contradicts browser_max_age, edge_max_age and refresh")
	k.refuseIf(r.EdgeMaxAge > 0 && r.scope() == ScopeUser, "a private response cannot have an edge_max_age: the CDN would give it to other users")
	k.warnIf(p.SoftTimeout > 0 || p.MinAge > 0 || p.RefreshAhead > 0 || p.AdaptiveMaxAge > 0,
		"soft_timeout, min_age, refresh_ahead and adaptive_max_age have no effect on responses")
	k.warnIf(r.ESI && (r.BrowserMaxAge > 0 || r.EdgeMaxAge > 0),
		"a page with ESI is assembled for each request, so browser_max_age and edge_max_age apply only to responses that have none")
}

func (k *checker) checkEdge() {
	r := k.rule
	if r.EdgeMaxAge == 0 {
		return
	}
	const ignored = "edge_max_age has no effect, and the CDN is told private: "
	switch route := k.newRoute(r); {
	case route.scope != ScopePublic:
		k.warnIf(true, ignored+"it needs scope: public")
	case !route.describable:
		k.warnIf(true, ignored+"a CDN cannot call the key function")
	default:
		k.warnIf(!route.suitsEdge(), ignored+"the key has headers or cookies, so set edge_obeys_vary if the CDN keys on those that Vary names")
	}
	if r.Policy != (larder.Policy{}) {
		own := r.Policy.WithDefaults().MaxAge
		k.warnIf(r.EdgeMaxAge > own, "edge_max_age (%v) is longer than max_age (%v), so the CDN keeps what Larder holds to be stale", r.EdgeMaxAge, own)
	}
}
