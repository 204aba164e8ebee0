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

// FromStore reports whether a load that is done took its result from the store.
func (l *Load) FromStore() bool { return l.fromStore }

// Suits reports whether a waiter may use what the load has produced. A load that began
// before a mark that the waiter has seen may hold the very value that the mark was made
// to remove. One that is cut off must assume such a mark, unless the load began after it
// did, and likewise built on nothing that was stored.
func (l *Load) Suits(view *View) bool {
	return !l.Exclusive() && (view.position <= l.stamp || l.unmarked()) && (!view.cutOff || (l.cutOff && l.sequence > view.loadsBegun))
}

func (l *Load) unmarked() bool {
	e := l.engine
	if _, doubted := e.ledger.Doubted(l.stamp); doubted {
		return false
	}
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
