// Package router keeps a handler that is called twice, or after its request has ended, from
// being misrouted. chi keeps its progress in the request's context, changes it as it routes,
// and gives it to another request afterwards.
package router

import (
	"context"

	"github.com/go-chi/chi/v5"
)

// Fork returns a context in which routing goes on from where it is now, whatever happens in ctx.
func Fork(ctx context.Context) context.Context {
	if state := chi.RouteContext(ctx); state != nil {
		return context.WithValue(ctx, chi.RouteCtxKey, state.Clone())
	}
	return ctx
}
