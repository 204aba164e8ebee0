package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/fleet"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/store"
)

// This file replaces and deletes values across a fleet.

// putShared is Put with a ledger. The key's lock is held from before the mark until the store
// has the value, so that readers who lose the old one wait for it and do not load.
func (e *Engine) putShared(ctx context.Context, load *Load, entry *Entry, lock heldLock) error {
	out := &outgoing{lock: lock, codec: load.codec, implied: len(load.tags)}
	ticket := e.shared.Replace(nil, entry.ownTag())
	if e.settleAt(entry, ticket) && e.keepReplacement(entry) && load.codec != nil && entry.bases == nil {
		e.admitWrite(out, entry, true)
		out.entry = entry
	}
	var sent *batch[*outgoing]
	if out.entry != nil || out.lock.owner != "" {
		sent = e.send(out)
	}
	if sent != nil {
		<-sent.done
	}
	switch err := e.shared.Await(ctx, ticket); {
	case err != nil || out.entry == nil:
		return err
	case sent == nil:
		return errUnwritten(errSkipped)
	case sent.err != nil:
		return errUnwritten(sent.err)
	default:
		return out.err
	}
}

func errUnwritten(cause error) error {
	return fmt.Errorf("larder: the old value is gone from every node, but the store did not take the new one: %w", cause)
}

// takeLockOver takes a key's lock from a load, whose value the mark will
// invalidate anyway, but waits for another write. It returns no lock if it fails. tags are
// those of the value in the store.
func (e *Engine) takeLockOver(ctx context.Context, key Key) (lock heldLock, tags []string) {
	s, began := e.shared, e.Now()
	owner, over := s.newOwner(forWrite), ""
	for s.usable() && !e.Closed() && e.Now()-began < 2*store.LockPeriod {
		q := &inquiry{key: key, storeKey: key.inStore(), raw: true, owner: owner, over: over}
		asked := s.locks.add(q)
		<-asked.done
		switch {
		case asked.err != nil:
			e.storeFailed(key, asked.err)
			return lock, nil
		case q.holder == owner:
			if old, err := e.format.Open(q.storeKey, q.data); err == nil {
				tags = old.Tags
			}
			return heldLock{key, owner}, tags
		case strings.HasPrefix(q.holder, forLoad):
			over = q.holder
		case ctx.Err() != nil:
			return lock, nil
		default:
			time.Sleep(pollPause(e.Now() - began))
		}
	}
	return lock, nil
}

// settleAt moves an entry past the mark that was made for it. It reports false if
// another of its tags has been invalidated since its stamp.
func (e *Engine) settleAt(entry *Entry, ticket *fleet.Ticket) bool {
	own := entry.ownTag()
	others := slices.DeleteFunc(slices.Clone(entry.marks), func(tag ledger.Tag) bool { return tag == own })
	if ticket.Position == 0 || !e.applyMarks(entry, others, ledger.Position(entry.checked.Load())) {
		return false
	}
	entry.checked.Store(uint64(ticket.Position))
	return true
}

func (e *Engine) keepReplacement(entry *Entry) bool {
	entry.sequence = e.sequence.Add(1)
	return e.validate(entry) && !entry.spent(e.Now()) && e.memory.put(entry)
}

// announce makes the mark of a load that replaces its key's value, and reports whether its entry may take that place.
func (l *Load) announce(entry *Entry) bool {
	e, valid := l.engine, false
	ticket := e.shared.Replace(func() bool {
		valid = e.validate(entry)
		return valid || l.cutOff || l.racedByReload(entry)
	}, entry.ownTag(), reloadTag(entry))
	l.ticket.Store(ticket)
	return valid && ticket.Alone && e.settleAt(entry, ticket)
}

// reloadTag is marked beside a key's own by each load that replaces its value. No entry has it.
func reloadTag(entry *Entry) ledger.Tag { return ^entry.ownTag() }

// racedByReload reports whether another such load has ended during this one. Its value may be the
// older of the two, so it must go. Any other mark that has overtaken this load is left to stand, or
// the write that made it would be hit.
func (l *Load) racedByReload(entry *Entry) bool {
	return l.engine.ledger.Check([]ledger.Tag{reloadTag(entry)}, l.stamp).Kind == ledger.Hard
}

// Announced returns nil once no node can answer with the value that a reload has replaced.
func (r *Reading) Announced(ctx context.Context) error { return r.load.Announced(ctx) }

// Announced is that of a Reading, for a load that may be nil.
func (l *Load) Announced(ctx context.Context) error {
	if l == nil || !l.Ended() || l.ticket.Load() == nil {
		return nil
	}
	if l.written != nil {
		<-l.written.done // if it failed, other nodes load for themselves
	}
	return l.engine.shared.Await(ctx, l.ticket.Load())
}

// deleteShared is Delete with a ledger. The mark is what counts; the removal frees the space.
func (e *Engine) deleteShared(ctx context.Context, source *Source, request Request) error {
	var sent *batch[*outgoing]
	if source.Codec != nil && !e.Closed() {
		sent = e.send(&outgoing{remove: request.Key})
	}
	err := e.Mark(ctx, ledger.Hard, request.Tags[0])
	e.Lookup(request.Key)
	if sent != nil && !errors.Is(err, fleet.ErrCutOff) {
		waitFor(ctx, sent.done) // or it could land after the next write
	}
	return err
}
