package httpcache

import (
	"context"

	"github.com/larder-cache/larder/internal/router"
)

// This file lets the middleware stand inside a router that reuses its state: see package router.
// A second or a later call of the handler would render another request's page under this one's key.

// noteRouting copies the router's state before any handler has changed it.
func (x *exchange) noteRouting() (noted bool) {
	if x.routing != nil || x.call != nil {
		return false
	}
	x.routing = router.ProgressOf(x.Context())
	return x.routing != nil
}

// routed returns the context for a call of the handler with a method. The first call has
// the router's own state, so that outer middleware can read the pattern from it afterwards.
func (x *exchange) routed(ctx context.Context, method string) context.Context {
	if x.noteRouting() && method == x.Method {
		return ctx
	}
	return x.routing.Resume(ctx, x.Method, method)
}

// routerPattern returns the pattern by which the handler's request was routed, if that is known.
func (f *fetch) routerPattern() string {
	if f.routing == nil {
		if pattern, ok := router.Find(f.next, f.URL.Path); ok {
			return pattern
		}
	}
	return router.Pattern(f.sent)
}
