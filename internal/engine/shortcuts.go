package engine

import (
	"math/bits"
	"sync/atomic"
)

// shortcuts lead from a key's hash straight to its entry, for the entries that
// are being hit. The way through otter takes one more cache miss and several
// calls, which is half of the cost of a hit. Otter still owns every entry: a
// shortcut goes when its entry does.
type shortcuts struct {
	// Either slot of a pair may hold a key.
	pairs [][2]atomic.Pointer[Entry]
}

const pairBytes = 16

func newShortcuts(maxBytes int64) shortcuts {
	return shortcuts{make([][2]atomic.Pointer[Entry], min(1<<21, 1<<(bits.Len64(uint64(maxBytes/pairBytes))-1)))}
}

func (s shortcuts) bytes() int64 { return int64(len(s.pairs)) * pairBytes }

// slots returns the two places for a hash, the preferred one first.
func (s shortcuts) slots(hash uint64) (first, second *atomic.Pointer[Entry]) {
	pair := &s.pairs[hash&uint64(len(s.pairs)-1)]
	return &pair[hash>>63], &pair[hash>>63^1]
}

func (s shortcuts) find(key Key, hash uint64) *Entry {
	first, second := s.slots(hash)
	if entry := first.Load(); entry != nil && entry.key == key {
		return entry
	}
	if entry := second.Load(); entry != nil && entry.key == key {
		return entry
	}
	return nil
}

func (s shortcuts) add(entry *Entry, hash uint64) {
	slot, second := s.slots(hash)
	if slot.Load() != nil && second.Load() == nil {
		slot = second
	}
	slot.Store(entry)
	// The entry may have left since it was found. It stops being resident before
	// its shortcut is removed, so either that removal or this one comes after the store.
	if entry.held.Load()&resident == 0 {
		slot.CompareAndSwap(entry, nil)
	}
}

func (s shortcuts) remove(entry *Entry) {
	first, second := s.slots(entry.key.hash())
	first.CompareAndSwap(entry, nil)
	second.CompareAndSwap(entry, nil)
}
