package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/larder-cache/larder/store"
)

// This file gives a shared store what loads and writes have produced.

// An outgoing is all that one load has for the store. Any part may be missing.
type outgoing struct {
	lock  heldLock
	codec *Codec
	// entry's first tags, as many as implied, are those of its key.
	entry, signpost *Entry
	implied         int
	// remove is a key whose value must go.
	remove Key
	note   note

	// bytes is what it holds of the memory budget, and err says why its entry was not written.
	bytes int64
	err   error
}

var errSkipped = errors.New("it is not answering, and is being left alone for a moment")

// release gives the load's lock back, if it has one, with whatever else out holds. l.mu is held.
func (l *Load) release(out outgoing) *batch[*outgoing] {
	out.lock, out.codec, l.lock = l.lock, l.codec, heldLock{}
	if l.ruledOut.Swap(false) && out.entry == nil {
		out.remove = l.key
	}
	if out.lock.owner == "" && out.entry == nil && out.remove.Space == nil {
		return nil
	}
	return l.engine.send(&out)
}

// publish is the store's part of a load's end. l.mu is held.
func (l *Load) publish(entry *Entry) {
	var out outgoing
	switch e := l.engine; {
	case entry == nil || l.fromStore:
	case !l.stored && !l.Exclusive() && entry.MaxAge > 0 && !e.validate(entry):
		// A mark has overtaken it. The next load may do better, so the others go on taking turns.
	case !l.stored || entry.bases != nil || !e.admitWrite(&out, entry, l.replaces):
		// The store could share no basis, so each envelope would hold the whole of it.
		out.note.Kind = noteAlone
	default:
		out.entry, out.signpost, out.implied = entry, l.signpost, len(l.tags)
		if now := e.Now(); !entry.Fresh(now) && !entry.ServableWhileRevalidating(now) {
			out.note.Kind = noteAlone
		}
	}
	l.written = l.release(out)
}

// admitWrite counts an entry as in flight. Nobody waits for most writes, so a store
// that is slow but in time would let them pile up.
func (e *Engine) admitWrite(out *outgoing, entry *Entry, awaited bool) bool {
	if !e.reserveWrite(entry.key, entry.size, awaited) {
		return false
	}
	out.bytes = entry.size
	return true
}

// send returns nil if the store is not worth calling.
func (e *Engine) send(out *outgoing) *batch[*outgoing] {
	s := e.shared
	locked := out.lock.owner != ""
	if (locked && (s.Reachable() || e.Now() < e.TrustedUntil())) || s.usable() {
		return s.writes.add(out)
	}
	e.releaseWrite(out.bytes)
	e.storeFailed(out.key(), nil)
	if locked {
		// Given back even so, since other nodes are waiting for it.
		s.writes.add(&outgoing{lock: out.lock})
	}
	return nil
}

// releaseLate gives back the locks that were granted after their callers had stopped waiting.
func (e *Engine) releaseLate(inquiries []*inquiry) {
	for _, q := range inquiries {
		if q.holder == q.owner {
			e.send(&outgoing{lock: heldLock{q.key, q.owner}})
		}
	}
}

func (out *outgoing) key() Key {
	switch {
	case out.entry != nil:
		return out.entry.key
	case out.lock.owner != "":
		return out.lock.key
	default:
		return out.remove
	}
}

// dropWrites is for the items of a batch that is never sent.
func (e *Engine) dropWrites(items []*outgoing) {
	for _, out := range items {
		e.releaseWrite(out.bytes)
		e.storeFailed(out.key(), nil)
	}
}

// refusalMemory is how long after a failed write the store is taken to be full.
const refusalMemory = 10 * time.Second

func (e *Engine) writeBatch(ctx context.Context, items []*outgoing) error {
	var held int64
	var first []store.Write
	last := make([]store.Write, 0, len(items))
	for _, out := range items {
		held += out.bytes
		var few [4]store.Write
		writes, locked := e.writesOf(out, few[:0]), out.lock.key
		if out.lock.owner == "" {
			last = append(last, writes...)
			continue
		}
		// The lock goes last, so that whoever gets it next finds the rest.
		unlock := store.Write{Key: locked.inStore()}
		for _, write := range writes {
			if write.Key == unlock.Key {
				unlock = write
			} else {
				first = append(first, write)
			}
		}
		unlock.Owner = out.lock.owner
		last = append(last, unlock)
	}
	defer e.releaseWrite(held)

	var err error
	for _, writes := range [...][]store.Write{first, last} {
		for some := range slices.Chunk(writes, store.MaxBatch) {
			err = errors.Join(err, e.shared.store.Write(ctx, some))
		}
	}
	if err != nil {
		e.shared.refusingUntil.Store(int64(e.Now() + refusalMemory))
		for _, out := range items {
			e.storeFailed(out.key(), err)
		}
	}
	return err
}

func (e *Engine) writesOf(out *outgoing, writes []store.Write) []store.Write {
	for _, entry := range [...]*Entry{out.entry, out.signpost} {
		if entry == nil {
			continue
		}
		// Read before the entry is validated, which then covers every mark up to here.
		epoch, stamp := e.shared.Stamp()
		if !e.validate(entry) || entry.Doubted() || epoch == 0 {
			break
		}
		write := store.Write{Key: entry.key.inStore()}
		var id uint32
		if write.Value, id, out.err = e.pack(entry, write.Key, out.codec, min(out.implied, len(entry.Tags)), epoch, stamp); out.err != nil {
			out.note.Kind = noteAlone
			return append(writes, out.noteWrite()...)
		}
		entry.storedAs.Store(id)
		write.TTL = entry.usefulFor(e.Now())
		writes = append(writes, write)
	}
	if out.remove.Space != nil {
		writes = append(writes, store.Write{Key: out.remove.inStore(), Delete: true})
	}
	return append(writes, out.noteWrite()...)
}

func (out *outgoing) noteWrite() []store.Write {
	if out.note.Kind == "" || out.lock.owner == "" {
		return nil
	}
	out.note.Owner = out.lock.owner
	return []store.Write{{Key: out.lock.key.noteInStore(), Value: out.note.encode(), TTL: noteLifetime}}
}

// tellFailure gives a failing load's lock back with a note. The load must not end before
// the store has that: a read that follows at once would take the note for news.
func (l *Load) tellFailure(err error) {
	if l.engine.shared == nil || l.codec == nil {
		return
	}
	l.mu.Lock()
	held := l.lock.owner != ""
	l.mu.Unlock()
	if !held {
		return
	}
	n := l.noteFor(err)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended && l.lock.owner != "" {
		if sent := l.release(outgoing{note: n}); n.Kind == noteFailed {
			l.written = sent
		}
	}
}

// awaitTold waits for tellFailure's write, but no longer than a read may wait for the store.
func (l *Load) awaitTold() {
	l.mu.Lock()
	sent := l.written
	l.mu.Unlock()
	s := l.engine.shared
	if sent == nil || l.Ended() || !s.usable() {
		return
	}
	timer := time.NewTimer(s.Timeout)
	defer timer.Stop()
	select {
	case <-sent.done:
	case <-timer.C:
		s.gate.trip(l.engine.open, errTimedOut)
	}
}
