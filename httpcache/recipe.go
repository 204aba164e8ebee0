package httpcache

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/replay"
	"github.com/larder-cache/larder/internal/router"
)

// This file remembers the request that made a shared response, so that it can be made again with no client.

// A recipe is the part of a request that any visitor's with the same key would have.
type recipe struct {
	// fixed is nil if the middleware can be replaced. The space then knows the one in force.
	fixed *Middleware
	space *engine.Space
	next  http.Handler
	// lines are header lines.
	host, target, lines string
	secure              bool
	server              *http.Server
	// placed is nil unless a router, or a change of URL, came before the middleware.
	placed *placement
	// resume is nil unless next is a router.Resumer.
	resume func(context.Context) context.Context
	size   int64
}

var errRuleChanged = errors.New("its rule has just been changed")

// A placement is what has been done to a request on its way to the middleware.
type placement struct {
	// request has a URL, and the pattern and path values of an http.ServeMux.
	request *http.Request
	routing *router.Progress
}

// These cover each struct, with what it points to but for the request's own text.
const recipeBytes, placementBytes = 128, 1024

// An entrance is what Middleware.Handler returns. It can be told from any other handler.
type entrance struct {
	http.HandlerFunc
	of *Middleware
}

func (m *Middleware) entrance(serve http.HandlerFunc) http.Handler { return &entrance{serve, m} }

// offerRecipe must be called before the handler is, which moves a router on.
func (x *exchange) offerRecipe() {
	if x.view.Offered() || !x.engine.KeepsRecipes() || x.call != nil || !x.needsNoUser() || !x.needsNoContext() {
		return
	}
	r := &recipe{space: x.route.space, next: x.next, secure: x.TLS != nil}
	// In this order, since a space is retired before it loses its owner.
	if r.space.Owner() == nil && !r.space.Retired() {
		r.fixed = x.Middleware
	}
	r.server, _ = x.Context().Value(http.ServerContextKey).(*http.Server)
	if resumer, ok := x.next.(router.Resumer); ok {
		if r.resume, r.size = resumer.Suspend(x.Context()); r.resume == nil {
			return
		}
	}
	// One text, and a copy: a tracking parameter, which may name the visitor, would otherwise stay alive beside it.
	var buffer [512]byte
	text := x.appendTarget(append(buffer[:0], x.Host...), x.target())
	all := string(x.appendRecipeLines(text))
	r.host, r.target, r.lines = all[:len(x.Host)], all[len(x.Host):len(text)], all[len(text):]
	r.size += recipeBytes + int64(len(all)+len(all)/8)
	if routing := router.ProgressOf(x.Context()); routing != nil || x.Pattern != "" || x.URL.RequestURI() != x.target() {
		r.placed = x.placement(routing)
		r.size += placementBytes + 2*int64(len(x.RequestURI))
	}
	x.view.Offer(r)
}

// needsNoUser reports whether the handler is shown nothing that says who is asking, and the key has no such thing.
func (q *request) needsNoUser() bool {
	r := q.route
	// A key function reads the client's own request, and its result may be anything of that.
	return q.anonymous() && !q.personal && r.key == nil && len(r.appendCookies(nil, q.cookies)) == 0 &&
		!slices.ContainsFunc(r.varyHeaders, func(name string) bool { return q.Header[name] != nil && mayHoldSecret(name) })
}

// mayHoldSecret judges by its name a header that a rule varies on.
func mayHoldSecret(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"auth", "credential", "jwt", "key", "password", "secret", "session", "signature", "token"},
		func(word string) bool { return strings.Contains(name, word) })
}

// needsNoContext reports whether the handler is known to get no value from the request's context that outer
// middleware has put there. Without such a value it might render another page, and everyone would be given that.
func (x *exchange) needsNoContext() bool {
	if x.engine.HasBareContexts() || (x.route.scope == ScopePublic && x.route.renders) { // see originRequest
		return true
	}
	server, ok := x.Context().Value(http.ServerContextKey).(*http.Server)
	if !ok || server.BaseContext != nil || server.ConnContext != nil {
		return false
	}
	// A request that a handler makes to its own site has that handler's context, and with it a trace.
	if _, hop := x.w.(*hopWriter); !hop && engine.TraceOf(x.Context()) != nil {
		return false
	}
	outermost, ok := server.Handler.(*entrance)
	return ok && outermost.of == x.Middleware
}

// appendRecipeLines appends the headers that are keyed under any scope, and the codings.
func (q *request) appendRecipeLines(dst []byte) []byte {
	for _, names := range [...][]string{q.route.alwaysKeyed, routingHeaders[:]} {
		for _, name := range names {
			for _, line := range q.Header[name] {
				switch name {
				case "Cookie":
				case "Forwarded":
					dst = appendLine(dst, name, string(appendForwarded(nil, []string{line})))
				default:
					dst = appendLine(dst, name, line)
				}
			}
		}
	}
	if q.Header[acceptEncoding] != nil {
		dst = appendLine(dst, acceptEncoding, q.accepts.header())
	}
	return dst
}

func (q *request) placement(routing *router.Progress) *placement {
	// A ServeMux keeps its matches in fields that only a copy of the request can have.
	r := q.WithContext(context.Background())
	r.Header, r.Trailer, r.Body, r.GetBody, r.TLS, r.Response = nil, nil, nil, nil, nil, nil
	r.Form, r.PostForm, r.MultipartForm, r.RemoteAddr = nil, nil, nil, ""
	p := &placement{request: r.Clone(context.Background()), routing: routing}
	// The query as the recipe's target has it, or the two would look rewritten.
	u := p.request.URL
	if u.User, p.request.RequestURI = nil, ""; u.RawQuery != "" || u.ForceQuery {
		_, u.RawQuery, u.ForceQuery = strings.Cut(q.normal("?"+u.RawQuery), "?")
	}
	return p
}

// request returns nil for a target that cannot be parsed.
func (r *recipe) request(ctx context.Context) *http.Request {
	made := new(http.Request)
	if r.placed != nil {
		made, ctx = r.placed.request.Clone(ctx), r.placed.routing.Resume(ctx, http.MethodHead, http.MethodGet)
	} else if made.URL, _ = url.ParseRequestURI(r.target); made.URL == nil {
		return nil
	}
	if r.server != nil {
		ctx = context.WithValue(ctx, http.ServerContextKey, r.server)
	}
	if r.resume != nil {
		ctx = r.resume(ctx)
	}
	replay.Fill(made, r.host, r.target)
	for name, value := range fieldLines(r.lines) {
		made.Header.Add(name, value)
	}
	if r.secure {
		made.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	return made.WithContext(ctx)
}

// Makes is false for a response that has turned out to be one user's, or to vary on a header that was not kept.
func (r *recipe) Makes(key engine.Key, value any) bool {
	o, ok := value.(*object)
	if !ok || (o.ruling != nil && o.ruling.Personal) {
		return false
	}
	if len(o.vary) == 0 {
		return true
	}
	again := r.request(context.Background())
	m := r.middlewareFor(again)
	if m == nil {
		return false
	}
	q := m.inspect(again)
	return isVariantFor(&q, key, o)
}

// middlewareFor returns the one in force, unless that has not the recipe's rule for its request, which may be nil.
func (r *recipe) middlewareFor(again *http.Request) *Middleware {
	if again == nil {
		return nil
	}
	if m, _ := r.space.Owner().(*Middleware); m != nil && m.routeOf(again).space == r.space {
		return m
	}
	return r.fixed
}

// Obsolete reports whether the rule has gone, or another one now comes before it.
func (r *recipe) Obsolete() bool {
	return r.fixed == nil && r.middlewareFor(r.request(context.Background())) == nil
}

func (r *recipe) Address() (host, target string) { return r.host, r.target }

func (r *recipe) Size() int64 { return r.size }

func (r *recipe) Reload(ctx context.Context, need engine.Need) error {
	again := r.request(ctx)
	if again == nil {
		return replay.ErrMalformed
	}
	m := r.middlewareFor(again)
	if m == nil {
		return errRuleChanged
	}
	// Not through serve: a page's fragments have recipes of their own.
	return replay.Send(m.engine, again, need, http.HandlerFunc(func(w http.ResponseWriter, again *http.Request) {
		m.exchange(w, m.inspect(again), r.next)
	}))
}

// order returns the order under which the request is to replace its response, or nil. It is not passed on to fragments.
func (q *request) order() *replay.Order {
	if order := replay.OrderOf(q.Context()); order != nil && q.call == nil && q.Context().Value(nestingKey{}) == nil {
		return order
	}
	return nil
}

// warmingNeed is that of a request with warmHeader. Only such a one pays for a look at its context.
func (q *request) warmingNeed() engine.Need {
	if q.order() != nil {
		return engine.NeedReload
	}
	return engine.NeedFresh
}

// noteStored tells the order, if there is one, what became of its load, and whether every node has heard.
func (f *fetch) noteStored(stored bool, announced error) {
	if f.need == engine.NeedReload {
		f.order().Report(stored, announced)
	}
}
