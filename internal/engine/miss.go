package engine

import (
	"context"
	"sync/atomic"
)

// A MissNote is told why memory had no answer to a request. Its Cache-Status says only that there was none.
type MissNote struct{ reason atomic.Pointer[string] }

type missKey struct{ OwnKey }

// WithMissNote returns a context whose request reports to m.
func WithMissNote(ctx context.Context, m *MissNote) context.Context {
	return context.WithValue(ctx, missKey{}, m)
}

// TellMiss reports to the context's MissNote, if it has one. A page's own reason comes before its fragments', and stays.
func TellMiss(ctx context.Context, reason string) {
	if m, ok := ctx.Value(missKey{}).(*MissNote); ok {
		m.reason.CompareAndSwap(nil, new(reason))
	}
}

// Reason is empty if there was no miss.
func (m *MissNote) Reason() string {
	if reason := m.reason.Load(); reason != nil {
		return *reason
	}
	return ""
}
