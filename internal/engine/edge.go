package engine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/store"
)

// This file holds what only the CDNs need of the engine.

// EdgeStats is larder.EdgeStats.
type EdgeStats struct {
	Name      string
	Purging   bool
	Pending   int
	Lag       time.Duration
	Calls     int64
	Items     int64
	Failures  int64
	Collapses int64
	Error     string
}

// A Purger follows the ledger for one CDN.
type Purger interface {
	Stats() EdgeStats
	// Marking is given the names of tags that this node is about to mark, which no ledger keeps. It does not block.
	Marking(tags []string)
	// Close is called while the engine still works.
	Close()
}

// purgers is replaced whole, so that marks and statistics read it without a lock.
type purgers struct {
	mu   sync.Mutex
	list atomic.Pointer[[]Purger]
}

func (p *purgers) all() []Purger {
	if list := p.list.Load(); list != nil {
		return *list
	}
	return nil
}

// AddPurger has a purger live as long as the engine. It reports false if that is closing.
func (e *Engine) AddPurger(p Purger) bool {
	e.purgers.mu.Lock()
	defer e.purgers.mu.Unlock()
	if e.closing.Load() {
		return false
	}
	e.purgers.list.Store(new(append(slices.Clip(e.purgers.all()), p)))
	return true
}

func (e *Engine) closePurgers() {
	e.purgers.mu.Lock()
	defer e.purgers.mu.Unlock()
	if e.closing.Swap(true) {
		return
	}
	var closed sync.WaitGroup
	for _, p := range e.purgers.all() {
		closed.Go(p.Close)
	}
	closed.Wait()
}

// SharedStore returns the store if it has a ledger, or nil.
func (e *Engine) SharedStore() store.Shared {
	if e.shared == nil {
		return nil
	}
	return e.shared.store
}

// Tail follows the node's own ledger.
func (e *Engine) Tail(limit int) *ledger.Tail { return e.ledger.Tail(limit) }

// LoadTimeout returns the longest that a load takes.
func (e *Engine) LoadTimeout() time.Duration { return e.loadTimeout }

// Current reports whether an entry is fresh by all that this node knows now.
func (e *Engine) Current(entry *Entry, now Instant) bool {
	return e.valid(entry) && entry.Fresh(now) && !entry.Doubted()
}

// Sketch returns an entry that has the tags which a load has so far, and nothing else.
// It is nil if the load's value may be out of date already.
func (l *Load) Sketch() *Entry {
	if l.Exclusive() || l.trace.Inherited().Status != 0 || !l.unmarked() {
		return nil
	}
	// A CDN will have it, whether or not memory does.
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watched != 0 {
		l.engine.watched.enter(l.watched)
		l.engine.watched.leave(l.watched, true)
	}
	return newBasis(l.allTags(), l.trace.basesSoFar(), l.stamp)
}

// AllMarks returns the hashes of "everything" and of AllTags, which the caller must not change.
func (e *Entry) AllMarks() []ledger.Tag {
	if len(e.bases) == 0 {
		return e.marks
	}
	return markable(nil, e.AllTags())
}

// AllTags returns an entry's tags, with those of the batches that it rests on.
func (e *Entry) AllTags() []string {
	if len(e.bases) == 0 {
		return e.Tags
	}
	var all Trace
	all.Rest(e)
	return all.AllTags()
}
