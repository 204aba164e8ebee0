package httpcache

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/explain"
)

// This file describes a request's rule and its key.

func (f *forecast) describeRule(e *Explanation) {
	r := f.route
	if r.pattern == nil {
		e.Add(explain.Rule, "matched", "none, so the response decides")
		return
	}
	e.Add(explain.Rule, "matched", r.name)
	if r.policy != nil {
		e.Add(explain.Rule, "policy", r.policy.String())
	} else {
		e.Add(explain.Rule, "policy", "the response's own")
	}
	if r.scope != "" {
		e.Add(explain.Rule, "scope", string(r.scope))
	}
	if r.browser > 0 {
		e.Add(explain.Rule, "browser_max_age", r.browser.String())
	}
	if r.edge > 0 {
		e.Add(explain.Rule, "edge_max_age", r.edge.String())
	}
}

// isShown reports whether a header's value is known not to be a secret.
func isShown(name string) bool {
	return roles[name] == roleNegotiating || isOneOf(name, acceptEncoding, "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Proto")
}

func (f *forecast) describeKey(e *Explanation) {
	keyed := map[string]bool{}
	path, query, _ := strings.Cut(f.normal(f.target()), "?")
	f.ingredients(f.found.vary, func(i ingredient) {
		value := explain.Hidden
		if (i.kind == ofRequest && i.name != "user") || (i.kind == ofHeader && isShown(i.name)) {
			value = i.value
		}
		if keyed[i.label()] = true; i.varied {
			value += ", because of the response's Vary"
		}
		if e.Add(explain.Key, i.label(), value); i.label() != "host" {
			return
		}
		e.Add(explain.Key, "path", path)
		for parameter := range strings.SplitSeq(query, "&") {
			if keyed["?"+parameter] = true; parameter != "" {
				e.Add(explain.Key, "parameter "+explain.NameOf(parameter), explain.Hidden)
			}
		}
	})
	for _, name := range f.found.vary {
		if f.Header[name] == nil && name != acceptEncoding {
			e.Add(explain.Key, "header "+name, "absent, and named by the response's Vary")
		}
	}

	_, query, _ = strings.Cut(f.target(), "?")
	for parameter := range strings.SplitSeq(query, "&") {
		if parameter != "" && !keyed["?"+parameter] {
			e.Add(explain.LeftOut, "parameter "+explain.NameOf(parameter), "removed")
		}
	}
	f.describeLeftOut(e, keyed)
}

// describeLeftOut finds out what the origin is sent by making its request.
func (f *forecast) describeLeftOut(e *Explanation, keyed map[string]bool) {
	sent := f.loadRequest(f.Context()).Header
	fate := func(isSent bool) string {
		if isSent {
			return "sent to the origin"
		}
		return "not sent to the origin"
	}
	for _, name := range slices.Sorted(maps.Keys(f.Header)) {
		if label := "header " + name; name != "Cookie" && !keyed[label] {
			handled := map[bool]string{true: "applied by the cache itself"}[roles[name] == roleHandled]
			e.Add(explain.LeftOut, label, cmp.Or(handled, fate(slices.Equal(sent[name], f.Header[name]))))
		}
	}
	for name, text := range cookies(f.cookies) {
		if label := "cookie " + explain.NameOf(text); !keyed[label] {
			e.Add(explain.LeftOut, label, fate(f.route.scope == "" || f.route.sendsCookie(name, text)))
		}
	}
}
