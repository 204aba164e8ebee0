package httpcache

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/grant"
	"github.com/larder-cache/larder/internal/ledger"
)

// This file is for a Config with an Edge. Every response is then private, unless it is
// granted: sent with its tags and a lifetime, in the headers that the CDNs read.

// edgeTerms are what a CDN may do with a response, while Larder holds it to be fresh.
type edgeTerms struct {
	// Control takes the place of the ruling's in a grant.
	Control string `json:"control,omitempty"`
	// MaxAge is zero if the response is never granted.
	MaxAge               time.Duration `json:"max_age,omitempty"`
	StaleWhileRevalidate time.Duration `json:"swr,omitempty"`
	StaleIfError         time.Duration `json:"sie,omitempty"`

	// edges is not stored: only a new object needs it.
	edges *grant.Edges
}

// isTagHeader reports whether a header of the origin's has tags, which no browser is to see and no CDN to take for Larder's.
func isTagHeader(edges *grant.Edges, name string) bool {
	return isOneOf(name, tagHeaders[:]...) || slices.ContainsFunc(edges.Tags, func(t grant.TagHeader) bool { return strings.EqualFold(t.Name, name) })
}

func (c *Config) edges() *grant.Edges {
	if c.Edge == nil {
		return nil
	}
	return grant.Of(c.Edge)
}

// tagDeploy gives one tag to all the responses that a new deploy would no longer serve. Those
// of a rule that outlives deploys get one that changes only with the rule, or with what the rules before it take.
func (m *Middleware) tagDeploy(c *Config, name string) {
	parts := []string{fmt.Sprintf("%q", m.deploy(c))}
	for i := range c.Rules {
		parts = append(parts, c.Rules[i].fingerprint(c))
	}
	deploy := strings.Join(parts, "\n")
	var earlier []string
	for _, r := range append(slices.Clip(m.routes), m.plain) {
		version := deploy
		if r.lasting != "" {
			version = fmt.Sprintf("%s %q", r.lasting, earlier)
		}
		r.deploy, earlier = ledger.Hash(fmt.Sprintf("larder:deploy:%q %s", name, version)), append(earlier, r.name)
		m.engine.AtTenancyEnd(r.edges.Serves(r.deploy))
	}
}

// strayRouting returns the name of a header that is in the request's key, that the CDN's would
// not have, and with which a visitor could choose the links or the redirect that all others get.
func (q *request) strayRouting(status int) string {
	for _, name := range routingHeaders {
		lines := q.Header[name]
		if len(lines) == 0 || isOneOf(name, q.route.edgeSets...) {
			continue
		}
		value, harmless := strings.Join(lines, ","), false
		if name == "Forwarded" {
			value = strings.TrimPrefix(string(appendForwarded(nil, lines)), "proto=")
		}
		switch name {
		case "Forwarded", "X-Forwarded-Proto", "X-Forwarded-Scheme":
			// A redirect from http would be a loop for everyone else.
			harmless = value == "" || isOneOf(value, "https") || (isOneOf(value, "http") && status/100 != 3)
		case "X-Forwarded-Host":
			harmless = strings.EqualFold(value, q.Host)
		case "X-Forwarded-Port":
			harmless = value == "443" || (value == "80" && !isOneOf(first(q.Header["X-Forwarded-Proto"]), "https"))
		}
		if !harmless {
			return name
		}
	}
	return ""
}

// edgeTerms is for a storable response, given the lifetimes of its rule.
func (q *request) edgeTerms(t *terms, h http.Header, browser, edge time.Duration) *edgeTerms {
	e, edges := &edgeTerms{edges: q.route.edges}, q.route.edges
	varies := slices.ContainsFunc(t.vary, func(name string) bool { return name != acceptEncoding })
	if t.ruling.Personal || t.ruling.Anonymous || q.privateAtEdge(h) || (varies && !q.route.edgeObeysVary) {
		return e
	}
	var kept []string
	own := parseDirectives(h["Cache-Control"])
	if browser > 0 || edge > 0 {
		kept, own = []string{"public"}, directives{maxAge: seconds{present: browser > 0}}
		if e.MaxAge, e.StaleWhileRevalidate = edge, t.lifetime.StaleWhileRevalidate; t.staleIfError {
			e.StaleIfError = t.lifetime.StaleIfError
		}
		if t.noTransform {
			kept = append(kept, "no-transform")
		}
	} else {
		if kept = browserDirectives(h["Cache-Control"], edges.InCacheControl()); !own.maxAge.present && h["Expires"] != nil {
			own.maxAge = seconds{untilExpires(h["Expires"], t.date), true}
			kept = append(kept, "max-age="+wholeSeconds(own.maxAge.value))
		}
		e.follow(edgeDirectives(edges, h, own))
	}
	if e.MaxAge < time.Second {
		return &edgeTerms{edges: edges}
	}
	if !own.maxAge.present {
		kept = append(kept, "max-age=0")
	}
	// No invalidation reaches a browser, so it must not take the CDN's window for its own.
	if edges.InCacheControl() && e.StaleWhileRevalidate > own.staleWhileRevalidate.value && !own.mustRevalidate {
		kept = append(kept, "must-revalidate")
	}
	e.Control = strings.Join(kept, ", ")
	return e
}

// browserDirectives returns those of a Cache-Control that a grant does not write anew.
func browserDirectives(lines []string, windowsToo bool) []string {
	if windowsToo {
		return directivesBut(lines, "s-maxage", "proxy-revalidate", "stale-while-revalidate", "stale-if-error")
	}
	return directivesBut(lines, "s-maxage", "proxy-revalidate")
}

// edgeDirectives returns what a response's own header says to the CDNs.
func edgeDirectives(edges *grant.Edges, h http.Header, standard directives) directives {
	for _, c := range edges.Controls {
		if d, ok := parseTargeted(h[c.Name]); ok {
			return d
		}
	}
	if d, ok := parseTargeted(h["Cdn-Cache-Control"]); ok {
		return d
	}
	return standard
}

func (e *edgeTerms) follow(d directives) {
	if d.private || d.noStore || d.noCache {
		return
	}
	if e.MaxAge = d.maxAge.value; d.sMaxAge.present {
		e.MaxAge = d.sMaxAge.value
	}
	if !d.mustRevalidate && !d.proxyRevalidate {
		e.StaleWhileRevalidate, e.StaleIfError = d.staleWhileRevalidate.value, d.staleIfError.value
	}
}

func (e *edgeTerms) lifetime(o *outcome) grant.Lifetime {
	age := int64(o.age / time.Second)
	return grant.Lifetime{Age: age, Left: o.edgeEnd(e.MaxAge) - age, StaleWhileRevalidate: e.StaleWhileRevalidate, StaleIfError: e.StaleIfError}
}

// edges returns the CDNs that an answer is for, or nil.
func (r *reply) edges() *grant.Edges {
	if r.route == nil {
		return nil
	}
	return r.route.edges
}

// mayGrant reports whether an answer is one that a CDN could keep. The caller must also know that none of its
// tags has been marked since its load began: the purge for that mark may have come before this answer does.
func (q *request) mayGrant(r *reply) bool {
	ruling := r.object.ruling
	return q.route.edges != nil && ruling != nil && ruling.Edge != nil && ruling.Edge.MaxAge >= time.Second &&
		!ruling.Anonymous && !q.claimed && !r.early && (r.outcome.status == engine.Hit || r.outcome.status == engine.Miss)
}

// grant gives an answer the tags of an entry, which may be nil.
func (q *request) grant(r *reply, entry *engine.Entry) {
	edges, lifetime := q.route.edges, r.object.ruling.Edge.lifetime(&r.outcome)
	if entry == nil || lifetime.Left <= 0 {
		return
	}
	if edges.Reaches != nil {
		// Cloned, since on the gateway's hit path it is a view of the connection's buffer.
		if target := strings.Clone(q.target()); !edges.Reaches(entry.AllTags(), target, q.probe == nil) {
			if q.probe != nil {
				return
			}
			path, _, _ := strings.Cut(target, "?")
			edges.Engine.WarnOnce(q.route.space, "", time.Hour,
				"larder: a response was kept from the CDN, because the paths that are given for one of its tags do not cover it", "path", path)
			return
		}
	}
	r.route, r.granted = q.route, entry
}

// withholdFromEdges is for a response that is not stored, and so has no tags for a purge to find.
// CDNs keep one that says nothing for a time of their own.
func (q *request) withholdFromEdges(h http.Header) {
	if q.route.edges == nil {
		return
	}
	maps.DeleteFunc(h, func(name string, _ []string) bool { return isTagHeader(q.route.edges, name) })
	if isRead(q.Method) {
		keepFromEdge(h)
	}
}

// grantDownload is for a response that is passed on only for its size or for the part of it that was asked for.
// Its length was declared, so it rests on nothing that its handler has yet to read.
func (f *fetch) grantDownload(from http.Header, why detail) {
	h, t := f.w.Header(), &f.judged
	r := reply{object: &object{ruling: t.ruling}, outcome: outcome{status: engine.Miss, age: arrivalAge(from, 0, 0), ttl: t.lifetime.MaxAge - t.age}}
	if !isDownload(why) || t.refusal != "" || f.unvouched || h["Set-Cookie"] != nil || !f.mayGrant(&r) {
		return
	}
	f.load.Trace().Tag(headerTags(from)...)
	if f.grant(&r, f.load.Sketch()); r.granted != nil {
		delete(h, "Expires")
		for name, value := range fieldLines(string(r.appendControl(nil))) {
			h[name] = []string{value}
		}
	}
}
