package engine

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/envelope"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/parallel"
)

// This file moves entries between memory and the store.

const (
	// recheckAfter is how long memory is trusted before the store is asked again.
	// With no shared ledger, that is how another process's write becomes known.
	recheckAfter = time.Second
	// storeConcurrency bounds the calls that one batch makes at once.
	storeConcurrency = 16
	// writeBytes covers the goroutines of a write, and backlogShare divides the
	// budget to give the most that the writes of finished loads may hold.
	writeBytes   = 8 << 10
	backlogShare = 4
	// writeFailed is no envelope's ID, which is odd. Such an entry cannot tell when it has been
	// deleted, so it is loaded again once the store answers.
	writeFailed = 2
)

// A Codec puts a source's values into envelopes and takes them out.
type Codec struct {
	Pack   func(value any, into *envelope.Envelope) error
	Unpack func(from *envelope.Envelope) (Content, error)
}

// takeFromStore ends the loads that the store can answer, and gives the others
// whatever it holds as their previous entry.
func (e *Engine) takeFromStore(source *Source, jobs []Job) {
	// A slow store may not use up a large batch's time. The start is random so that no key is always left out.
	until, start := e.Now()+max(e.store.timeout, e.loadTimeout/10), rand.IntN(len(jobs))
	var failed atomic.Bool
	parallel.Each(len(jobs), storeConcurrency, func(i int) {
		job := &jobs[(start+i)%len(jobs)]
		if e.Now() < until && !failed.Load() && !e.consultStore(source, job.Load) {
			failed.Store(true)
		}
		if entry := job.Previous; job.need.metBy(entry, e.Now()) && entry != job.stale {
			job.adopt(entry)
		}
	})
}

// consultStore brings a load's previous entry, and memory, into line with the store.
func (e *Engine) consultStore(source *Source, load *Load) (answered bool) {
	// Read before the store is: a write that lands meanwhile must not look like a deletion.
	held, heldAs := load.Previous, uint32(0)
	if held != nil {
		heldAs = held.storedAs.Load()
	}
	data, found, err := e.store.get(load.key)
	answered = err == nil
	var stored *envelope.Envelope
	if found {
		if stored, err = e.store.format.Decode(load.key.inStore(), data); err != nil {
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
		load.Previous = e.unpack(source, load, stored, overwritten)
	}
	if held != nil {
		e.Drop(held)
	}
	if load.Previous != nil {
		e.memory.put(load.Previous)
	}
	return answered
}

// unpack returns the entry in an envelope, unless it is damaged, invalid or spent.
// overwritten is the entry that it is known to have replaced in the store, if any.
func (e *Engine) unpack(source *Source, load *Load, stored *envelope.Envelope, overwritten *Entry) *Entry {
	var content Content
	err := protect(func() (err error) {
		content, err = source.Codec.Unpack(stored)
		return err
	})
	if err != nil {
		e.damaged(load.key, err)
		return nil
	}
	content.Age = max(0, time.Since(stored.Born))
	content.Lifetime = Lifetime{stored.MaxAge, stored.StaleWhileRevalidate, stored.StaleIfError, stored.Keep, stored.RefreshAhead}
	entry := load.newEntry(load.key, content, slices.Concat(load.tags, stored.Tags))
	entry.storedAs.Store(stored.ID)
	entry.expired.Store(stored.Expired)
	// Not the load's number: the entry that the load goes on to make must be told from this one.
	entry.sequence, entry.copied = e.sequence.Add(1), true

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

func (e *Engine) damaged(key Key, err error) {
	key.Space.storeErrors.Add(1)
	e.complain(key.Space, complainDamaged, slog.String("key", key.inStore()), slog.Any("error", err))
}

// updateStore writes what a finished load has stored, or removes what it has ruled out.
func (e *Engine) updateStore(source *Source, job *Job) {
	// Failures have been counted and logged, and no caller is left to tell.
	if job.ruledOut {
		_ = e.removeFromStore(job.key)
	}
	if !job.stored {
		return
	}
	// Nobody waits for these writes, so a store that is slow but in time would let them
	// pile up. One that replaces a value is never dropped: other processes need it.
	size := job.entry.size + writeBytes
	defer e.store.backlog.Add(-size)
	if before := e.store.backlog.Add(size) - size; before > e.memory.budget/backlogShare && !job.replaces {
		job.key.Space.storeErrors.Add(1)
		return
	}
	e.memory.inFlight.Add(size)
	defer e.Release(size)
	_ = e.writeToStore(source, job.entry, len(job.Load.tags))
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

// writeToStore writes an entry whose first tags are implied by its key.
func (e *Engine) writeToStore(source *Source, entry *Entry, implied int) error {
	// Checked in turn: a write or deletion that these checks miss has a later turn.
	defer e.store.takeTurn(entry.key)()
	switch {
	case e.superseded(entry.key, entry):
		return nil
	// The store could share no basis, so each envelope would hold the whole of it.
	case !e.validate(entry) || entry.bases != nil:
		return e.store.remove(entry.key)
	}

	// In this order: validate lowers staleAt before it raises checked.
	stamp, fresh := entry.checked.Load(), max(0, entry.TTL(entry.born))
	packed := envelope.Envelope{
		ID: rand.Uint32() | 1, Epoch: e.store.epoch, Stamp: stamp, Expired: entry.expired.Load(),
		Born: time.Now().Add(-entry.Age(e.Now())), LoadTime: entry.LoadTime, Tags: entry.Tags[implied:],
		MaxAge: fresh, StaleWhileRevalidate: entry.StaleWhileRevalidate, StaleIfError: entry.StaleIfError,
		Keep: entry.Keep, RefreshAhead: entry.RefreshAhead,
	}
	var data []byte
	err := protect(func() error { return source.Codec.Pack(entry.Value, &packed) })
	if err == nil {
		data, err = e.store.format.Encode(entry.key.inStore(), &packed)
	}
	if err != nil {
		entry.key.Space.storeErrors.Add(1)
		e.complain(entry.key.Space, complainEncode, slog.Any("error", err))
		_ = e.store.remove(entry.key) // or other processes would go on reading the value before this one
		return fmt.Errorf("larder: the value is in memory, but cannot be put in the store: %w", err)
	}

	ttl := later(entry.TTL(e.Now()), max(entry.StaleWhileRevalidate, entry.StaleIfError, entry.Keep))
	if err := e.store.set(entry.key, data, max(ttl, time.Millisecond)); err != nil {
		entry.storedAs.Store(writeFailed)
		return err
	}
	entry.storedAs.Store(packed.ID)
	return nil
}

// protect turns a panic in the application's code into an error.
func protect(f func() error) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v", panicked)
		}
	}()
	return f()
}
