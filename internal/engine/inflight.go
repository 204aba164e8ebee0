package engine

import "sync"

// This file counts the memory that is in use but is not an entry's.

// Shared is memory that entries refer to and that can outlive them, as a body
// does while a slow client reads it. Several entries may have one in turn. It
// counts as in flight while it is pinned and none of them is in memory.
type Shared struct {
	mu            sync.Mutex
	entries, pins int32
	bytes         int64
}

func (s *Shared) charge() int64 {
	if s.pins > 0 && s.entries == 0 {
		return s.bytes
	}
	return 0
}

// adjust runs under otter's locks too, so it leaves fit to its callers. bytes only ever grows.
func (m *memory) adjust(s *Shared, entries, pins int32, bytes int64) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.charge()
	s.entries, s.pins, s.bytes = s.entries+entries, s.pins+pins, max(s.bytes, bytes)
	if change := s.charge() - before; change != 0 {
		m.inFlight.Add(change)
	}
}

// Pin keeps shared memory, which now has the given size, in the budget until Unpin.
func (e *Engine) Pin(s *Shared, bytes int64) {
	e.memory.adjust(s, 0, 1, bytes)
	e.memory.fit()
}

// Unpin undoes one Pin.
func (e *Engine) Unpin(s *Shared) {
	e.memory.adjust(s, 0, -1, 0)
	e.memory.fit()
}

// Reserve takes n bytes of the budget for a body in flight. It refuses once
// such bodies would hold more than half of it.
func (e *Engine) Reserve(n int64) bool {
	m := e.memory
	if m.inFlight.Add(n) > m.budget/2 {
		m.inFlight.Add(-n)
		return false
	}
	m.fit()
	return true
}

// Release gives reserved bytes back.
func (e *Engine) Release(n int64) {
	e.memory.inFlight.Add(-n)
	e.memory.fit()
}
