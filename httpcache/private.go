package httpcache

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/engine"
)

// This file keeps a response out of the shared caches downstream.

// Values of Cache-Control.
const (
	askEachTime       = "private, no-cache"
	sharedAskEachTime = "public, max-age=0, must-revalidate"
	// keepNowhere has private too, because Fastly ignores no-store.
	keepNowhere = "private, no-store"
)

// setControl replaces Cache-Control, and removes what would overrule it: CDN-Cache-Control and each vendor's own form of that.
func setControl(h http.Header, control string) {
	for name := range h {
		if strings.HasSuffix(name, "-Cache-Control") || name == "Surrogate-Control" {
			delete(h, name)
		}
	}
	h["Cache-Control"] = []string{control}
}

// privateControl returns a Cache-Control that says the same to a browser, and private to any other cache.
func privateControl(lines []string) string {
	kept := directivesBut(lines, "public", "private", "s-maxage", "proxy-revalidate")
	if len(kept) == 0 {
		return askEachTime
	}
	return "private, " + strings.Join(kept, ", ")
}

// directivesBut returns the directives of a Cache-Control as they were written, except those that are named.
func directivesBut(lines []string, names ...string) (kept []string) {
	for _, line := range lines {
		for directive := range split(line, ",;") {
			name, _, _ := strings.Cut(directive, "=")
			// On one line with others, a quote that is left open would hide them, or bring out what they quote.
			if leavesQuoteOpen(directive) {
				directive = name
			}
			if directive != "" && !isOneOf(trim(name), names...) && !leavesQuoteOpen(directive) {
				kept = append(kept, fieldValue(directive))
			}
		}
	}
	return kept
}

// joinControl returns the lines of a Cache-Control as one.
func joinControl(lines []string) string { return strings.Join(directivesBut(lines), ", ") }

// keepFromEdge leaves a response to browsers alone.
func keepFromEdge(h http.Header) { setControl(h, privateControl(h["Cache-Control"])) }

// keepPrivate is for a response that has turned out to be one user's. If its
// handler did not know, the lifetime that it gave is not for that user's browser either.
func keepPrivate(h http.Header) {
	if isPrivate(h) {
		setControl(h, joinControl(h["Cache-Control"]))
	} else {
		setControl(h, askEachTime)
	}
}

func isPrivate(h http.Header) bool {
	d := parseDirectives(h["Cache-Control"])
	return d.private || d.noStore
}

// invitesSharing reports whether a header gives a shared cache leave to store its response.
func invitesSharing(h http.Header) bool {
	d := parseDirectives(h["Cache-Control"])
	for name := range h {
		if isControl(name) && name != "Cache-Control" && name != "Pragma" && (name != "Expires" || h["Cache-Control"] == nil) {
			return true
		}
	}
	return !d.private && !d.noStore && d.saysShared()
}

// guardUnstored is given the header of a response that does not come from a stored one, as it is sent.
// trace is that of its handler.
func (q *request) guardUnstored(h http.Header, trace *engine.Trace, why detail) {
	said := statementOf(trace)
	_, private := trace.Private()
	if q.route.scope == ScopePublic && q.bypass == "" {
		q.keepSessions(h)
	}
	if q.route.keyedOn != nil && isRead(q.Method) && q.bypass == "" {
		h["Vary"] = []string{varyWith(h["Vary"], q.route.keyedOn)}
	}
	defer q.withholdFromEdges(h)
	switch {
	case q.call != nil || !isRead(q.Method):
	case why == detailRule || said.refusal != "" || (said.policy != nil && said.policy.NoStore):
		setControl(h, keepNowhere)
	case private && !q.personal:
		keepPrivate(h)
	case q.personal, q.privateAtEdge(h), why == detailCookie, why == detailUnvouched,
		q.route.scope != "" && q.bypass != "", q.route.renders && why == detailCredentials:
		keepFromEdge(h)
	case isDownload(why):
	case q.route.renders && invitesSharing(h):
		keepFromEdge(h) // the handler may yet read one user's data
	}
}

// isDownload reports whether a reason not to store a response means that it has a declared length, which a CDN is there for.
func isDownload(why detail) bool {
	return why == detailTooLarge || why == detailPartial || why == detailHead
}

// warnOfUserData reports a page that is meant to be shared and has read a per-user query.
func (f *fetch) warnOfUserData() {
	query, _ := f.load.Trace().Private()
	if query == "" || f.personal || f.call != nil {
		return
	}
	if policy := cmp.Or(statementOf(f.load.Trace()).policy, f.route.policy); policy != nil && (policy.Private || policy.NoStore) {
		return
	} else if policy == nil && f.route.scope != ScopePublic && !invitesSharing(f.header) {
		return
	}
	// Without a pattern the path is named, but each of a site's many is not worth a line.
	name := cmp.Or(f.routerPattern(), f.route.name)
	f.engine.WarnOnce(f.route.space, name+"\n"+query, time.Hour,
		"larder: a shared page read per-user data, so it was sent as private and not stored; give it a Private policy, or move that part to a fragment",
		"route", cmp.Or(name, f.URL.Path), "query", query)
}
