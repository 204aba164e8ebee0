// Package ledger records invalidations as marks on tags, each at a position in
// one total order. Nothing is deleted when a tag is marked: an entry remembers
// the position from before its load began, and is valid while none of its tags
// has a later mark. A mark therefore costs the same however many entries it hits.
package ledger

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/larder-cache/larder/store"
)

// Position orders marks. Zero is before the first one.
type Position uint64

// Tag is the hash of a tag's name. Two names that collide invalidate each
// other's entries, which costs a load and is never wrong.
type Tag = store.Tag

// Hash returns the Tag for a name. It is the same in every process, and it is
// cryptographic because visitors choose URLs: one whose tag was that of
// "everything" would let them empty the cache.
func Hash(name string) Tag {
	sum := sha256.Sum256(unsafe.Slice(unsafe.StringData(name), len(name)))
	return Tag(binary.BigEndian.Uint64(sum[:]))
}

// EverythingName is the tag that every entry has.
const EverythingName = "larder:all"

// Everything is the Tag of EverythingName.
var Everything = Hash(EverythingName)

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
	doubts   atomic.Pointer[[]doubt] // in order
	floor    atomic.Uint64           // marks up to here have been trimmed

	buckets []bucket

	bytes    atomic.Int64
	turnover chan struct{}

	mu         sync.RWMutex
	young, old generation
	limit      int64 // bytes per generation
	tails      []*Tail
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
	l.doubts.Store(new([]doubt))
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

// Replace appends a hard mark on the tags, and calls install with its position
// before anyone else can see that. It does neither if one of guarded has a hard
// mark after since; install is told of a soft one. install must not use the ledger's lock.
func (l *Ledger) Replace(tags, guarded []Tag, since Position, install func(Position, Verdict)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if verdict := l.search(guarded, since); verdict.Kind != Hard {
		next := l.append(Hard, 0, tags...)
		install(next, verdict)
		l.position.Store(uint64(next))
	}
}

// A Copy is a mark of another ledger's.
type Copy struct {
	Tag  Tag
	Kind Kind
	// Step is its distance from the position before the copies, and at least 1.
	Step uint64
	At   time.Duration
}

// Extend appends marks, which are in order, and moves the position on by steps.
// It returns the position from before.
func (l *Ledger) Extend(steps uint64, marks []Copy) Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.Position()
	for _, mark := range marks {
		l.add(mark.Tag, mark.Kind, before+Position(mark.Step), mark.At)
	}
	l.account()
	l.position.Store(uint64(before) + steps)
	return before
}

// A doubt says that marks may be missing just before a position.
type doubt struct {
	position Position
	since    time.Duration
}

const maxDoubts = 8

// Doubt records that marks made since a time may be missing.
func (l *Ledger) Doubt(since time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := l.Position() + 1
	doubts := append(slices.Clone(*l.doubts.Load()), doubt{next, since})
	if len(doubts) > maxDoubts {
		doubts[1].since = doubts[0].since // the earlier time gives the shorter window
		doubts = doubts[1:]
	}
	l.doubts.Store(&doubts)
	l.position.Store(uint64(next))
}

// Doubted reports whether marks after a position may be missing, and since when.
func (l *Ledger) Doubted(after Position) (since time.Duration, doubted bool) {
	for _, d := range *l.doubts.Load() {
		if after < d.position {
			return d.since, true
		}
	}
	return 0, false
}

// Floor returns the position up to which marks have been trimmed.
func (l *Ledger) Floor() Position { return Position(l.floor.Load()) }

func (l *Ledger) append(kind Kind, now time.Duration, tags ...Tag) Position {
	next := l.Position() + 1
	for _, tag := range tags {
		l.add(tag, kind, next, now)
	}
	l.account()
	return next
}

func (l *Ledger) add(tag Tag, kind Kind, position Position, at time.Duration) {
	if l.young.bytes+largestMarkBytes > l.limit {
		l.trim()
	}
	l.young.add(tag, kind, position, at)
	l.bucket(tag).add(tag, position)
	for _, tail := range l.tails {
		tail.add(tag, kind)
	}
}

func (l *Ledger) trim() {
	l.floor.Store(uint64(max(l.Floor(), l.old.newest)))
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
		if since < l.Floor() {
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
