package engine

import (
	"context"
	"time"
)

// This file holds the reads that never load.

// Hit is the first step of Read, for callers that do not want to build a
// Request unless they must. It answers only if nothing else needs to be done.
func (e *Engine) Hit(ctx context.Context, scope *Scope, key Key) (entry *Entry, age time.Duration) {
	now := e.Now()
	if now >= e.TrustedUntil() {
		return nil, 0
	}
	entry = e.memory.get(key, now)
	if entry == nil || !e.valid(entry) || !entry.Fresh(now) || entry.Doubted() || now >= Instant(entry.attendAt.Load()) || scope.Bypass {
		return nil, 0
	}
	key.Space.CountHit()
	if scope.Trace != nil {
		if scope.Trace.Rest(entry); entry.private {
			scope.Trace.ReadPrivate(entry.key.Space)
		}
	}
	if e.debugging.Load() {
		e.debug(ctx, "larder: hit", entry.key)
	}
	return entry, entry.Age(now)
}

// Peek returns what memory or the store holds for a request, inside any of its windows.
func (e *Engine) Peek(ctx context.Context, source *Source, request Request) Answer {
	if e.Closed() {
		return Answer{Err: ErrClosed}
	}
	r := reader{Engine: e, ctx: ctx, scope: ScopeOf(ctx), source: source, view: e.View(ctx)}
	reading := Reading{Request: request}
	now := e.Now()
	switch found := e.LookupAt(request.Key, now); {
	case source.Codec == nil || r.scope.Bypass || r.view.cutOff:
	case e.shared != nil:
		if found != nil && r.view.Fresh(found, now) {
			break
		}
		if f := e.beginFetch(request.Key, request.Tags, request.Recipe); f != nil {
			e.endFetch(ctx, f, source.Codec, source.Private, found)
		}
	case found == nil || found.recheckDue(now):
		// A load that never starts: it only stamps the copy from the store.
		e.consultStore(e.newLoad(request.Key, found, request.Tags, e.Position(), loadTerms{private: source.Private, codec: source.Codec, recipe: request.Recipe}))
	}
	if !r.scope.Bypass {
		r.standIn(&reading, nil)
	}
	r.conclude(&reading, NeedFresh)
	return reading.Answer
}
