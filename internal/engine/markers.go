package engine

import (
	"sync/atomic"
	"time"
)

// Markers is a fixed-size set of keys that forgets: after a while, or when
// another key takes the slot. It suits hints such as "do not wait for this key's
// load", where millions of distinct keys must not push entries out of memory.
type Markers struct {
	// A slot holds the high half of a key's hash above the second at which it lapses.
	slots []atomic.Uint64
}

const (
	markerLifetime = 2 * time.Minute
	lowHalf        = 1<<32 - 1
)

func newMarkers(bytes int64) *Markers {
	return &Markers{slots: make([]atomic.Uint64, min(bytes/8, 1<<20))}
}

func (m *Markers) bytes() int64 { return int64(len(m.slots)) * 8 }

func (m *Markers) slot(key Key, class uint8) (slot *atomic.Uint64, fingerprint uint64) {
	hash := key.hash() + uint64(class)
	return &m.slots[hash%uint64(len(m.slots))], hash &^ lowHalf
}

// Set marks a key for one class of callers.
func (m *Markers) Set(key Key, class uint8, now Instant) {
	slot, fingerprint := m.slot(key, class)
	slot.Store(fingerprint | uint64((now+markerLifetime)/time.Second))
}

// Has reports whether the key is marked for that class.
func (m *Markers) Has(key Key, class uint8, now Instant) bool {
	slot, fingerprint := m.slot(key, class)
	held := slot.Load()
	return held&^lowHalf == fingerprint && held&lowHalf > uint64(now/time.Second)
}

// Clear removes the key's marker for that class.
func (m *Markers) Clear(key Key, class uint8) {
	slot, fingerprint := m.slot(key, class)
	if held := slot.Load(); held&^lowHalf == fingerprint {
		slot.CompareAndSwap(held, 0)
	}
}
