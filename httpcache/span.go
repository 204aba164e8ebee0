package httpcache

import (
	"context"

	"github.com/larder-cache/larder/internal/engine"
)

// startSpan returns the handler's context inside the load's span, if loads are traced.
func (f *fetch) startSpan(ctx context.Context) context.Context {
	if !f.engine.Traced() {
		return ctx
	}
	start := engine.SpanStart{
		Background: f.w == nil, Shared: !f.oneUsers(), Method: f.Method, Host: hostname(f.Host),
		Traceparent: first(f.Request.Header["Traceparent"]), Tracestate: first(f.Request.Header["Tracestate"]),
	}
	if f.meter.operation != nil {
		start.Operation = f.meter.operation.Name
	}
	switch {
	case f.call != nil: // some APIs take their token in the path
		start.Host = f.URL.Hostname()
	case !f.route.standsIn:
		start.Route, start.Path = f.route.name, f.URL.EscapedPath()
	}
	return f.load.StartSpan(ctx, start)
}
