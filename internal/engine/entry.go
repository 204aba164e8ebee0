package engine

import (
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/ledger"
)

// Status says what an answer is.
type Status uint8

// The statuses. The zero Status belongs to a read that got no answer.
const (
	Hit Status = iota + 1
	Miss
	Stale
	Fallback
	Bypass
	statusCount
)

// Why an entry is stale when no load has failed.
var (
	ErrAged    = errors.New("older than its max age")
	ErrExpired = errors.New("expired by a soft invalidation")
	ErrSlow    = errors.New("the load is slower than the soft timeout")
)

// Lifetime says how long an entry is fresh. The other windows all start when it stops being so.
type Lifetime struct {
	MaxAge               time.Duration
	StaleWhileRevalidate time.Duration
	StaleIfError         time.Duration
	// Keep holds a stale entry for a conditional load, without serving it.
	Keep time.Duration
	// RefreshAhead is how long before it goes stale a read has it refreshed.
	RefreshAhead time.Duration
}

// Content is what a load produces.
type Content struct {
	Value any
	Size  int64
	// Age is how old the value already was when it arrived.
	Age time.Duration
	// LoadTime is how long the origin took.
	LoadTime time.Duration
	// Tags are added to those in the load's trace.
	Tags []string
	// Shared is the part of Size, if any, that may be pinned.
	Shared *Shared
	// Into, if it is set, is the unused Entry to fill. One that lies beside its value spares a hit a cache miss.
	Into *Entry
	// Signpost is set if the value only says under which other key to look.
	Signpost bool
	// Expired has Put store the value as if a soft mark had just reached it.
	Expired bool
	Lifetime
}

// Entry is a stored value and its metadata. Only its atomics ever change.
type Entry struct {
	// A hit reads these fields, so they are together.
	born     Instant
	checked  atomic.Uint64 // the ledger position up to which its tags are known to be clean
	staleAt  atomic.Int64
	attendAt atomic.Int64 // from then on a read must do more than serve it
	// doubtedSince is when a mark on it may first have been missed, or never.
	doubtedSince atomic.Int64
	key          Key
	shortID      [40]byte // a copy of key.ID, if that fits

	// A hit reads these too once the ledger has moved.
	marks    []ledger.Tag
	fewMarks [6]ledger.Tag // holds marks if they fit
	// bases hold the tags that it shares with a batch, its own or one that it read.
	bases []*basis

	Value    any
	LoadTime time.Duration
	// Tags are all of the entry's own tags but "everything".
	Tags []string
	Lifetime

	// sequence orders loads by their beginning, and identifies the entry across copies.
	sequence  uint64
	arrived   Instant // in this node's memory
	size      int64
	shared    *Shared
	recipe    Recipe // nil unless it can be reloaded with nobody asking
	refresh   atomic.Pointer[refreshState]
	recheckAt atomic.Int64
	// staleReads counts the reads that have wanted it refreshed.
	staleReads atomic.Int64
	storedAs   atomic.Uint32 // the ID of its envelope, once the store has that
	expired    atomic.Bool   // a soft mark has reached it
	resident   atomic.Bool   // otter holds it
	read       atomic.Bool   // a reader has found it valid
	private    bool
	copied     bool // from the store

	// These two are for a basis.
	invalid atomic.Bool
	holders atomic.Int32
}

// Key returns the key that the entry was stored under.
func (e *Entry) Key() Key { return e.key }

// has is a comparison of keys that follows no pointer for a short one, which would be another cache miss.
func (e *Entry) has(key Key) bool {
	if len(key.ID) > len(e.shortID) {
		return e.key == key
	}
	return e.key.Space == key.Space && len(e.key.ID) == len(key.ID) && string(e.shortID[:len(key.ID)]) == key.ID
}

// ownTag returns the tag of the entry's key, which follows "everything".
func (e *Entry) ownTag() ledger.Tag { return e.marks[1] }

// signpost reports whether the entry only leads to others. It has no tags of its own.
func (e *Entry) signpost() bool { return len(e.marks) == 1 }

// Doubted reports whether the entry is from before a loss of the ledger's, so that it may have been invalidated.
func (e *Entry) Doubted() bool { return e.doubtedSince.Load() != int64(never) }

// doubt keeps the first time, so that a second loss does not lengthen a window.
func (e *Entry) doubt(since Instant) { e.doubtedSince.CompareAndSwap(int64(never), int64(since)) }

// Age returns the time since the origin produced or confirmed the value.
func (e *Entry) Age(now Instant) time.Duration { return max(0, now-e.born) }

// TTL returns the time for which the entry stays fresh, negative once it is stale.
func (e *Entry) TTL(now Instant) time.Duration { return Instant(e.staleAt.Load()) - now }

// Fresh reports whether the entry can be served as a hit.
func (e *Entry) Fresh(now Instant) bool { return e.TTL(now) > 0 }

// ServableWhileRevalidating reports whether it can be served while a load runs.
func (e *Entry) ServableWhileRevalidating(now Instant) bool {
	return -e.TTL(now) < e.StaleWhileRevalidate
}

// ServableOnError reports whether it can stand in for a failed load.
func (e *Entry) ServableOnError(now Instant) bool {
	return -e.TTL(now) < max(e.StaleIfError, e.StaleWhileRevalidate)
}

// UntilDue returns the time left before a load must begin if the entry is never to be stale.
func (e *Entry) UntilDue(now Instant) time.Duration {
	return e.TTL(now) - min(e.MaxAge/2, e.MaxAge/10+2*e.LoadTime)
}

const never = Instant(math.MaxInt64)

// scheduleAttention sets when the store is next asked about the entry.
func (e *Entry) scheduleAttention(recheckAt Instant) {
	e.recheckAt.Store(int64(recheckAt))
	e.attendAt.Store(int64(min(recheckAt, later(e.born, e.MaxAge)-e.RefreshAhead)))
}

func (e *Entry) recheckDue(now Instant) bool { return now >= Instant(e.recheckAt.Load()) }

func (e *Entry) spent(now Instant) bool {
	return !e.ServableOnError(now) && -e.TTL(now) >= e.Keep
}

// staleCause says why a stale entry is being served without a load.
func (e *Entry) staleCause() error {
	if err := e.refreshError(); err != nil {
		return err
	}
	return e.ownCause()
}

// ownCause leaves out the failure of a refresh.
func (e *Entry) ownCause() error {
	if e.expired.Load() {
		return ErrExpired
	}
	return ErrAged
}

// expire makes the entry stale from the given time, unless it already was.
func (e *Entry) expire(at Instant) {
	e.expired.Store(true)
	for {
		current := e.staleAt.Load()
		if current <= int64(at) || e.staleAt.CompareAndSwap(current, int64(at)) {
			return
		}
	}
}

// later adds without overflow, so that the longest Duration means "for ever".
func later(t Instant, d time.Duration) Instant {
	return t + min(d, math.MaxInt64/2)
}

// entryBytes covers an Entry, otter's node and table slot, and its frequency sketch.
const entryBytes = 520

func (e *Entry) weigh(valueBytes int64) {
	e.size = entryBytes + valueBytes + int64(len(e.key.ID)+8*(cap(e.marks)-len(e.fewMarks))+8*cap(e.bases)+16*cap(e.Tags))
	for _, tag := range e.Tags {
		e.size += int64(len(tag) + 8)
	}
}

// resized returns a copy of the entry whose value has the given size.
func (e *Entry) resized(valueBytes int64) *Entry {
	c := &Entry{
		key: e.key, shortID: e.shortID, born: e.born, arrived: e.arrived, copied: e.copied, Value: e.Value, Tags: e.Tags, bases: e.bases,
		Lifetime: e.Lifetime, sequence: e.sequence, LoadTime: e.LoadTime, private: e.private, shared: e.shared,
	}
	c.marks = append(c.fewMarks[:0], e.marks...)
	// In this order: validate lowers staleAt before it raises checked.
	c.checked.Store(e.checked.Load())
	c.staleAt.Store(e.staleAt.Load())
	c.expired.Store(e.expired.Load())
	c.read.Store(e.read.Load())
	c.doubtedSince.Store(e.doubtedSince.Load())
	c.storedAs.Store(e.storedAs.Load())
	c.scheduleAttention(Instant(e.recheckAt.Load()))
	c.weigh(valueBytes)
	if c.recipe = e.recipe; c.recipe != nil {
		c.size += c.recipe.Size()
	}
	return c
}
