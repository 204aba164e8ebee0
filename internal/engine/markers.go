package engine

import (
	"sync/atomic"
	"time"
)

// Markers is a fixed-size set of keys that forgets: after a while, or when
// another key takes the slot. It suits hints such as "do not wait for this key's
// load", where millions of distinct keys must not push entries out of memory.
type Markers struct {
	// A slot holds the top of a key's hash above the millisecond at which it lapses.
	slots []atomic.Uint64
}

const (
	markerLifetime = 2 * time.Minute
	timeBits       = 1<<40 - 1
)

// The classes that callers of Markers may not choose for themselves.
const (
	// ReloadClass limits manual refreshes.
	ReloadClass uint8 = 254 + iota
	complaintClass
)

func newMarkers(bytes int64) *Markers {
	return &Markers{slots: make([]atomic.Uint64, min(bytes/8, 1<<20))}
}

func (m *Markers) bytes() int64 { return int64(len(m.slots)) * 8 }

func (m *Markers) slot(key Key, class uint8) (slot *atomic.Uint64, fingerprint uint64) {
	hash := key.hash() + uint64(class)
	return &m.slots[hash%uint64(len(m.slots))], hash &^ timeBits
}

// Set marks a key for one class of callers.
func (m *Markers) Set(key Key, class uint8, now Instant) {
	slot, fingerprint := m.slot(key, class)
	slot.Store(fingerprint | uint64((now + markerLifetime).Milliseconds()))
}

// Has reports whether the key is marked for that class.
func (m *Markers) Has(key Key, class uint8, now Instant) bool {
	slot, fingerprint := m.slot(key, class)
	return holds(slot.Load(), fingerprint, now)
}

func holds(slot, fingerprint uint64, now Instant) bool {
	return slot&^timeBits == fingerprint && slot&timeBits > uint64(now.Milliseconds())
}

// Claim marks a key for a while, and reports false if it is marked already.
func (m *Markers) Claim(key Key, class uint8, now Instant, while time.Duration) bool {
	slot, fingerprint := m.slot(key, class)
	for {
		held := slot.Load()
		if holds(held, fingerprint, now) {
			return false
		}
		if slot.CompareAndSwap(held, fingerprint|min(uint64(later(now, while).Milliseconds()), timeBits)) {
			return true
		}
	}
}

// Clear removes the key's marker for that class.
func (m *Markers) Clear(key Key, class uint8) {
	slot, fingerprint := m.slot(key, class)
	if held := slot.Load(); held&^timeBits == fingerprint {
		slot.CompareAndSwap(held, 0)
	}
}
