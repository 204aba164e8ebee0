package engine

import (
	"context"
	"sync"
)

// This file tells a tracer of loads. The engine knows no tracing library, and a hit never comes here.

// A Tracer makes a span for each call of a loader or a handler.
type Tracer interface {
	// Carry returns clean with the caller's span, and nothing else of the caller's.
	Carry(caller, clean context.Context) context.Context
	Start(caller context.Context, start SpanStart) Span
}

// A Span is one that has been started.
type Span interface {
	// Enter returns the context for whatever runs inside the span.
	Enter(ctx context.Context) context.Context
	End(SpanEnd)
}

// SpanStart describes a load. It has no key, since that may be a secret.
type SpanStart struct {
	// The engine fills these in: the name of the load's space, and why the load is made.
	Query, Reason string
	// Keys is more than one for a batch.
	Keys       int
	Background bool
	// Shared is set unless the result is known to be for one user.
	Shared bool

	// These are for HTTP. Path is escaped.
	Method, Route, Host, Path, Operation string
	// Traceparent and Tracestate are the request's headers of those names.
	Traceparent, Tracestate string
}

// SpanEnd says what became of a load, or of the worst of a batch.
type SpanEnd struct {
	Stored bool
	// Err may quote a secret.
	Err error
	// Callers are the contexts of some of those who waited for it.
	Callers []context.Context

	// These are for HTTP. Status is zero if no response came, and Refusal says why one was not stored.
	Status  int
	Refusal string
}

// SetTracer replaces the tracer of the loads that begin from now on.
func (e *Engine) SetTracer(t Tracer) { e.tracer.Store(&t) }

// Traced reports whether there is a tracer.
func (e *Engine) Traced() bool { return e.tracer.Load() != nil }

// withCallersSpan is the part of Carried that is not the application's.
func (e *Engine) withCallersSpan(caller, clean context.Context) context.Context {
	if tracer := e.tracer.Load(); tracer != nil {
		return (*tracer).Carry(caller, clean)
	}
	return clean
}

// A callSpan is the span of one loader call. It ends with the last of the call's loads, and so
// before that load's callers have their answer, and at the deadline if the loader never returns.
type callSpan struct {
	Span
	mu      sync.Mutex
	running int
	end     SpanEnd
}

// StartSpan returns ctx inside the load's span, which it starts unless an earlier fetch for the load has.
// The engine must be Traced.
func (l *Load) StartSpan(ctx context.Context, start SpanStart) context.Context {
	if span := l.span.Load(); span != nil {
		return span.Enter(ctx)
	}
	return l.engine.startSpan(ctx, start, []Job{{Load: l}})
}

func (e *Engine) startSpan(ctx context.Context, start SpanStart, jobs []Job) context.Context {
	start.Query, start.Reason, start.Keys = jobs[0].key.Space.Name, jobs[0].reason(), len(jobs)
	span := &callSpan{Span: (*e.tracer.Load()).Start(ctx, start), running: len(jobs), end: SpanEnd{Stored: true}}
	for _, job := range jobs {
		// Under the lock, so that a load whose deadline passes just now is counted exactly once.
		job.mu.Lock()
		if job.span.Store(span); job.ended {
			job.endSpan()
		}
		job.mu.Unlock()
	}
	return span.Enter(ctx)
}

// startValueSpan returns the values for a call of a source's loader.
func (e *Engine) startValueSpan(values context.Context, jobs []Job) context.Context {
	if !e.Traced() {
		return values
	}
	lead := &jobs[0]
	return e.startSpan(values, SpanStart{Background: lead.stale != nil, Shared: !lead.private}, jobs)
}

// reason says why a load is made. Only its leader may ask.
func (l *Load) reason() string {
	switch {
	case l.transient:
		return ReasonBypass
	case l.replaces:
		return "request" // as in Cache-Status
	}
	return l.engine.WhyMissed(&View{cutOff: l.cutOff}, l.key, l.Previous)
}

// NoteResponse gives the load's span, if it has one, the origin's status.
func (l *Load) NoteResponse(status int) {
	l.span.Load().note(func(end *SpanEnd) { end.Status = status })
}

// NoteRefusal tells the load's span, if it has one, why its response is not stored.
func (l *Load) NoteRefusal(why string) { l.span.Load().note(func(end *SpanEnd) { end.Refusal = why }) }

func (s *callSpan) note(change func(*SpanEnd)) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		change(&s.end)
	}
}

// endSpan is called once the load has its result. l.mu is held.
func (l *Load) endSpan() {
	span := l.span.Load()
	span.note(func(end *SpanEnd) {
		if end.Stored = end.Stored && l.stored; end.Err == nil {
			end.Err = l.err
		}
		if end.Refusal == "" {
			end.Refusal = l.trace.Declared().Refusal
		}
		if span.running--; span.running == 0 {
			final := *end
			final.Callers = l.callers
			span.End(final)
		}
	})
}
