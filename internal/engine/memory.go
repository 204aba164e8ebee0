package engine

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/maypok86/otter/v2"

	"github.com/larder-cache/larder/internal/ledger"
)

// memory keeps entries, marks, tables and bodies in flight within one budget.
// Entries get whatever the others leave.
type memory struct {
	// entries is keyed by hash, so that a lookup needs no allocated key; get
	// compares the whole key. Otter's expiry is off: it would cost each hit a
	// second clock read, and the sweeper removes spent entries instead.
	entries   *otter.Cache[uint64, *Entry]
	shortcuts shortcuts
	// crowded is set for good once entries have filled half of the room. Until
	// then otter ignores reads, since it has nothing to evict.
	crowded atomic.Bool
	touches touchLimit
	ledger  *ledger.Ledger

	budget   int64
	tables   int64
	inFlight atomic.Int64
	closed   atomic.Bool
	weight   atomic.Int64
	// unevicted is the weight of the large writes that otter may not have made room for.
	unevicted atomic.Int64

	// These two limit the number of entries.
	minWeight, ceiling int64

	// Resizing otter takes its lock and restarts its tuning, so room is taken
	// from it in steps. One step is always left free for what is in between.
	step     int64
	resizeMu sync.Mutex
	taken    atomic.Int64 // in steps
}

// ledgerShare divides the budget to give the most that marks may take.
const ledgerShare = 16

func newMemory(budget, tables int64, maxEntries int, marks *ledger.Ledger, evicted func(Key)) *memory {
	m := &memory{ledger: marks, budget: budget, tables: tables, step: budget / 64, ceiling: math.MaxInt64}
	m.shortcuts = newShortcuts(budget / 128)
	m.tables += m.shortcuts.bytes()
	if n := int64(maxEntries); n > 0 && n < budget/entryBytes {
		// Otter has one limit, so the count is kept by making no entry weigh less than its share.
		// The shares leave room for a full ledger, or its growth would lower the count.
		m.minWeight = min(int64(m.capacity(budget/ledgerShare/m.step+1))/n, math.MaxUint32)
		m.ceiling = m.minWeight * n
	}
	m.entries = otter.Must(&otter.Options[uint64, *Entry]{
		MaximumWeight: m.capacity(0),
		Weigher:       func(_ uint64, e *Entry) uint32 { return uint32(m.weightOf(e)) },
		OnAtomicDeletion: func(event otter.DeletionEvent[uint64, *Entry]) {
			if m.departed(event.Value); event.WasEvicted() {
				evicted(event.Value.key)
			}
		},
	})
	return m
}

func (m *memory) capacity(stepsTaken int64) uint64 {
	return uint64(min(m.ceiling, max(m.step, m.budget-m.tables-(stepsTaken+1)*m.step)))
}

func (m *memory) weightOf(entry *Entry) int64 { return max(entry.size, m.minWeight) }

func (m *memory) admits(entry *Entry) bool { return entry.size <= min(m.budget/2, math.MaxUint32) }

func (m *memory) get(key Key, now Instant) *Entry {
	hash := key.hash()
	entry := m.shortcuts.find(key, hash)
	switch {
	case entry == nil:
		var ok bool
		if entry, ok = m.entries.GetIfPresent(hash); !ok || entry.key != key {
			return nil
		}
		// An entry's first reader always comes this way, so later hits need not look at the flag.
		if !entry.read.Load() && m.ledger.Check(entry.marks, ledger.Position(entry.checked.Load())).Kind != ledger.Hard {
			entry.read.Store(true)
		}
		m.shortcuts.add(entry, hash)
	case m.crowded.Load() && m.touches.allow(now):
		m.entries.GetIfPresent(hash)
	}
	return entry
}

// peek is get without counting as a use of the entry.
func (m *memory) peek(key Key) *Entry {
	if found, ok := m.entries.GetEntryQuietly(key.hash()); ok && found.Value.key == key {
		return found.Value
	}
	return nil
}

// put stores an entry, unless it is too large or a load that began later has stored one.
// A copy from the store is of unknown order, so it displaces nothing and gives way to any load.
func (m *memory) put(entry *Entry) (stored bool) { return m.putOver(entry, nil) }

// putOver is put, but lets a copy displace an entry that it is known to be better than.
func (m *memory) putOver(entry, worse *Entry) (stored bool) {
	if !m.admits(entry) {
		return false
	}
	m.entries.Compute(entry.key.hash(), func(old *Entry, found bool) (*Entry, otter.ComputeOp) {
		if found && (worse == nil || old.sequence != worse.sequence) && (entry.copied || (old.sequence > entry.sequence && !old.copied)) {
			return nil, otter.CancelOp
		}
		stored = true
		return m.arrived(entry), otter.WriteOp
	})
	// Read after the write, so that either close finds the entry or this finds the flag.
	if m.closed.Load() {
		m.remove(entry)
	}
	m.evictFor(entry.size)
	if entry.bases != nil {
		m.fit()
	}
	return stored
}

func (m *memory) close() {
	m.closed.Store(true)
	m.entries.InvalidateAll()
}

func (m *memory) remove(entry *Entry) (removed bool) {
	m.entries.ComputeIfPresent(entry.key.hash(), func(old *Entry) (*Entry, otter.ComputeOp) {
		if removed = old.sequence == entry.sequence; !removed {
			return nil, otter.CancelOp
		}
		return nil, otter.InvalidateOp
	})
	return removed
}

// evictFor evicts once large writes have added up. Otter otherwise lets hundreds
// of writes queue up, which for large bodies is a multiple of the budget.
func (m *memory) evictFor(size int64) {
	if weight := max(size, m.minWeight); weight > m.step/64 && m.unevicted.Add(weight) > m.step/2 {
		m.unevicted.Store(0)
		m.entries.CleanUp()
		m.fit()
	}
}

// fit gives otter what the marks and the bodies in flight leave.
func (m *memory) fit() {
	needed := func() int64 { return (m.inFlight.Load() + m.ledger.Bytes()) / m.step }
	if n, taken := needed(), m.taken.Load(); n == taken || (n == taken-1 && n > 0) {
		return
	}
	m.resizeMu.Lock()
	defer m.resizeMu.Unlock()
	n := needed()
	m.taken.Store(n)
	m.entries.SetMaximum(m.capacity(n))
}

func (m *memory) arrived(entry *Entry) *Entry {
	entry.key.Space.entries.Add(1)
	entry.key.Space.bytes.Add(entry.size)
	if uint64(m.weight.Add(m.weightOf(entry))) >= m.capacity(m.taken.Load())/2 && !m.crowded.Load() {
		m.crowded.Store(true)
	}
	entry.resident.Store(true)
	m.adjust(entry.shared, 1, 0, 0)
	m.holdBases(entry, 1)
	return entry
}

func (m *memory) departed(entry *Entry) {
	entry.key.Space.entries.Add(-1)
	entry.key.Space.bytes.Add(-entry.size)
	m.weight.Add(-m.weightOf(entry))
	entry.resident.Store(false)
	m.adjust(entry.shared, -1, 0, 0)
	m.holdBases(entry, -1)
	m.shortcuts.remove(entry)
}

// Reweigh updates the size of the value now stored under a key.
func (e *Engine) Reweigh(key Key, sizeOf func(value any) int64) {
	m := e.memory
	entry, ok := m.entries.ComputeIfPresent(key.hash(), func(old *Entry) (*Entry, otter.ComputeOp) {
		if old.key != key {
			return nil, otter.CancelOp
		}
		grown := old.resized(sizeOf(old.Value))
		if grown.size > math.MaxUint32 {
			return nil, otter.InvalidateOp
		}
		return m.arrived(grown), otter.WriteOp
	})
	if ok {
		m.evictFor(entry.size)
	}
}
