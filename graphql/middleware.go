package graphql

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/hit"
	"github.com/larder-cache/larder/internal/pattern"
	"github.com/larder-cache/larder/internal/router"
)

type handle = hit.Handle

// Middleware caches the answers of a GraphQL handler.
// Collapsing, stale answers, stores, compression and who may see what are as in an httpcache.Middleware.
type Middleware struct {
	handle
	core *core
	// http is given each query as a GET, whose URL is the query's key and whose path
	// chooses the scope. Beneath it, an origin turns that back into a POST for the handler.
	http *httpcache.Middleware
}

// The paths that the HTTP cache is asked for, besides one for each scope.
const (
	pathUnruled = engine.StandIn + "unruled"
	pathPassing = engine.StandIn + "passing"
)

func pathOf(scope httpcache.Scope) string {
	switch scope {
	case httpcache.ScopePublic:
		return engine.StandIn + "public"
	case httpcache.ScopeAuto:
		return engine.StandIn + "auto"
	case httpcache.ScopeUser:
		return engine.StandIn + "user"
	}
	return pathUnruled
}

// New returns middleware that keeps answers in cache. settings are those of the HTTP cache beneath it, without rules.
func New(cache *larder.Cache, config Config, settings httpcache.Config) (*Middleware, error) {
	if len(settings.Rules) > 0 {
		return nil, errors.New("graphql: the HTTP cache's settings must have no rules; give them in Config.Rules")
	}
	g, err := newCore(cache, config, settings)
	if err != nil {
		return nil, err
	}
	for _, scope := range scopes {
		settings.Rules = append(settings.Rules, config.httpRule(pathOf(scope), scope))
	}
	passing := config.httpRule(pathPassing, "")
	passing.Policy = larder.NoStore
	settings.Rules, settings.Name = append(settings.Rules, passing), g.storeName(settings.Name)
	m := &Middleware{core: g}
	if m.http, err = httpcache.New(cache, settings); err != nil {
		return nil, err
	}
	m.handle = hit.NewHandle(m.answerHit)
	return m, nil
}

// UnmatchedOperations returns the names in rules that no operation has had yet. Ten minutes after the first, they are logged.
func (m *Middleware) UnmatchedOperations() []string { return m.core.unmatched() }

// Handler returns next behind the cache. Requests for another path than Config.Path, in any spelling, go straight to it.
//
// It must stand outside httpcache's own middleware, or beside it: that would take each query for a write.
func (m *Middleware) Handler(next http.Handler) http.Handler {
	g, cached := m.core, m.http.Handler(&origin{m.core, next})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.takes(r) {
			next.ServeHTTP(w, r)
			return
		}
		held := &buffer{engine: g.engine, limit: g.config.MaxBodySize}
		defer held.release()
		c, err := g.readCall(r, held, func() introspector { return g.introspectThrough(cached, r) })
		if err != nil {
			refusalOf(err, r.Header).write(w)
			return
		}
		cached.ServeHTTP(w, c.standInFor(r, g.proxy))
	})
}

func (g *core) takes(r *http.Request) bool {
	// An origin answers TRACE with the request that it got, so that must not have OriginHeaders.
	return (g.config.Path == "" || strings.EqualFold(pattern.Resolved(r.URL.Path), pattern.Resolved(g.config.Path))) && r.Method != http.MethodTrace
}

// standInFor returns what the HTTP cache is asked for a call, which was read from r.
func (c *call) standInFor(r *http.Request, remote bool) *http.Request {
	stand := standIn(c.counted(c.context(r.Context(), remote), false), r, pathPassing)
	if c.way == querying {
		stand.URL.Path, stand.URL.RawQuery = pathOf(c.plan.scope), string(c.appendAnswerKey(nil, c.plan, r.URL.EscapedPath()))
		stand.RequestURI, stand.Header = stand.URL.RequestURI(), maps.Clone(r.Header)
		stand.Body, stand.ContentLength = http.NoBody, 0
		dropForKey(stand.Header, r.Method)
	}
	return stand
}

// standIn returns the GET that the HTTP cache is given for a request.
func standIn(ctx context.Context, r *http.Request, path string) *http.Request {
	stand := r.WithContext(ctx)
	stand.Method, stand.URL, stand.RequestURI = http.MethodGet, &url.URL{Path: path}, path
	return stand
}

// dropForKey removes the headers in which a query's POST differs from its GET, or that mean something else on one.
func dropForKey(h http.Header, method string) {
	dropBodyFields(h)
	delete(h, "Range")
	if method == http.MethodPost {
		delete(h, "If-None-Match")
		delete(h, "If-Modified-Since")
	}
}

// introspectThrough asks as nobody in particular, so that no client chooses which view of the schema all others get.
func (g *core) introspectThrough(cached http.Handler, r *http.Request) introspector {
	asked := &http.Request{
		Host: r.Host, Header: http.Header{"Accept": {"application/json"}, "User-Agent": {"larder"}}, RemoteAddr: "0.0.0.0:0",
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
	}
	c := &call{method: http.MethodPost, refusal: refusalUnread, url: url.URL{Path: cmp.Or(g.config.Path, r.URL.Path)}}
	return func(ctx context.Context, body []byte) (*reply, error) {
		ctx = router.Confine(ctx, g.engine.Carried(ctx, g.plans))
		post(asked, body, true)
		c.body = asked.Body
		w := &recorder{reply: g.newReply(true)}
		cached.ServeHTTP(w, standIn(c.context(ctx, g.proxy), asked, pathPassing))
		return w.finish(), nil
	}
}

// A scratch is the room for one hit.
type scratch struct {
	params
	request http.Request
	target  []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// answerHit is the first step of Handler, for the gateway's listener. r is for the endpoint.
func (m *Middleware) answerHit(r *http.Request, dst []byte) (hit.Response, bool) {
	var body []byte
	if whole, ok := r.Body.(*hit.Body); ok && r.Method == http.MethodPost && isPlainJSON(r.Header) {
		body = whole.Bytes
	} else if r.Method != http.MethodGet {
		return hit.Response{}, false
	}
	g, s := m.core, scratches.Get().(*scratch)
	defer func() {
		s.request, s.document, s.name, s.variables = http.Request{}, nil, nil, nil // they point into the connection's buffer
		scratches.Put(s)
	}()
	path, query, _ := strings.Cut(r.RequestURI, "?")
	// A document that comes with its hash is to be kept.
	if int64(len(body)) > g.config.MaxBodySize || s.read(r.Method, query, body) != nil || (s.hash != nil && (s.document != nil || g.config.ForwardPersisted)) {
		return hit.Response{}, false
	}
	plan := g.knownPlan(&s.params, g.current.Load())
	if plan == nil || plan.refusal != "" {
		return hit.Response{}, false
	}
	s.target = s.appendAnswerKey(append(append(s.target[:0], pathOf(plan.scope)...), '?'), plan, path)
	dropForKey(r.Header, r.Method)
	s.request.Method, s.request.RequestURI, s.request.Host, s.request.Header, s.request.TLS = http.MethodGet, borrow(s.target), r.Host, r.Header, r.TLS
	response, ok := hit.Of(m.http)(&s.request, dst)
	if ok {
		plan.tally.CountHit()
	}
	return response, ok
}
