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
	entry = e.memory.get(key, now)
	if entry == nil || !e.valid(entry) || !entry.Fresh(now) || now >= Instant(entry.attendAt.Load()) || scope.Bypass {
		return nil, 0
	}
	key.Space.hits.increment()
	if scope.Trace != nil {
		scope.Trace.Rest(entry)
		scope.Trace.inherit(entry.private, Answer{})
	}
	if e.debugging.Load() {
		e.debug(ctx, "larder: hit", entry.key)
	}
	return entry, entry.Age(now)
}

// Peek returns what memory or the store holds for a request, inside any of its windows.
func (e *Engine) Peek(ctx context.Context, source *Source, request Request) Answer {
	r := reader{Engine: e, ctx: ctx, scope: ScopeOf(ctx), source: source}
	reading := Reading{Request: request}
	if e.Closed() {
		return Answer{Err: ErrClosed}
	}
	now := e.Now()
	found := e.LookupAt(request.Key, now)
	if source.Codec != nil && !r.scope.Bypass && (found == nil || found.recheckDue(now)) {
		// A load that never starts: it only stamps the copy from the store.
		e.consultStore(source, e.newLoad(request.Key, found, request.Tags, e.Position(), loadTerms{private: source.Private, tiered: true}))
	}
	if !r.scope.Bypass && r.standIn(&reading, nil) && reading.Status == Stale {
		reading.Err = reading.Entry.StaleCause()
	}
	r.conclude(&reading, NeedFresh)
	return reading.Answer
}
