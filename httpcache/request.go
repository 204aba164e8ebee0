package httpcache

import (
	"net/http"
	"net/url"
	"strings"
	"unsafe"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/nametable"
)

// A request is an http.Request and what its headers mean to a cache.
type request struct {
	*http.Request

	// call is set if the request is a client's, made through a Transport.
	call *call

	route *route
	// kept is nil until a request with a query has missed.
	kept *normalQuery
	// personal is set if its key is one user's, and custom is the result of the rule's key function.
	personal bool
	custom   string
	// claimed is set if outer middleware has already made the response one client's.
	claimed bool
	// newSession is set if it did so with a cookie that the request does not have.
	newSession bool
	// need is NeedFresh for warming, and NeedReload if the client has asked for one.
	need engine.Need

	// bypass says why the cache has nothing to do with this request, if so.
	bypass detail

	// unknown counts the headers, besides Cookie, that may say who is asking. unknownNames has the first few.
	unknown      int
	unknownNames [4]string

	// tokens are its credentials but for cookies, which are read only if need be.
	tokens  credentialSet
	cookies []string

	accepts, prefers codingSet
	routed           bool // has one of the routingHeaders
	conditional      bool
	ranged           bool
	noStore          bool
	onlyIfCached     bool

	// copies are the entries that have come from the store for it. A full memory may not have kept them.
	copies []*engine.Entry
	// probe is set if it is only being explained.
	probe *probe
}

// routingHeaders are those from which frameworks rebuild the URL that was asked
// for. They are part of the key, or one client could poison the links in
// everyone's page.
var routingHeaders = [...]string{
	"Forwarded", "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Prefix", "X-Forwarded-Proto",
	"X-Forwarded-Scheme", "X-Forwarded-Ssl", "X-Host", "X-Original-Host", "X-Original-Url", "X-Rewrite-Url",
}

// meanings holds what each header of interest does to a request. A request has
// few headers, so one pass over them is cheaper than asking for each of these.
// Its role is beside it, so that the same pass does for a scope.
var meanings = func() *nametable.Table[sense] {
	m := map[string]meaning{
		"Accept-Encoding":        meansCodings,
		"Cache-Control":          meansDirectives,
		"Connection":             meansHopByHop,
		"If-Match":               meansPrecondition,
		"If-Modified-Since":      meansConditional,
		"If-None-Match":          meansConditional,
		"If-Unmodified-Since":    meansPrecondition,
		warmHeader:               meansWarm,
		"Range":                  meansRange,
		"Upgrade":                meansUpgrade,
		"X-Http-Method":          meansOtherMethod,
		"X-Http-Method-Override": meansOtherMethod,
		"X-Method-Override":      meansOtherMethod,
	}
	for _, name := range routingHeaders {
		m[name] = meansRouting
	}
	for _, name := range credentialHeaders {
		m[name] = meansCredential
	}
	senses := map[string]sense{}
	for name, role := range roles {
		senses[name] = sense{role: role}
	}
	for name, meaning := range m {
		senses[name] = sense{meaning, roles[name]}
	}
	return nametable.New(senses)
}()

type sense struct {
	meaning
	role
}

type meaning uint8

const (
	meansNothing meaning = iota
	meansCodings
	meansConditional
	meansCredential
	meansDirectives
	meansHopByHop
	meansOtherMethod
	meansPrecondition
	meansRange
	meansRouting
	meansUpgrade
	meansWarm
)

func isRead(method string) bool { return method == http.MethodGet || method == http.MethodHead }

func (m *Middleware) inspect(r *http.Request) request {
	q := request{Request: r, route: m.routeOf(r), accepts: identity.set(), prefers: identity.set()}
	if !isRead(r.Method) {
		q.bypass = detailMethod
		return q
	}
	if r.ContentLength != 0 {
		q.bypass = detailRequestBody
	}
	for name, values := range r.Header {
		q.note(name, values)
	}
	q.applyRoute()
	return q
}

func (q *request) note(name string, values []string) {
	sense := meanings.Get(name)
	if sense.role == roleUnknown && name != "Cookie" && !q.route.asksRefresh(name) {
		if q.unknown < len(q.unknownNames) {
			q.unknownNames[q.unknown] = name
		}
		q.unknown++
	}
	switch sense.meaning {
	case meansNothing:
	case meansCodings:
		q.accepts, q.prefers = parseAcceptEncoding(values)
	case meansConditional:
		q.conditional = true
	case meansCredential:
		if name == "Cookie" {
			q.cookies = values
		} else {
			q.tokens |= credentialOf(name)
		}
	case meansDirectives:
		// A client's no-cache and max-age are ignored, or any client could spend the origin's quota.
		d := parseDirectives(values)
		q.noStore, q.onlyIfCached = d.noStore, d.onlyIfCached
	case meansHopByHop:
		// A proxy removes the headers that Connection names, so the origin would
		// not see the request that the key describes.
		for option := range members(values) {
			if !isOneOf(option, "keep-alive", "close", "te", "upgrade", "http2-settings") {
				q.passFor(detailHopByHop)
			}
		}
	case meansOtherMethod:
		q.passFor(detailMethod)
	case meansPrecondition:
		q.passFor(detailPrecondition) // for the origin alone to judge: RFC 9111, 4.3.2
	case meansRange:
		q.ranged = true
	case meansRouting:
		q.routed = true
	case meansWarm:
		q.need = q.warmingNeed()
	case meansUpgrade:
		// Some clients offer HTTP/2 on every request, and expect to be ignored.
		if len(values) != 1 || values[0] != "h2c" {
			q.passFor(detailUpgrade)
		}
	}
}

// passFor keeps the same reason whatever order the headers are visited in.
func (q *request) passFor(reason detail) { q.bypass = max(q.bypass, reason) }

// writes reports whether the request may change what the origin has.
func (q *request) writes() bool {
	switch q.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		return false
	}
	return q.call == nil || !q.call.readsWith(q.Method)
}

// class separates requests with credentials from those without, since a URL is
// often cacheable for one kind only.
func (q *request) class() uint8 {
	if q.credentials() != 0 || (q.route.renders && !q.anonymous()) {
		return 1
	}
	return 0
}

// personalClass marks a URL whose handler has given it a Private policy.
const personalClass = 2

// target returns the path and query that the client asked for.
func (q *request) target() string {
	if q.URL == nil || strings.HasPrefix(q.RequestURI, "/") {
		return q.RequestURI
	}
	return q.URL.RequestURI()
}

// A keyBuffer holds most keys on the stack.
type keyBuffer [256]byte

// appendKey appends the scheme, host and URL as the handler gets them or, under a scope, a hash.
// The parts are separated by line feeds, which none of them can hold.
func (q *request) appendKey(dst []byte) []byte {
	if q.call != nil {
		return q.call.appendKey(dst, q.Request)
	}
	if q.personal || q.route.scope != "" {
		return q.appendScopedKey(dst)
	}
	return q.appendURL(dst)
}

func (q *request) appendURL(dst []byte) []byte {
	scheme := "http\n"
	if q.TLS != nil {
		scheme = "https\n"
	}
	target := q.target()
	dst = q.appendTarget(append(append(append(dst, scheme...), q.Host...), '\n'), target)
	// Outer middleware may have rewritten the URL, and the handler can read both.
	if q.URL != nil && !spells(q.URL, target) {
		if rewritten := q.URL.RequestURI(); rewritten != target {
			dst = q.appendTarget(append(dst, "\nas "...), rewritten)
		}
	}
	if q.routed {
		dst = q.appendRouting(dst)
	}
	return dst
}

// spells reports whether a target is a URL's path and query in so many bytes, as it is unless one has been changed or escaped.
func spells(u *url.URL, target string) bool {
	path, query, _ := strings.Cut(target, "?")
	return path == u.Path && query == u.RawQuery && u.RawPath == "" && u.Opaque == "" && strings.IndexByte(path, '%') < 0
}

func (q *request) appendRouting(dst []byte) []byte {
	for _, name := range routingHeaders {
		for _, value := range q.Header[name] {
			if dst = append(append(append(dst, '\n'), name...), ':'); name == "Forwarded" {
				dst = appendForwarded(dst, []string{value})
			} else {
				dst = append(dst, value...)
			}
		}
	}
	return dst
}

// appendForwarded leaves out for= and by=. They differ for every client and say nothing about
// the URL, unless a parser that knows nothing of quotes would find another pair inside.
func appendForwarded(dst []byte, lines []string) []byte {
	separator := ""
	for element := range members(lines) {
		for pair := range split(element, ";") {
			if key, node, _ := strings.Cut(pair, "="); !isOneOf(key, "for", "by") || strings.Contains(node, "=") {
				dst, separator = append(append(dst, separator...), pair...), ";"
			}
		}
		if separator != "" {
			separator = ", "
		}
	}
	return dst
}

// borrow views bytes as a string, for a callee that keeps no reference to it.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
