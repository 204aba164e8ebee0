package engine

import (
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// This file remembers why entries have left memory, so that a miss can say more than that there was none.

// The reasons for which a read is not a hit. The HTTP cache has more.
const (
	ReasonCold        = "cold"
	ReasonInvalidated = "invalidated"
	ReasonEvicted     = "evicted"
	ReasonAged        = "aged"
	ReasonExpired     = "expired"
	ReasonUnconfirmed = "unconfirmed"
	ReasonError       = "error"
	ReasonBypass      = "bypass"
)

// maxReasons is well above the number of them in the code, which is where all come from.
const maxReasons = 96

// reasons numbers them as they first occur.
var reasons struct {
	mu    sync.Mutex
	ids   atomic.Pointer[map[string]uint8]
	names [maxReasons]atomic.Pointer[string]
}

func reasonID(reason string) uint8 {
	if ids := reasons.ids.Load(); ids != nil {
		if id, known := (*ids)[reason]; known {
			return id
		}
	}
	reasons.mu.Lock()
	defer reasons.mu.Unlock()
	ids := map[string]uint8{}
	if old := reasons.ids.Load(); old != nil {
		maps.Copy(ids, *old)
	}
	if _, known := ids[reason]; !known && len(ids) < maxReasons {
		reasons.names[len(ids)].Store(new(reason))
		ids[reason] = uint8(len(ids))
		reasons.ids.Store(&ids)
	}
	return ids[reason]
}

// fates is a fixed table in which a key's fate lasts until another takes its slot.
// A slot holds the top of the key's hash, the reason, and the time in ticks plus one.
type fates []atomic.Uint64

const (
	fateTick       = 100 * time.Millisecond
	fateTimeBits   = 32
	fateReasonBits = 8
	fateKeyShift   = fateTimeBits + fateReasonBits
)

func newFates(bytes int64) fates { return make(fates, min(bytes/8, 1<<20)) }

func (f fates) bytes() int64 { return int64(len(f)) * 8 }

// NoteFate records why a key has no entry. The reason is a constant.
func (e *Engine) NoteFate(key Key, reason string) {
	hash, ticks := key.hash(), uint32(e.Now()/fateTick)+1
	e.fates[hash%uint64(len(e.fates))].Store(hash>>fateKeyShift<<fateKeyShift | uint64(reasonID(reason))<<fateTimeBits | uint64(ticks))
}

// Fate returns why a key that has no entry last lost one, if that is still remembered.
func (e *Engine) Fate(key Key) (reason string, ago time.Duration, known bool) {
	hash := key.hash()
	slot := e.fates[hash%uint64(len(e.fates))].Load()
	if slot == 0 || slot>>fateKeyShift != hash>>fateKeyShift {
		return "", 0, false
	}
	ticks := uint32(e.Now()/fateTick) + 1 - uint32(slot)
	return *reasons.names[uint8(slot>>fateTimeBits)].Load(), time.Duration(ticks) * fateTick, true
}

// WhyMissed says why a read could not be answered with what it found under a key, which may be nil.
func (e *Engine) WhyMissed(view *View, key Key, found *Entry) string {
	if found != nil {
		return staleReason(view.Cause(found, found.ownCause()))
	}
	if reason, _, known := e.Fate(key); known {
		return reason
	}
	return ReasonCold
}

func staleReason(cause error) string {
	switch {
	case errors.Is(cause, ErrUnconfirmed):
		return ReasonUnconfirmed
	case errors.Is(cause, ErrExpired):
		return ReasonExpired
	case errors.Is(cause, ErrAged):
		return ReasonAged
	default:
		return ReasonError
	}
}

// dropInvalid removes an entry that a hard mark has hit.
func (e *Engine) dropInvalid(entry *Entry) {
	// First, so that a reader that finds no entry finds this.
	if e.NoteFate(entry.key, ReasonInvalidated); !e.memory.remove(entry) || entry.signpost() {
		return
	}
	if entry.key.Space.invalidated.Add(1); !entry.read.Load() {
		entry.key.Space.unread.Add(1)
	}
}
