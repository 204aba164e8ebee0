package httpcache

import (
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/urlquery"
)

// This file decides who may see what under a rule. One text of header lines is both
// hashed into the key and sent to the handler, so that the handler sees nothing else.

// applyRoute completes the inspection of a GET or HEAD.
func (q *request) applyRoute() {
	r := q.route
	switch {
	case r.policy != nil && r.policy.NoStore:
		q.passFor(detailRule)
	case len(r.bypassCookies) > 0 && q.hasBypassCookie():
		q.passFor(detailCookie)
	case r.scope == ScopeUser && !q.identified():
		q.passFor(detailNoUser)
	}
	if r.refresh != nil {
		value, _ := urlquery.Lookup(q.target(), r.refresh.Parameter)
		if isOneOf(value, "1", "true") || isOneOf(first(q.Header[r.refresh.Header]), "1", "true") {
			q.need = engine.NeedReload
		}
	}
	if r.key != nil {
		if q.custom = r.key(q.Request); !httpguts.ValidHeaderFieldValue(q.custom) || trim(q.custom) != q.custom || strings.Contains(q.custom, "%") {
			q.custom = url.PathEscape(q.custom)
		}
	}
	q.personal = r.scope == ScopeUser
}

// cookies yields the name and the whole text of each cookie.
func cookies(lines []string) iter.Seq2[string, string] {
	return func(yield func(name, text string) bool) {
		for _, line := range lines {
			for text := range strings.SplitSeq(line, ";") {
				name, _, _ := strings.Cut(text, "=")
				if text = trim(text); text != "" && !yield(trim(name), text) {
					return
				}
			}
		}
	}
}

func (q *request) hasBypassCookie() bool {
	for name := range cookies(q.cookies) {
		if q.route.bypassCookies.Has(name) {
			return true
		}
	}
	return false
}

func (r *route) asksRefresh(name string) bool { return r.refresh != nil && name == r.refresh.Header }

// appendKeyedNames appends, in order, the names of the headers that the scope keys on. One that the
// rule then replaces is among them, since outer middleware may have told the handler who sent it.
func (q *request) appendKeyedNames(names []string) []string {
	r := q.route
	if names = append(names, r.alwaysKeyed...); r.scope == ScopePublic || q.unknown == 0 {
		return names
	}
	if q.unknown <= len(q.unknownNames) {
		names = append(names, q.unknownNames[:q.unknown]...)
	} else {
		for name := range q.Header {
			if roles[name] == roleUnknown && !r.asksRefresh(name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// appendScopedKey appends a hash of the URL and of all else that a scope keys on. So short a key
// is compared without following a pointer, and with no line feed it cannot be taken for a URL's.
func (q *request) appendScopedKey(dst []byte) []byte {
	var buffer [1024]byte
	text := q.appendKeyedLines(append(q.appendURL(buffer[:0]), "\n\n"...))
	if q.route.scope != ScopePublic {
		text = appendParts(append(text, '\n'), q.user(), borrow(q.certificate()))
	}
	return keys.AppendHash(dst, borrow(text))
}

// navigation stands for the Accept with which any browser asks for a page. They differ only in the images that they list.
const navigation = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"

func (q *request) appendKeyedLines(dst []byte) []byte {
	r := q.route
	for _, name := range q.appendKeyedNames(make([]string, 0, 16)) {
		switch lines := q.Header[name]; {
		case name == "Cookie":
			dst = r.appendCookies(dst, lines)
		case name == "Accept" && len(lines) == 1 && strings.HasPrefix(lines[0], "text/html,application/xhtml+xml,"):
			dst = appendLine(dst, name, navigation)
		case name != "Accept-Language" || r.languages == nil:
			for _, line := range lines {
				dst = appendLine(dst, name, line)
			}
		}
	}
	if r.languages != nil {
		dst = appendLine(dst, "Accept-Language", r.languages.choose(q.Header["Accept-Language"]))
	}
	return appendField(dst, keyHeader+": ", q.custom)
}

func appendLine(dst []byte, name, value string) []byte {
	return append(append(append(append(dst, name...), ": "...), fieldValue(value)...), "\r\n"...)
}

func (r *route) sendsCookie(name, text string) bool {
	return r.varyCookies.Has(name) || (r.scope != ScopePublic && !isAnalytics(name, text))
}

func (r *route) appendCookies(dst []byte, lines []string) []byte {
	kept := make([][2]string, 0, 16)
	for name, text := range cookies(lines) {
		if r.sendsCookie(name, text) {
			kept = append(kept, [2]string{name, text})
		}
	}
	if len(kept) == 0 {
		return dst
	}
	// Two of one name keep their order, since servers take the first or the last.
	slices.SortStableFunc(kept, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) })
	separator := "Cookie: "
	for _, cookie := range kept {
		dst, separator = append(append(dst, separator...), fieldValue(cookie[1])...), "; "
	}
	return append(dst, "\r\n"...)
}

// confine leaves in the handler's copy of a request only what the scope keys on, and what cannot change the response.
func (q *request) confine(r *http.Request) {
	h := http.Header{"User-Agent": {"larder"}}
	for name, values := range q.Header {
		// Baggage is the one tracing header that is meant to be read, and it often names the user.
		if role := roles[name]; role == roleRouting || role == roleHandled || (role == roleTracing && name != "Baggage") {
			h[name] = values
		}
	}
	if forwarded := h["Forwarded"]; forwarded != nil {
		if h["Forwarded"] = []string{string(appendForwarded(nil, forwarded))}; h["Forwarded"][0] == "" {
			delete(h, "Forwarded")
		}
	}
	keyed := make(http.Header)
	for name, value := range fieldLines(string(q.appendKeyedLines(nil))) {
		keyed[name] = append(keyed[name], value)
		h[name] = keyed[name]
	}
	r.Header, r.RemoteAddr = h, "0.0.0.0:0"
	if q.route.scope == ScopePublic && q.certificate() != nil {
		r.TLS = new(*r.TLS)
		r.TLS.PeerCertificates, r.TLS.VerifiedChains = nil, nil
	}
}

// normalise makes the changes to the handler's copy of a request that a rule asks for, whether or not the cache is used.
func (q *request) normalise(r *http.Request) {
	route := q.route
	for _, name := range ownHeaders {
		delete(r.Header, name)
	}
	if q.custom != "" {
		r.Header[keyHeader] = []string{q.custom}
	}
	if route.refresh != nil {
		delete(r.Header, route.refresh.Header)
	}
	if route.languages != nil {
		r.Header["Accept-Language"] = []string{route.languages.choose(q.Header["Accept-Language"])}
	}
	// An origin answers TRACE with the request that it got.
	if r.Method != http.MethodTrace {
		for name, values := range route.originHeaders {
			r.Header[name] = slices.Clone(values)
		}
	}
	if route.query != nil && isRead(q.Method) && (r.URL.RawQuery != "" || r.URL.ForceQuery) {
		_, r.URL.RawQuery, r.URL.ForceQuery = strings.Cut(q.normal("?"+r.URL.RawQuery), "?")
		r.RequestURI, r.Form = q.normal(r.RequestURI), nil
	}
}

// keepSessions removes the cookies with which an origin, not having been shown the client's own, would replace them.
func (q *request) keepSessions(h http.Header) {
	for name, text := range cookies(q.cookies) {
		if len(h["Set-Cookie"]) > 0 && !q.route.sendsCookie(name, text) {
			h["Set-Cookie"] = slices.DeleteFunc(slices.Clone(h["Set-Cookie"]), func(line string) bool {
				set, _, _ := strings.Cut(line, "=")
				return trim(set) == name
			})
		}
	}
}
