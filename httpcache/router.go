package httpcache

import (
	"context"
	"net/http"

	"github.com/go-chi/chi/v5"
)

// This file lets the middleware stand inside a chi router. chi keeps its progress in the
// request's context, changes it as it routes, and reuses it for another request afterwards.
// A second or a later call of the handler would render that request's page under this one's key.

// noteRouting copies chi's state before any handler has changed it.
func (x *exchange) noteRouting() (noted bool) {
	if x.routing != nil || x.call != nil {
		return false
	}
	if live := chi.RouteContext(x.Context()); live != nil {
		x.routing = live.Clone()
	}
	return x.routing != nil
}

// routed returns the context for a call of the handler with a method. The first call has
// chi's own state, so that outer middleware can read the pattern from it afterwards.
func (x *exchange) routed(ctx context.Context, method string) context.Context {
	if first := x.noteRouting(); x.routing == nil || (first && method == x.Method) {
		return ctx
	}
	state := x.routing.Clone()
	if state.RouteMethod == x.Method {
		state.RouteMethod = method
	}
	return context.WithValue(ctx, chi.RouteCtxKey, state)
}

// unrouted returns a context in which a router starts afresh.
func unrouted(ctx context.Context) context.Context {
	return context.WithValue(ctx, chi.RouteCtxKey, (*chi.Context)(nil))
}

// routerPattern returns the pattern by which the handler's request was routed, if that is known.
func (f *fetch) routerPattern() string {
	if router, ok := f.next.(chi.Routes); ok && f.routing == nil {
		return router.Find(chi.NewRouteContext(), http.MethodGet, f.URL.Path)
	}
	if state := chi.RouteContext(f.sent.Context()); state != nil {
		return state.RoutePattern()
	}
	return f.sent.Pattern
}
