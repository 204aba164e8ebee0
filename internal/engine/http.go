package engine

import (
	"context"
	"time"
)

// This file holds what only the HTTP cache needs of the engine.

// A Declaration is what a handler says of its response, besides its header.
type Declaration struct {
	// Policy is a *larder.Policy, or nil.
	Policy any
	// Ceiling is set if the response's own header must give it a lifetime, which Policy only shortens.
	Ceiling bool
	// Browser and Edge are as in a rule.
	Browser, Edge time.Duration
	// Refusal says why it is not to be stored, if so. It leaves a stored response as it is.
	Refusal string
}

// Declare replaces the declaration of the handler that t, which may be nil, belongs to.
func (t *Trace) Declare(d Declaration) {
	if t != nil {
		t.declared.Store(&d)
	}
}

// Declared returns what Declare was last given.
func (t *Trace) Declared() Declaration {
	if t != nil {
		if d := t.declared.Load(); d != nil {
			return *d
		}
	}
	return Declaration{}
}

// Keep puts a value that follows from its key alone into memory, where Lookup finds it until it is evicted.
func (e *Engine) Keep(key Key, value any, size int64) {
	entry := e.newEntry(key, Content{Value: value, Size: size, MaxAge: 24 * time.Hour}, nil, nil)
	entry.sequence = e.sequence.Add(1)
	entry.checked.Store(uint64(e.Position()))
	e.memory.put(entry)
}

type readOnlyKey struct{ OwnKey }

// WithReadOnly returns a context whose requests change nothing, whatever their method.
func WithReadOnly(ctx context.Context) context.Context {
	return context.WithValue(ctx, readOnlyKey{}, true)
}

// IsReadOnly reports whether ctx comes from WithReadOnly.
func IsReadOnly(ctx context.Context) bool { return ctx.Value(readOnlyKey{}) != nil }

// JoinSharedSpace is SharedSpace for callers that may share the space with each other.
func (e *Engine) JoinSharedSpace(name, prefix string, codec *Codec) *Space {
	if space := e.SharedSpace(name, prefix, codec); space != nil {
		return space
	}
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	return e.spaces[prefix]
}
