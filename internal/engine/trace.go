package engine

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// A Trace collects what becomes known about a value while it loads. Its methods
// may be called from any goroutine that the loader starts.
type Trace struct {
	load *Load
	// jobs are the loads of this loader call, and outer is the trace of the call that waits for it.
	jobs  []Job
	outer *Trace

	private    atomic.Bool // per-user data has been read
	privateBy  atomic.Pointer[Space]
	missedUser atomic.Bool
	exclusive  atomic.Bool
	declared   atomic.Pointer[Declaration]
	heldBack   atomic.Pointer[heldBack]
	occupancy  atomic.Pointer[occupancy]

	mu   sync.Mutex
	tags []string
	seen map[string]struct{} // the same tags, once there are too many to scan
	// passes counts the scans that have been made instead of building seen.
	passes int
	bases  []*basis
	// worst is the most doubtful answer that was read.
	worst Answer
}

// maxScannedTags is how many tags are always scanned, and how many scans of more cost about as much as a map.
const maxScannedTags = 16

// Tag adds tags to the value.
func (t *Trace) Tag(tags ...string) { t.add(tags, false) }

// add is Tag. If settled is set, the tags are an entry's or a trace's, so they never change and need not be compared with each other.
func (t *Trace) add(tags []string, settled bool) {
	if len(tags) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if settled && len(t.tags) == 0 {
		t.tags = slices.Clip(tags) // so the next tag makes a copy
		return
	}
	if total := len(t.tags) + len(tags); t.seen == nil && total > maxScannedTags {
		passes := len(tags)
		if settled {
			passes = min(passes, len(t.tags))
		}
		if t.passes += passes; t.passes > maxScannedTags {
			t.seen = make(map[string]struct{}, total)
			for _, known := range t.tags {
				t.seen[known] = struct{}{}
			}
		}
	}
	scanned := t.tags
	for i, tag := range tags {
		if t.seen != nil {
			before := len(t.seen)
			if t.seen[tag] = struct{}{}; len(t.seen) == before {
				continue
			}
		} else if slices.Contains(scanned, tag) {
			continue
		}
		if t.tags = append(slices.Grow(t.tags, len(tags)-i), tag); !settled {
			scanned = t.tags
		}
	}
}

// Tags returns the tags added so far, which the caller must not change.
func (t *Trace) Tags() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.tags)
}

// MakePrivate says that the value is one user's.
func (t *Trace) MakePrivate() { t.private.Store(true) }

// ReadPrivate is MakePrivate for a read of one user's entry in a space.
func (t *Trace) ReadPrivate(space *Space) {
	t.privateBy.CompareAndSwap(nil, space)
	t.MakePrivate()
}

// MissUser records that a per-user read for the value, whose trace may be nil, has failed for want of a user.
func (t *Trace) MissUser() {
	if t != nil {
		t.missedUser.Store(true)
	}
}

// MissedUser reports whether the value would have been another, had there been a user.
func (t *Trace) MissedUser() bool { return t.missedUser.Load() }

// Private reports whether the value is one user's, and names the first query that made it so, if one did.
func (t *Trace) Private() (query string, private bool) {
	if space := t.privateBy.Load(); space != nil {
		query = space.Name
	}
	return query, t.private.Load()
}

// Observe returns a trace for a handler whose response is not a load's. Outer may be nil.
func (e *Engine) Observe(outer *Trace) *Trace {
	load := &Load{engine: e, ended: true, done: alreadyDone}
	load.trace.load, load.trace.outer = load, outer
	return &load.trace
}

var alreadyDone = func() chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()

// MakeExclusive keeps the value from the load's waiters and from memory.
func (t *Trace) MakeExclusive() { t.exclusive.Store(true) }

// Jobs returns the loads of the loader call that t, which may be nil, belongs to.
func (t *Trace) Jobs() []Job {
	if t == nil {
		return nil
	}
	return t.jobs
}

// Rest makes the value fall with an entry that it is built from.
func (t *Trace) Rest(on *Entry) {
	t.add(on.Tags, true)
	t.addBases(on.bases)
}

// Adopt gives the value all that another, which is a part of it, has so far.
func (t *Trace) Adopt(part *Trace) {
	t.Include(part)
	t.privateBy.CompareAndSwap(nil, part.privateBy.Load())
	if t.Inherit(part.Inherited()); part.private.Load() || part.exclusive.Load() {
		t.MakePrivate()
	}
}

// Include gives the value the tags that another has so far.
func (t *Trace) Include(other *Trace) {
	t.add(other.Tags(), true)
	t.addBases(other.basesSoFar())
}

func (t *Trace) addBases(bases []*basis) {
	if len(bases) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range bases {
		if !slices.Contains(t.bases, b) {
			t.bases = append(t.bases, b)
		}
	}
}

func (t *Trace) basesSoFar() []*basis {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.bases)
}

// Inherit records how a read that was made for the value was answered.
func (t *Trace) Inherit(answer Answer) {
	// Stale by age alone is the ordinary course of things, and the policy's own choice.
	if answer.Status == Fallback || (answer.Status == Stale && !errors.Is(answer.Err, ErrAged)) {
		t.mu.Lock()
		defer t.mu.Unlock()
		// Whatever else is wrong with the value, that it may have been invalidated must be said.
		unconfirmed := errors.Is(answer.Err, ErrUnconfirmed) || errors.Is(t.worst.Err, ErrUnconfirmed)
		if answer.Status > t.worst.Status {
			t.worst.Status, t.worst.Err = answer.Status, answer.Err
		}
		if unconfirmed {
			t.worst.Err = withUnconfirmed(t.worst.Err)
		}
		t.worst.Age = max(t.worst.Age, answer.Age)
	}
}

// Inherited has a Status if the value rests on a fallback, or on an answer that is stale for any reason but age.
func (t *Trace) Inherited() Answer {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.worst
}

// maxNesting is how deep batches may go on reading their own keys.
const maxNesting = 100

// recurs reports whether a read of key from inside t's loader can never end. A
// batch may read one of its own keys, as a child reads its parent.
func (t *Trace) recurs(key Key) bool {
	for depth := 0; t != nil; t, depth = t.outer, depth+1 {
		if len(t.jobs) > 1 && depth < maxNesting {
			continue
		}
		for i := range t.jobs {
			if load := t.jobs[i].Load; load.key == key && !load.Ended() {
				return true
			}
		}
	}
	return false
}
