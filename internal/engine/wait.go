package engine

import (
	"slices"

	"github.com/larder-cache/larder/internal/ledger"
)

// Done is closed when the load has ended.
func (l *Load) Done() <-chan struct{} { return l.done }

// Ended reports whether Done is closed.
func (l *Load) Ended() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// Result returns how a load that is done ended: both are nil if it was abandoned.
func (l *Load) Result() (*Entry, error) { return l.entry, l.err }

// Suits reports whether a waiter may use what the load has produced, given the
// position that it had seen when its read began. A load that began before one of
// those marks may hold the very value that the mark was made to remove.
func (l *Load) Suits(seen ledger.Position) bool {
	return !l.Exclusive() && (seen <= l.stamp || l.unmarked())
}

func (l *Load) unmarked() bool {
	e := l.engine
	return e.ledger.Check(markable(nil, l.allTags()), l.stamp).Kind == ledger.None &&
		!slices.ContainsFunc(l.trace.basesSoFar(), func(b *basis) bool { return b.invalid.Load() || !e.valid(b) || b.expired.Load() })
}

// Publish shows waiters something of the value before the load has ended. Call it once.
func (l *Load) Publish(preview any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.preview = preview
	if l.previewed != nil {
		close(l.previewed)
	}
}

// Preview returns what was published or, if nothing was, a channel that is closed when something is.
func (l *Load) Preview() (any, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.preview == nil && l.previewed == nil {
		l.previewed = make(chan struct{})
	}
	return l.preview, l.previewed
}
