package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/protect"
)

// Trace gives each of the cache's loads a span, as a child of the span of the caller that caused it.
// That goes for values, pages, GraphQL and Transports, and for background refreshes. A hit has none.
//
// A nil provider stands for the global one.
func Trace(cache *larder.Cache, provider trace.TracerProvider) {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	engine.Of(cache).SetTracer(tracer{provider.Tracer("github.com/larder-cache/larder")})
}

type tracer struct{ trace.Tracer }

func (tracer) Carry(caller, clean context.Context) context.Context {
	return trace.ContextWithSpan(clean, trace.SpanFromContext(caller))
}

func (t tracer) Start(caller context.Context, start engine.SpanStart) engine.Span {
	// The header is read only now, so that a server with no tracing of its own pays nothing for it on a hit.
	if start.Traceparent != "" && !trace.SpanContextFromContext(caller).IsValid() {
		caller = propagation.TraceContext{}.Extract(caller, propagation.MapCarrier{"traceparent": start.Traceparent, "tracestate": start.Tracestate})
	}
	s := &span{shared: start.Shared, isHTTP: start.Method != "", parent: trace.SpanContextFromContext(caller)}
	known := attributes{attribute.Bool("larder.background", start.Background)}.
		with("larder.query", start.Query).
		with("larder.reason", start.Reason).
		with("http.request.method", start.Method).
		with("http.route", start.Route).
		with("graphql.operation.name", start.Operation).
		with("server.address", start.Host).
		with("url.path", string(keys.AppendTarget(nil, start.Path)))
	if start.Keys > 1 {
		known = append(known, attribute.Int("larder.keys", start.Keys))
	}
	// Some span processors copy the baggage into attributes.
	_, s.Span = t.Tracer.Start(s.confine(caller), "load "+printable(cmp.Or(start.Operation, start.Route, start.Query)), trace.WithAttributes(known...))
	return s
}

type attributes []attribute.KeyValue

func (a attributes) with(key, value string) attributes {
	if value == "" {
		return a
	}
	return append(a, attribute.String(key, printable(value)))
}

type span struct {
	trace.Span
	parent         trace.SpanContext
	shared, isHTTP bool
}

// confine keeps one caller's baggage, which often names the user, from a load whose result others get.
func (s *span) confine(ctx context.Context) context.Context {
	if s.shared {
		return baggage.ContextWithoutBaggage(ctx)
	}
	return ctx
}

func (s *span) Enter(ctx context.Context) context.Context {
	return trace.ContextWithSpan(s.confine(ctx), s.Span)
}

func (s *span) End(end engine.SpanEnd) {
	defer s.Span.End()
	if !s.IsRecording() {
		return
	}
	outcome, failure := s.judge(end)
	if failure != "" {
		s.SetStatus(codes.Error, failure)
	}
	s.SetAttributes(attributes{}.
		with("larder.outcome", outcome).
		with("larder.refusal", end.Refusal).
		with("error.type", failure)...)
	if end.Status != 0 {
		s.SetAttributes(attribute.Int("http.response.status_code", end.Status))
	}
	for _, caller := range end.Callers {
		if waiter := trace.SpanContextFromContext(caller); waiter.IsValid() && !waiter.Equal(s.parent) {
			s.AddLink(trace.Link{SpanContext: waiter})
		}
	}
}

var knownErrors = []struct {
	err  error
	kind string
}{
	{context.DeadlineExceeded, "timeout"},
	{larder.ErrRateLimited, "rate-limited"},
	{larder.ErrOriginDown, "origin-down"},
	{larder.ErrDenied, "denied"},
	{larder.ErrClosed, "closed"},
}

// judge names a failure by its kind alone. An error's text often quotes a URL, a header or a row, and no pattern finds every secret in it.
func (s *span) judge(end engine.SpanEnd) (outcome, failure string) {
	for _, known := range knownErrors {
		if errors.Is(end.Err, known.err) {
			return "failed", known.kind
		}
	}
	_, panicked := errors.AsType[*protect.Panic](end.Err)
	switch {
	case panicked:
		return "failed", "panic"
	case end.Stored:
		return "stored", ""
	case end.Err == nil || (end.Refusal != "" && end.Status != 0 && end.Status < 400):
		return "not-stored", ""
	case end.Status >= 400:
		return "failed", strconv.Itoa(end.Status)
	case s.isHTTP:
		return "failed", "origin-unreachable"
	}
	cause := end.Err
	for fmt.Sprintf("%T", cause) == "*fmt.wrapError" && errors.Unwrap(cause) != nil { // that type says nothing
		cause = errors.Unwrap(cause)
	}
	return "failed", fmt.Sprintf("%T", cause)
}
