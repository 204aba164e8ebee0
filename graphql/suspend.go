package graphql

import (
	"bytes"
	"context"
	"net/url"
	"strings"
)

// callBytes covers a call, and the function that holds it.
const callBytes = 512

// Suspend keeps of a query only what its answer is keyed on, so that the HTTP cache can ask for it again.
func (o *origin) Suspend(ctx context.Context) (resume func(context.Context) context.Context, size int64) {
	c := callOf(ctx)
	if c.way != querying {
		return nil, 0
	}
	// Copied, or the request's whole body and URL would stay alive.
	kept := call{
		variables: bytes.Clone(c.variables), extensions: bytes.Clone(c.extensions),
		way: querying, plan: c.plan, method: c.method,
		url: url.URL{Path: strings.Clone(c.url.Path), RawPath: strings.Clone(c.url.RawPath), RawQuery: c.url.RawQuery},
	}
	// The plan is counted for each answer, since any of them may be the last to hold it.
	size = callBytes + c.plan.size() + int64(len(c.variables)+len(c.extensions)+len(c.url.Path)+len(c.url.RawPath)+len(c.url.RawQuery))
	return func(ctx context.Context) context.Context {
		again := kept
		again.plain = o.sendsPlain(again.plan)
		return again.context(ctx, o.proxy)
	}, size
}
