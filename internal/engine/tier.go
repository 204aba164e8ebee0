package engine

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/envelope"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/parallel"
)

// This file moves entries between memory and a store that has no ledger.

const (
	// recheckAfter is how long memory is trusted before the store is asked again.
	// With no shared ledger, that is how another process's write becomes known.
	recheckAfter = time.Second
	// storeConcurrency bounds the calls that one batch makes at once.
	storeConcurrency = 16
	// writeBytes covers the goroutines of a write.
	writeBytes = 8 << 10
	// writeFailed is no envelope's ID, which is odd. Such an entry cannot tell when it has been
	// deleted, so it is loaded again once the store answers.
	writeFailed = 2
)

// takeFromStore ends the loads that the store can answer, and gives the others
// whatever it holds as their previous entry.
func (e *Engine) takeFromStore(jobs []Job) {
	// A slow store may not use up a large batch's time. The start is random so that no key is always left out.
	until, start := e.Now()+max(e.store.timeout, e.loadTimeout/10), rand.IntN(len(jobs))
	var failed atomic.Bool
	parallel.Each(len(jobs), storeConcurrency, func(i int) {
		job := &jobs[(start+i)%len(jobs)]
		if e.Now() < until && !failed.Load() && !e.consultStore(job.Load) {
			failed.Store(true)
		}
		if entry := job.Previous; job.need.metBy(&View{}, entry, e.Now()) && entry != job.stale {
			job.adopt(entry)
		}
	})
}

// consultStore brings a load's previous entry, and memory, into line with the store.
func (e *Engine) consultStore(load *Load) (answered bool) {
	// Read before the store is: a write that lands meanwhile must not look like a deletion.
	held, heldAs := load.Previous, uint32(0)
	if held != nil {
		heldAs = held.storedAs.Load()
	}
	data, found, err := e.store.get(load.key)
	answered = err == nil
	var stored *envelope.Envelope
	if found {
		if stored, err = e.format.Decode(load.key.inStore(), data); err != nil {
			e.damaged(load.key, err)
			stored = nil
		}
	}

	landed := heldAs != 0 && heldAs != writeFailed
	unchanged := err != nil || (stored == nil && heldAs == 0) || (stored != nil && stored.ID == heldAs)
	// Until the held entry's own write has landed, the store's is simply the older one.
	if held != nil && (unchanged || (!landed && stored != nil && held.Age(e.Now()) <= time.Since(stored.Born))) {
		held.scheduleAttention(e.Now() + recheckAfter)
		return answered
	}
	load.Previous, load.rewrites = nil, heldAs == writeFailed
	if stored != nil {
		var overwritten *Entry
		if landed {
			overwritten = held
		}
		load.Previous = e.placeByClock(load, stored, overwritten)
	}
	if held != nil {
		e.Drop(held)
	}
	if load.Previous != nil {
		e.memory.put(load.Previous)
	}
	return answered
}

// placeByClock returns the entry in an envelope, unless it is damaged, invalid or spent.
// overwritten is the entry that it is known to have replaced in the store, if any.
func (e *Engine) placeByClock(load *Load, stored *envelope.Envelope, overwritten *Entry) *Entry {
	entry := e.unpack(load.key, load.tags, load.codec, stored)
	if entry == nil {
		return nil
	}
	entry.private = load.private
	entry.remember(load.recipe)
	entry.scheduleAttention(entry.arrived + recheckAfter)

	// The copy is as old as the load that made it, not as this one.
	stamp := ledger.Position(stored.Stamp)
	if stored.Epoch != e.store.epoch {
		stamp = e.store.timeline.positionAt(stored.Born.Add(-stored.LoadTime))
		// It was written after an entry that is still valid, so after every mark on the
		// key, however close the clocks make the two look. marks[1] is the key's.
		if position := e.Position(); overwritten != nil && e.validate(overwritten) &&
			e.ledger.Check(slices.Concat(entry.marks[:1], entry.marks[2:]), stamp).Kind == ledger.None {
			stamp = position
		}
	}
	entry.checked.Store(uint64(min(stamp, e.Position())))
	if !e.validate(entry) || entry.spent(e.Now()) {
		return nil
	}
	return entry
}

// updateStore writes what a finished load has stored, or removes what it has ruled out.
func (e *Engine) updateStore(job *Job) {
	// Failures have been counted and logged, and no caller is left to tell.
	if job.ruledOut.Load() {
		_ = e.removeFromStore(job.key)
	}
	if !job.stored {
		return
	}
	size := job.entry.size + writeBytes
	if !e.reserveWrite(job.key, size, job.replaces) {
		return
	}
	defer e.releaseWrite(size)
	_ = e.writeToStore(job.Load, job.entry)
	if job.rewrites {
		// The store may never take this value, and must not cost it a load every second.
		job.entry.storedAs.CompareAndSwap(writeFailed, 0)
	}
}

// superseded reports whether memory holds a value of this process's other than entry,
// which may be nil. That one is newer, and its own write is made or on its way.
func (e *Engine) superseded(key Key, entry *Entry) bool {
	current := e.memory.peek(key)
	return current != nil && current != entry && !current.copied && e.validate(current)
}

// removeFromStore removes a key's old value, and not one that has replaced it.
func (e *Engine) removeFromStore(key Key) error {
	defer e.store.takeTurn(key)()
	if e.superseded(key, nil) {
		return nil
	}
	return e.store.remove(key)
}

// writeToStore writes a load's entry.
func (e *Engine) writeToStore(load *Load, entry *Entry) error {
	// Checked in turn: a write or deletion that these checks miss has a later turn.
	defer e.store.takeTurn(entry.key)()
	switch {
	case e.superseded(entry.key, entry):
		return nil
	// The store could share no basis, so each envelope would hold the whole of it.
	case !e.validate(entry) || entry.bases != nil:
		return e.store.remove(entry.key)
	}

	// checked is read before pack reads staleAt: validate lowers that before it raises this.
	data, id, err := e.pack(entry, entry.key.inStore(), load.codec, len(load.tags), e.store.epoch, entry.checked.Load())
	if err != nil {
		_ = e.store.remove(entry.key) // or other processes would go on reading the value before this one
		return err
	}
	if err := e.store.set(entry.key, data, entry.usefulFor(e.Now())); err != nil {
		entry.storedAs.Store(writeFailed)
		return err
	}
	entry.storedAs.Store(id)
	return nil
}
