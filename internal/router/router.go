// Package router makes the contexts of handlers that are called for everyone, twice, or after
// their request has ended. chi keeps its progress in the request's context, changes it as it routes,
// and gives it to another request afterwards.
package router

import (
	"context"
	"net/http"

	"github.com/larder-cache/larder/internal/engine"
)

// Confine returns a context that ends with ctx, but has the values of another. It keeps only those without which a handler cannot be reached.
func Confine(ctx, values context.Context) context.Context { return &confined{ctx, values} }

type confined struct {
	context.Context
	values context.Context
}

func (c *confined) Value(key any) any {
	if engine.IsOwnKey(key) || isRoutingKey(key) || key == http.ServerContextKey || key == http.LocalAddrContextKey {
		return c.Context.Value(key)
	}
	return c.values.Value(key)
}

// A Resumer is a handler that needs values of Larder's own from its request's context.
type Resumer interface {
	// Suspend returns a function that gives them to another context, and the memory which that holds.
	// It keeps no reference to ctx. The function is nil if the request is not to be made again.
	Suspend(ctx context.Context) (resume func(context.Context) context.Context, size int64)
}
