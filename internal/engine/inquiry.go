package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/larder-cache/larder/internal/envelope"
	"github.com/larder-cache/larder/internal/fleet"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/store"
)

// This file asks a shared store for entries, and finds out whether they are still valid.

// An inquiry asks for one key, and perhaps for its lock.
type inquiry struct {
	key Key
	// tags are those that the key implies.
	tags []string
	// recipe is offered to the copy.
	recipe Recipe
	// storeKey is what is read. If raw is set, that is not an entry.
	storeKey    string
	raw         bool
	owner, over string

	holder string
	data   []byte
	// stored is the entry, unless there is none or it is known to be invalid. It is
	// valid up to stamp, and had been made stale by expiredAt if that is not never.
	stored    *envelope.Envelope
	stamp     ledger.Position
	expiredAt Instant
}

var errMiscounted = errors.New("the store gave more or fewer answers than it was asked for")

func (e *Engine) readBatch(ctx context.Context, inquiries []*inquiry) error {
	keys := make([]string, len(inquiries))
	for i, q := range inquiries {
		keys[i] = q.storeKey
	}
	values, err := e.shared.store.GetMany(ctx, keys)
	if err != nil {
		return err
	}
	if len(values) != len(keys) {
		return errMiscounted
	}
	for i, q := range inquiries {
		q.data = values[i]
	}
	return e.place(ctx, inquiries)
}

func (e *Engine) lockBatch(ctx context.Context, inquiries []*inquiry) error {
	locks := make([]store.Lock, len(inquiries))
	for i, q := range inquiries {
		locks[i] = store.Lock{Key: q.storeKey, Owner: q.owner, Over: q.over}
	}
	answers, err := e.shared.store.Lock(ctx, locks)
	if err != nil {
		return err
	}
	if len(answers) != len(locks) {
		return errMiscounted
	}
	for i, q := range inquiries {
		q.holder, q.data = answers[i].Holder, answers[i].Value
	}
	// The locks are held now, so the callers must hear of them whatever else fails.
	if err := e.place(ctx, inquiries); err != nil {
		e.storeFailed(inquiries[0].key, err)
	}
	return nil
}

// place opens the envelopes that have come, and finds their stamps in this node's ledger.
func (e *Engine) place(ctx context.Context, inquiries []*inquiry) error {
	var older []olderEntry
	for _, q := range inquiries {
		if q.data == nil || q.raw {
			continue
		}
		stored, err := e.format.Open(q.storeKey, q.data)
		if err != nil {
			e.damaged(q.key, err)
			continue
		}
		switch stamp, placing := e.shared.Place(stored.Epoch, stored.Stamp); placing {
		case fleet.Known:
			q.stored, q.stamp, q.expiredAt = stored, stamp, never
		case fleet.Unknown:
			older = append(older, olderEntry{q, stored, hashTags(markable(nil, q.tags), stored.Tags)})
		case fleet.Foreign:
		}
	}
	if len(older) == 0 {
		return nil
	}
	return e.askLedger(ctx, older)
}

// An olderEntry was stamped before the marks that this node has.
type olderEntry struct {
	*inquiry
	envelope *envelope.Envelope
	marks    []ledger.Tag
}

func (e *Engine) askLedger(ctx context.Context, entries []olderEntry) error {
	var tags []ledger.Tag
	for _, entry := range entries {
		tags = append(tags, entry.marks...)
	}
	slices.Sort(tags)
	past, err := e.shared.Past(ctx, slices.Compact(tags))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		stored := entry.envelope
		stamp, verdict := past.Check(stored.Epoch, stored.Stamp, entry.marks, e.instantOf(stored.Born))
		if verdict.Kind == ledger.Hard {
			continue
		}
		if entry.stored, entry.stamp, entry.expiredAt = stored, stamp, never; verdict.Kind == ledger.Soft {
			entry.expiredAt = verdict.At
		}
	}
	return nil
}

// copyIn puts the entry that an inquiry has found into memory, and returns it, if
// it is valid and better than held, which may be nil.
func (e *Engine) copyIn(q *inquiry, codec *Codec, private bool, held *Entry) *Entry {
	if q.key.Space.noteLook(q.stored != nil); q.stored == nil || q.isCopyOf(held) {
		return nil
	}
	entry := e.openCopy(q, codec)
	if entry == nil {
		return nil
	}
	entry.private = private
	entry.remember(q.recipe)
	if now := e.Now(); !e.validate(entry) || !entry.improvesOn(held, now) {
		return nil
	}
	e.memory.putOver(entry, held)
	return entry
}

func (q *inquiry) isCopyOf(held *Entry) bool {
	return held != nil && q.stored.ID == held.storedAs.Load()
}

// openCopy returns the entry that an inquiry has found, with its stamp, or nil if it is damaged.
func (e *Engine) openCopy(q *inquiry, codec *Codec) *Entry {
	entry := e.unpack(q.key, q.tags, codec, q.stored)
	if entry == nil {
		return nil
	}
	entry.checked.Store(uint64(q.stamp))
	if q.expiredAt != never {
		entry.expire(q.expiredAt)
	}
	return entry
}

// improvesOn reports whether a valid copy is worth having in place of held, which may be nil.
func (e *Entry) improvesOn(held *Entry, now Instant) bool {
	if e.Doubted() || e.spent(now) {
		return false
	}
	return held == nil || held.Doubted() || e.born > held.born || (!held.Fresh(now) && e.Fresh(now))
}
