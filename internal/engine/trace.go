package engine

import (
	"context"
	"slices"
	"sync"
)

// A Trace collects what becomes known about a value while it loads. Its methods
// may be called from any goroutine that the loader starts.
type Trace struct {
	mu   sync.Mutex
	tags []string
	seen map[string]struct{} // the same tags, once there are too many to scan
}

const maxScannedTags = 16

// Tag adds tags to the value.
func (t *Trace) Tag(tags ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, tag := range tags {
		if t.seen == nil && len(t.tags) >= maxScannedTags {
			t.seen = make(map[string]struct{})
			for _, known := range t.tags {
				t.seen[known] = struct{}{}
			}
		}
		if t.seen != nil {
			if _, known := t.seen[tag]; known {
				continue
			}
			t.seen[tag] = struct{}{}
		} else if slices.Contains(t.tags, tag) {
			continue
		}
		t.tags = append(t.tags, tag)
	}
}

// Tags returns the tags added so far, which the caller must not change.
func (t *Trace) Tags() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.tags)
}

type traceKey struct{}

// WithTrace returns a context whose reads and tags are recorded in t.
func WithTrace(ctx context.Context, t *Trace) context.Context {
	return context.WithValue(ctx, traceKey{}, t)
}

// TraceOf returns the trace of the load that ctx belongs to, or nil.
func TraceOf(ctx context.Context) *Trace {
	t, _ := ctx.Value(traceKey{}).(*Trace)
	return t
}
