package engine

import "context"

// This file holds what only an HTTP client's cache needs of the engine.

type readOnlyKey struct{}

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
