// Package ledger records invalidations as marks on tags, each at a position in
// one total order. Nothing is deleted when a tag is marked: an entry remembers
// the position from before its load began, and is valid while none of its tags
// has a later mark. A mark therefore costs the same however many entries it hits.
package ledger

import (
	"hash/maphash"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
)

// Position orders marks. Zero is before the first one.
type Position uint64

// Tag is the hash of a tag's name. Two names that collide invalidate each
// other's entries, which costs a load and is never wrong.
type Tag uint64

var seed = maphash.MakeSeed()

// Hash returns the Tag for a name.
func Hash(name string) Tag { return Tag(maphash.String(seed, name)) }

// Kind says what a mark does to the entries that it hits.
type Kind uint8

// The kinds, from the mildest to the most severe.
const (
	None Kind = iota
	Soft      // stale from the time of the mark
	Hard      // never served again
)

// Verdict is the most severe mark found by a check.
type Verdict struct {
	Kind Kind
	At   time.Duration // for Soft, the time of the earliest such mark
}

// Ledger holds the marks of one cache within a fixed number of bytes.
type Ledger struct {
	position atomic.Uint64

	buckets []bucket

	bytes    atomic.Int64
	turnover chan struct{}

	mu         sync.RWMutex
	young, old generation
	limit      int64    // bytes per generation
	floor      Position // marks up to here have been trimmed
}

const maxBuckets = 1 << 15

// New returns an empty ledger that will use about maxBytes at most.
func New(maxBytes int64) *Ledger {
	buckets := min(maxBuckets, 1<<bits.Len64(uint64(maxBytes/128)))
	l := &Ledger{
		buckets:  make([]bucket, buckets),
		turnover: make(chan struct{}, 1),
		limit:    (maxBytes - int64(buckets)*bucketBytes) / 2,
	}
	l.account()
	return l
}

// Position returns the position of the newest mark. A check that starts after
// this call sees every mark up to that position.
func (l *Ledger) Position() Position { return Position(l.position.Load()) }

// Bytes returns the memory that the ledger holds.
func (l *Ledger) Bytes() int64 { return l.bytes.Load() }

// Turnover is signalled when half of the ledger has filled. Entries that are
// checked before the other half fills lose nothing to the trim that follows.
func (l *Ledger) Turnover() <-chan struct{} { return l.turnover }

// Mark appends one mark for all of the tags and returns its position.
func (l *Ledger) Mark(kind Kind, now time.Duration, tags ...Tag) Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := l.append(kind, now, tags...)
	// Published last: whoever reads this position must find its marks in the buckets.
	l.position.Store(uint64(next))
	return next
}

// Replace appends a hard mark on one tag, and calls install with its position
// before anyone else can see that. It does neither if one of guarded has a hard
// mark after since; install is told of a soft one. install must not use the ledger's lock.
func (l *Ledger) Replace(tag Tag, guarded []Tag, since Position, install func(Position, Verdict)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if verdict := l.search(guarded, since); verdict.Kind != Hard {
		next := l.append(Hard, 0, tag)
		install(next, verdict)
		l.position.Store(uint64(next))
	}
}

func (l *Ledger) append(kind Kind, now time.Duration, tags ...Tag) Position {
	next := l.Position() + 1
	for _, tag := range tags {
		if l.young.bytes+largestMarkBytes > l.limit {
			l.trim()
		}
		l.young.add(tag, kind, next, now)
		l.bucket(tag).add(tag, next)
	}
	l.account()
	return next
}

func (l *Ledger) trim() {
	l.floor = max(l.floor, l.old.newest)
	l.old, l.young = l.young, generation{}
	select {
	case l.turnover <- struct{}{}:
	default:
	}
}

func (l *Ledger) account() {
	l.bytes.Store(int64(len(l.buckets))*bucketBytes + l.young.bytes + l.old.bytes)
}

func (l *Ledger) bucket(tag Tag) *bucket {
	return &l.buckets[uint64(tag)&uint64(len(l.buckets)-1)]
}

// Check reports what has happened to any of the tags after the position since.
func (l *Ledger) Check(tags []Tag, since Position) Verdict {
	for i, tag := range tags {
		if l.bucket(tag).mayHave(tag, since) {
			l.mu.RLock()
			verdict := l.search(tags[i:], since)
			l.mu.RUnlock()
			return verdict
		}
	}
	return Verdict{}
}

func (l *Ledger) search(tags []Tag, since Position) Verdict {
	var verdict Verdict
	for _, tag := range tags {
		if !l.bucket(tag).mayHave(tag, since) {
			continue
		}
		if since < l.floor {
			// The mark in this bucket may have been trimmed, and missing state never validates.
			return Verdict{Kind: Hard}
		}
		verdict = worse(verdict, worse(l.old.check(tag, since), l.young.check(tag, since)))
	}
	return verdict
}

func worse(a, b Verdict) Verdict {
	if b.Kind > a.Kind || (b.Kind == a.Kind && b.At < a.At) {
		return b
	}
	return a
}
