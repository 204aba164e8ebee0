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

	private   atomic.Bool // per-user data has been read
	exclusive atomic.Bool

	mu   sync.Mutex
	tags []string
	seen map[string]struct{} // the same tags, once there are too many to scan
	// worst is the most doubtful answer that was read.
	worst Answer
}

const maxScannedTags = 16

// Tag adds tags to the value.
func (t *Trace) Tag(tags ...string) {
	if len(tags) == 0 {
		return
	}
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

// MakePrivate says that the value is one user's.
func (t *Trace) MakePrivate() { t.private.Store(true) }

// MakeExclusive keeps the value from the load's waiters and from memory.
func (t *Trace) MakeExclusive() { t.exclusive.Store(true) }

// Jobs returns the loads of the loader call that t, which may be nil, belongs to.
func (t *Trace) Jobs() []Job {
	if t == nil {
		return nil
	}
	return t.jobs
}

// inherit records a read that was made for the value.
func (t *Trace) inherit(tags []string, private bool, answer Answer) {
	t.Tag(tags...)
	if private {
		t.private.Store(true)
	}
	// Stale by age alone is the ordinary course of things, and the policy's own choice.
	if answer.Status == Fallback || (answer.Status == Stale && !errors.Is(answer.Err, ErrAged)) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if answer.Status > t.worst.Status {
			t.worst.Status, t.worst.Err = answer.Status, answer.Err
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

// merge gives a load of a batch all that the loader said about the first.
func (t *Trace) merge(from *Trace) {
	t.inherit(from.Tags(), from.private.Load(), from.Inherited())
	if from.exclusive.Load() {
		t.MakeExclusive()
	}
}

// loading reports whether a read of key from inside t's loader would wait for itself.
func (t *Trace) loading(key Key) bool {
	for ; t != nil; t = t.outer {
		for i := range t.jobs {
			if load := t.jobs[i].Load; load.key == key && !load.Ended() {
				return true
			}
		}
	}
	return false
}
