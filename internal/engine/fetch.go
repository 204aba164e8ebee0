package engine

import (
	"context"
	"sync"
)

// This file is a read's first look at a shared store. It needs no load, goroutine
// or timer of its own, which is what makes a hit in the store cheap.

// A fetch is one inquiry and the readers that share it. Any reader may join it at any
// time, because each checks the entry against the marks that it has seen.
type fetch struct {
	inquiry
	batch *batch[*inquiry]

	decoded sync.Once
	entry   *Entry
}

// beginFetch returns nil if the store is not worth asking.
func (e *Engine) beginFetch(key Key, tags []string, recipe Recipe) *fetch {
	s := e.shared
	if !s.usable() {
		e.storeFailed(key, nil)
		return nil
	}
	if e.flights.has(key) {
		return nil // that load is asking
	}
	mine := &fetch{key: key, tags: tags, recipe: recipe, storeKey: key.inStore()}
	s.fetchesMu.Lock()
	defer s.fetchesMu.Unlock()
	if running := s.fetches[key]; running != nil {
		return running
	}
	s.fetches[key], mine.batch = mine, s.reads.add(&mine.inquiry)
	return mine
}

// endFetch returns the store's entry if that is valid, and better than held.
func (e *Engine) endFetch(ctx context.Context, f *fetch, codec *Codec, private bool, held *Entry) *Entry {
	if !waitFor(ctx, f.batch.done) {
		e.shared.forget(f)
		return nil
	}
	// On a reader's goroutine, so that a large value delays no other key.
	f.decoded.Do(func() {
		defer e.shared.forget(f)
		if f.batch.err != nil {
			e.storeFailed(f.key, f.batch.err)
			return
		}
		f.entry = e.copyIn(&f.inquiry, codec, private, held)
	})
	if f.entry == nil || !e.valid(f.entry) {
		return nil
	}
	return f.entry
}

func waitFor(ctx context.Context, done <-chan struct{}) bool {
	cancelled := ctx.Done()
	if cancelled == nil {
		<-done
		return true
	}
	select {
	case <-done:
		return true
	case <-cancelled:
		return false
	}
}

func (s *sharedTier) forget(f *fetch) {
	s.fetchesMu.Lock()
	defer s.fetchesMu.Unlock()
	if s.fetches[f.key] == f {
		delete(s.fetches, f.key)
	}
}

// Fetch returns a key's entry from a shared store, and offers it to memory, if it is
// better than held, which may be nil. The key's space gives the codec.
func (e *Engine) Fetch(ctx context.Context, view *View, key Key, tags []string, held *Entry) *Entry {
	if key.Space.codec == nil || view.cutOff {
		return nil
	}
	if f := e.beginFetch(key, tags, view.recipe); f != nil {
		return e.endFetch(ctx, f, key.Space.codec, false, held)
	}
	return nil
}

// MayServeCopy reports whether an entry that memory has not kept is valid, and whether the budget has room to send it.
func (e *Engine) MayServeCopy(entry *Entry) bool {
	return e.valid(entry) && e.memory.inFlight.Load()+entry.size <= e.memory.budget/2
}

// coldAfter misses in a row, reads go straight for the lock, which brings the entry too if there is one.
const coldAfter = 16

func (s *Space) cold() bool { return s.coldRun.Load() >= coldAfter }

func (s *Space) noteLook(found bool) {
	switch run := s.coldRun.Load(); {
	case found && run > 0:
		s.coldRun.Store(0)
	case !found && run < coldAfter:
		s.coldRun.Add(1)
	}
}

// fetchesAtOnce keeps a large batch from filling the queue ahead of other readers.
const fetchesAtOnce = 1024

// fetchAll answers the readings that memory or a shared store can.
func (r *reader) fetchAll(readings []Reading) {
	if r.shared == nil || r.terms().codec == nil || r.need == NeedReload || r.view.cutOff {
		return
	}
	// A batch is always fetched, since its loads may run only a few at a time.
	if len(readings) == 1 && readings[0].Key.Space.cold() {
		return
	}
	for len(readings) > 0 && r.ctx.Err() == nil && !r.Closed() {
		some := readings[:min(len(readings), fetchesAtOnce)]
		readings = readings[len(some):]
		now := r.Now()
		for i := range some {
			reading := &some[i]
			reading.found = r.LookupAt(reading.Key, now)
			if reading.done = r.serve(reading, reading.found, now); !reading.done {
				reading.fetch = r.beginFetch(reading.Key, reading.Tags, reading.Recipe)
			}
		}
		for i := range some {
			if reading := &some[i]; reading.fetch != nil {
				entry := r.endFetch(r.ctx, reading.fetch, r.source.Codec, r.source.Private, reading.found)
				reading.done = entry != nil && r.serve(reading, entry, r.Now())
				reading.FromStore, reading.fetch = reading.done, nil
			}
		}
	}
}
