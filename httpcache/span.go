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
		Reason: f.spanReason(), Background: f.w == nil, Shared: !f.oneUsers(), Method: f.Method, Route: f.route.name,
		Traceparent: first(f.Request.Header["Traceparent"]), Tracestate: first(f.Request.Header["Tracestate"]),
	}
	if f.call != nil { // some APIs take their token in the path
		start.Host = f.URL.Hostname()
	} else {
		start.Host, start.Path = hostname(f.Host), f.URL.EscapedPath()
	}
	return f.load.StartSpan(ctx, start)
}

func (f *fetch) spanReason() string {
	if f.w == nil {
		return string(forwardStale)
	}
	return string(f.forward)
}
