package router

import (
	"context"
	"net/http"

	"github.com/go-chi/chi/v5"
)

// This file is all that Larder knows of chi.

func isRoutingKey(key any) bool { return key == chi.RouteCtxKey }

// A Progress is a copy of how far a router has got with a request. It never changes.
type Progress chi.Context

// ProgressOf returns nil outside a router.
func ProgressOf(ctx context.Context) *Progress {
	if live := chi.RouteContext(ctx); live != nil {
		return (*Progress)(live.Clone())
	}
	return nil
}

// Resume returns a context in which routing goes on from p, which may be nil. A request that had
// the method was is routed by the method now, unless the router's middleware has chosen another.
func (p *Progress) Resume(ctx context.Context, was, now string) context.Context {
	if p == nil {
		return ctx
	}
	state := (*chi.Context)(p).Clone()
	if state.RouteMethod == was {
		state.RouteMethod = now
	}
	return context.WithValue(ctx, chi.RouteCtxKey, state)
}

// Fork returns a context in which routing goes on from where it is now, whatever happens in ctx.
func Fork(ctx context.Context) context.Context {
	if live := chi.RouteContext(ctx); live != nil {
		return context.WithValue(ctx, chi.RouteCtxKey, live.Clone())
	}
	return ctx
}

// Reset returns a context in which a router starts afresh.
func Reset(ctx context.Context) context.Context {
	return context.WithValue(ctx, chi.RouteCtxKey, (*chi.Context)(nil))
}

// Find returns the pattern that a handler has for the GET of a path, and whether it is a router that can tell.
func Find(handler http.Handler, path string) (pattern string, ok bool) {
	if routes, ok := handler.(chi.Routes); ok {
		return routes.Find(chi.NewRouteContext(), http.MethodGet, path), true
	}
	return "", false
}

// Pattern returns the pattern by which a request has been routed, if that is known.
func Pattern(r *http.Request) string {
	if live := chi.RouteContext(r.Context()); live != nil {
		return live.RoutePattern()
	}
	return r.Pattern
}
