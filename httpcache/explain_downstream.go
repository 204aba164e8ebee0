package httpcache

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/explain"
	"github.com/larder-cache/larder/internal/grant"
)

// This file describes what browsers and CDNs are told, which is all that can be known of them.

func (f *forecast) describeDownstream(e *Explanation, h http.Header) {
	e.Headers = map[string]string{}
	for name, values := range h {
		if isControl(name) || name == "Age" || name == "Vary" {
			e.Headers[name] = strings.Join(values, ", ")
		}
	}
	if h["Age"] != nil && f.outcome.forward == "" {
		// Only Larder's own member: another cache's may have its key.
		e.Headers["Cache-Status"] = string(f.outcome.appendCacheStatus(nil))
	}
	if len(e.Headers) == 0 {
		e.Add("Browser and CDN", "told", "not known until the origin has answered")
		return
	}
	standard, age := parseDirectives(h["Cache-Control"]), parseSeconds(first(h["Age"]))
	e.Add("Browser", "Cache-Control", cmp.Or(e.Headers["Cache-Control"], "none"))
	e.Add("Browser", "may reuse it", reuse(standard.forOneUser(), h, age))

	controls := []grant.ControlHeader{{Name: "Cdn-Cache-Control"}}
	if f.route.edges != nil {
		controls = f.route.edges.Controls
	}
	for _, c := range controls {
		name, counted := c.Name, age
		d, targeted := parseTargeted(h[name])
		if !targeted {
			name, d = "Cache-Control", standard
		}
		if c.IgnoresAge {
			counted = 0
		}
		e.Add("CDN", name, cmp.Or(strings.Join(h[name], ", "), "none"))
		e.Add("CDN", "may reuse it", reuse(d, h, counted))
	}
	if f.served && !f.route.suitsEdge() {
		e.Add("CDN", "private because", "the key has more than a CDN's does; see scope, vary, bypass_cookies and edge_obeys_vary")
	}
	if f.route.edges == nil {
		e.Add("CDN", "purged", "no: no edge is configured")
	}
}

// reuse says what directives allow a cache that gets the answer now.
func reuse(d directives, h http.Header, age time.Duration) string {
	lifetime := d.maxAge
	if d.sMaxAge.present {
		lifetime = d.sMaxAge
	}
	switch left := lifetime.value - age; {
	case d.noStore || d.private:
		return "never"
	case d.noCache || (lifetime.present && left <= 0):
		return "only after asking again"
	case lifetime.present:
		return "for " + explain.Span(left)
	case h["Expires"] != nil:
		return "until " + first(h["Expires"])
	default:
		return "for a time of its own choosing"
	}
}
