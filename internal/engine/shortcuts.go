package engine

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"
	"unsafe"
)

// shortcuts lead from a key's hash straight to its entry, for the entries that
// are being hit. The way through otter takes one more cache miss and several
// calls. Otter still owns every entry: a shortcut goes when its entry does, and
// any may be lost.
type shortcuts []bucket

// A bucket fills one cache line.
type bucket struct {
	// hints holds a byte of each slot's hash. Writers race on it, so it only says where to look.
	hints atomic.Uint64
	slots [7]atomic.Pointer[Entry]
}

const (
	bucketBytes = int64(unsafe.Sizeof(bucket{}))
	maxBuckets  = 1 << 19
	// everySlot has the low bit of each slot's byte of the hints.
	everySlot = 0x01_01_01_01_01_01_01
)

func newShortcuts(maxBytes int64) shortcuts {
	return make(shortcuts, min(maxBuckets, 1<<(bits.Len64(uint64(maxBytes/bucketBytes))-1)))
}

func (s shortcuts) bytes() int64 { return int64(len(s)) * bucketBytes }

func (s shortcuts) bucket(hash uint64) *bucket { return &s[hash&uint64(len(s)-1)] }

func (s shortcuts) find(key Key, hash uint64) *Entry {
	b := s.bucket(hash)
	// The bytes that equal the hint become zero, and subtracting one sets their top bits.
	differences := b.hints.Load() ^ hash>>56*everySlot
	for matches := (differences - everySlot) &^ differences & (everySlot << 7); matches != 0; matches &= matches - 1 {
		if entry := b.slots[bits.TrailingZeros64(matches)/8].Load(); entry != nil && entry.has(key) {
			return entry
		}
	}
	return nil
}

func (s shortcuts) add(entry *Entry, hash uint64) {
	b := s.bucket(hash)
	i := 0
	for i < len(b.slots) && b.slots[i].Load() != nil {
		i++
	}
	if i == len(b.slots) {
		i = rand.IntN(len(b.slots))
	}
	b.slots[i].Store(entry)
	b.hints.Store(b.hints.Load()&^(0xff<<(8*i)) | hash>>56<<(8*i))
	// The entry may have left since it was found. It stops being resident before
	// its shortcut is removed, so either that removal or this one comes after the store.
	if !entry.resident.Load() {
		b.slots[i].CompareAndSwap(entry, nil)
	}
}

func (s shortcuts) remove(entry *Entry) {
	b := s.bucket(entry.key.hash())
	for i := range b.slots {
		if slot := &b.slots[i]; slot.Load() == entry {
			slot.CompareAndSwap(entry, nil)
		}
	}
}

// A touchLimit bounds the hits by shortcut that otter is told of. Above its rate
// they are a sample, as they would be after otter's own lossy buffer.
type touchLimit struct {
	_    [64]byte
	next atomic.Int64
	_    [56]byte
}

const (
	touchInterval = 20 * time.Microsecond
	touchBurst    = 1000 * touchInterval
)

// allow lets racing callers share a turn.
func (l *touchLimit) allow(now Instant) bool {
	next := Instant(l.next.Load())
	if next > now+touchBurst {
		return false
	}
	l.next.Store(int64(max(next, now) + touchInterval))
	return true
}
