package httpcache

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/larder-cache/larder"
)

// This file applies rules and policies to a response: how long Larder keeps it, and what the layers downstream are told.

// A ruling is what a rule or a policy has decided about a response. It is stored with it, as JSON.
type ruling struct {
	// Control is sent in place of the response's own headers about caching, unless it is empty.
	Control string `json:"control,omitempty"`
	// Browser is added to Control as its max-age.
	Browser time.Duration `json:"browser,omitempty"`
	// Shared is added to it as its s-maxage, for a CDN that Larder does not know.
	Shared time.Duration `json:"shared,omitempty"`
	// Replaced holds the response's own lines that are not sent, for a 304 to update.
	Replaced string `json:"replaced,omitempty"`
	// Edge is set under a Config.Edge. Control is then private, and the origin's tag headers are not sent.
	Edge *edgeTerms `json:"edge,omitempty"`
	// Declared is the handler's policy, which a 304 need not repeat.
	Declared *larder.Policy `json:"declared,omitempty"`

	// Personal is set if it is under one user's key, and Anonymous if it is only for requests that name none.
	Personal  bool `json:"personal,omitempty"`
	Anonymous bool `json:"anonymous,omitempty"`
	// Portable is set if a gateway that obeys its Vary may keep it for as long as this cache does.
	Portable bool `json:"portable,omitempty"`

	keyedOn []string
	// short is set if it is shared only because its handler said nothing.
	short bool
}

// rule returns the directives that apply to a response of the middleware, given its own
// and its handler's policy, and whether their lifetime is a policy's. It begins t's ruling.
func (q *request) rule(t *terms, status int, h http.Header, d directives, said *statement) (_ directives, forced bool) {
	r, declared := q.route, said.policy
	policy, short := cmp.Or(declared, r.policy), false
	if policy == nil && r.renders && !said.headerOnly && saysNothing(h) && q.anonymous() {
		policy, short = &larder.Short, true
	}
	if policy == nil && r.keyedOn == nil && r.edges == nil {
		return d, false
	}
	t.ruling = &ruling{Declared: declared, Anonymous: (short && r.scope == "") || (said.missedUser && r.shares()), short: short && r.scope == "", keyedOn: r.keyedOn}
	wantsPrivate := declared != nil && declared.Private
	if t.ruling.Personal = r.scope == ScopeUser || (wantsPrivate && r.scope != ScopePublic && q.mayBePersonal()); t.ruling.Personal {
		d = parseDirectives(h["Cache-Control"]).forOneUser()
		t.ruling.keyedOn = slices.Concat(r.keyedOn, userHeaders[:])
	} else if wantsPrivate {
		d.private = true
	}
	if policy != nil {
		d, forced = d.under(*policy, asSuccess(status))
	}
	if forced && declared != nil && !wantsPrivate {
		d.public = true
	}
	t.ruling.Portable = forced && !short && !t.ruling.Anonymous && !t.ruling.Personal && r.describable
	return d, forced
}

// asSuccess counts a permanent redirect as one, so that a policy applies to it.
func asSuccess(status int) int {
	if status == http.StatusMovedPermanently || status == http.StatusPermanentRedirect {
		return http.StatusOK
	}
	return status
}

func succeeded(status int) bool { return status/100 == 2 && status != http.StatusAccepted } // a 202 means "ask again"

// isControl reports whether a response header tells some cache what to do.
func isControl(name string) bool {
	return strings.HasSuffix(name, "Cache-Control") || name == "Surrogate-Control" || name == "Expires" || name == "Pragma"
}

func saysNothing(h http.Header) bool {
	for name, values := range h {
		if isControl(name) && len(values) > 0 {
			return false
		}
	}
	return true
}

// forOneUser leaves out what is said to shared caches (RFC 9111, 5.2.2).
func (d directives) forOneUser() directives {
	d.private, d.proxyRevalidate, d.sMaxAge = false, false, seconds{}
	return d
}

// under returns the directives with a policy's lifetime, and reports whether that applies to the status.
func (d directives) under(p larder.Policy, status int) (_ directives, forced bool) {
	switch {
	case p.NoStore:
		return directives{noStore: true}, false
	case (status == http.StatusNotFound || status == http.StatusGone) && p.NotFoundMaxAge > 0:
		p = larder.Policy{MaxAge: p.NotFoundMaxAge, Jitter: p.Jitter}
	case !succeeded(status):
		return d, false
	}
	p = p.WithDefaults()
	window := func(d time.Duration) seconds { return seconds{min(d, maxSeconds*time.Second), d > 0} }
	maxAge := window(p.MaxAge).value
	return directives{
		noStore: d.noStore, private: d.private, noTransform: d.noTransform,
		maxAge:               seconds{maxAge - time.Duration(float64(maxAge)*p.Jitter*rand.Float64()), true},
		staleWhileRevalidate: window(p.StaleWhileRevalidate),
		staleIfError:         window(p.StaleIfError),
	}, true
}

// privateAtEdge reports whether a CDN could give a response to a request that Larder would not.
func (q *request) privateAtEdge(h http.Header) bool {
	r := q.route
	if r.scope == "" || !r.suitsEdge() || r.edgeObeysVary {
		return !r.suitsEdge()
	}
	// Every scope keys on these, but most responses do not depend on them. Those that do say so.
	allowed := first(h["Access-Control-Allow-Origin"])
	return (allowed != "" && allowed != "*") || slices.ContainsFunc(parseVary(h["Vary"]), func(name string) bool {
		return roles[name] == roleNegotiating || roles[name] == roleRouting
	})
}

// completeRuling is for a response that has been found storable.
func (q *request) completeRuling(t *terms, status int, h http.Header, said *statement) {
	q.tellDownstream(t, status, h, cmp.Or(said.browser, q.route.browser), cmp.Or(said.edge, q.route.edge))
	var replaced []byte
	for name, values := range h {
		if t.ruling.replaces(name) && httpguts.ValidHeaderFieldName(name) {
			for _, value := range values {
				replaced = appendLine(replaced, name, value)
			}
		}
	}
	t.ruling.Replaced = string(replaced)
}

// variants returns the request headers that choose among the responses under a key, given the response's Vary.
func (q *request) variants(t *terms) varyNames {
	if t.ruling.short {
		return parseVary(slices.Concat(t.vary, negotiatingHeaders[:]))
	}
	// What a scope sends is in the key already, and what it does not send cannot have mattered.
	return slices.DeleteFunc(t.vary, func(name string) bool {
		return q.route.scope != "" && name != acceptEncoding && roles[name] != roleTracing
	})
}

func (r *ruling) size() int64 {
	if r == nil {
		return 0
	}
	size := 192 + int64(len(r.Control)+len(r.Replaced))
	if r.Edge != nil {
		size += 48 + int64(len(r.Edge.Control))
	}
	return size
}

// tellDownstream has browsers and CDNs ask each time, unless the rule or the response gives them a lifetime.
func (q *request) tellDownstream(t *terms, status int, h http.Header, browser, edge time.Duration) {
	ruling := t.ruling
	private := ruling.Personal || q.privateAtEdge(h)
	if !succeeded(asSuccess(status)) {
		browser, edge = 0, 0
	}
	if q.route.edges != nil {
		ruling.Edge, private = q.edgeTerms(t, h, browser, edge), true
	}
	if q.routed && (edge > 0 || (ruling.Edge != nil && ruling.Edge.MaxAge > 0)) {
		if t.stray = q.strayRouting(status); t.stray != "" {
			if private = true; ruling.Edge != nil {
				ruling.Edge.MaxAge = 0
			}
		}
	}
	switch {
	case browser == 0 && edge == 0 && !saysNothing(h):
		if private {
			ruling.Control = privateControl(h["Cache-Control"])
		}
		return
	case private && browser == 0:
		ruling.Control = askEachTime
	case private:
		ruling.Control = "private"
	case ruling.Anonymous:
		ruling.Control = "no-cache"
	case browser == 0 && edge == 0:
		ruling.Control = sharedAskEachTime
	case edge < time.Second:
		if ruling.Control = "public, s-maxage=0"; browser == 0 {
			ruling.Control += ", max-age=0"
		}
	default:
		if ruling.Control, ruling.Shared = "public", edge; browser == 0 {
			ruling.Control += ", max-age=0"
		}
	}
	if ruling.Browser = browser; t.noTransform {
		ruling.Control += ", no-transform"
	}
}

func wholeSeconds(d time.Duration) string {
	return strconv.FormatInt(int64(min(d/time.Second, maxSeconds)), 10)
}

// appendControl appends the Cache-Control line, and those of a grant. A browser counts Age
// against max-age, so that is added to it, for as long as the response is fresh here.
func (r *reply) appendControl(dst []byte) []byte {
	ruling, o := r.object.ruling, &r.outcome
	if ruling == nil || ruling.Control == "" {
		return dst
	}
	control := ruling.Control
	if r.granted != nil {
		control = ruling.Edge.Control
	}
	if dst = append(append(dst, "Cache-Control: "...), control...); ruling.Browser > 0 {
		maxAge := max(ruling.Browser, min(o.age.Truncate(time.Second)+ruling.Browser, o.age+o.ttl))
		dst = strconv.AppendInt(append(dst, ", max-age="...), int64(min(maxAge/time.Second, maxSeconds)), 10)
	}
	if ruling.Shared >= time.Second {
		dst = strconv.AppendInt(append(dst, ", s-maxage="...), min(o.edgeEnd(ruling.Shared), maxSeconds), 10)
	}
	if r.granted != nil {
		lifetime := ruling.Edge.lifetime(o)
		return r.route.edges.Append(dst, &lifetime, r.route.deploy, r.granted.AllMarks())
	}
	return append(dst, "\r\n"...)
}

// edgeEnd returns the Age at which a CDN's lifetime ends. Time in Larder counts against it. A response
// that Larder keeps for longer gets the lifetime again each time that it runs out, but never past its own end.
func (o *outcome) edgeEnd(lifetime time.Duration) int64 {
	age, period := int64(o.age/time.Second), int64(lifetime/time.Second)
	return min((age/period+1)*period, max(period, int64((o.age+o.ttl)/time.Second)))
}

// replaces reports whether a header of the response is not sent as it came. r may be nil.
func (r *ruling) replaces(name string) bool {
	return r != nil && (name == "Vary" || (r.Control != "" && isControl(name)) || (r.Edge != nil && isTagHeader(r.Edge.edges, name)))
}

// varyLine returns the response's own Vary, with the headers that its key has. r may be nil.
func (r *ruling) varyLine(lines []string) string {
	if r == nil {
		return varyWith(lines, nil)
	}
	return varyWith(lines, r.keyedOn)
}
