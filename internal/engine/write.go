package engine

import (
	"context"
	"log/slog"

	"github.com/larder-cache/larder/internal/ledger"
)

// Put replaces a key's value. The new one has the old one's tags, unless its content has its own.
func (e *Engine) Put(ctx context.Context, source *Source, request Request, content Content) error {
	if source.Unstored {
		return e.Delete(ctx, source, request)
	}
	if e.Closed() {
		return ErrClosed
	}
	e.noteLogLevel()
	// A node that is behind would take the marks that it has yet to hear of for later ones than the value.
	called := e.Now()
	view := e.View(context.WithoutCancel(ctx))
	load := e.newLoad(request.Key, nil, request.Tags, view.position, loadTerms{private: source.Private, codec: source.Codec, recipe: request.Recipe})
	var lock heldLock
	var storedTags []string
	if e.shared != nil && load.codec != nil {
		lock, storedTags = e.takeLockOver(ctx, request.Key)
	}
	// The old entry need not be valid: a write often follows an invalidation.
	if len(content.Tags) > 0 {
		load.trace.Tag(content.Tags...)
	} else {
		if old := e.memory.peek(request.Key); old != nil {
			load.trace.Renew(old)
		}
		load.trace.Tag(storedTags...)
	}
	content.Age += e.Now() - called
	entry := load.newEntry(request.Key, content, load.allTags())
	if content.Expired {
		entry.expire(e.Now())
	}
	switch {
	case !e.memory.admits(entry):
		e.complain(entry.key.Space, complainLarge, slog.Int64("bytes", entry.size))
	case e.debugging.Load():
		e.debug(ctx, "larder: set", entry.key)
	}
	if e.shared != nil {
		return e.putShared(ctx, load, entry, lock)
	}
	switch stored := e.replace(entry, nil); {
	case load.codec == nil:
		return nil
	case stored:
		return e.writeToStore(load, entry)
	default:
		return e.removeFromStore(request.Key)
	}
}

// replace stores an entry and marks its key in one step. The mark keeps older
// loads from overwriting the entry and removes the values built on the old one.
// Were they two steps, a reader in between would start a load that then did overwrite it.
//
// Nothing is done if one of guarded has been invalidated since the entry's stamp.
func (e *Engine) replace(entry *Entry, guarded []ledger.Tag, alsoMark ...ledger.Tag) (stored bool) {
	e.ledger.Replace(append(alsoMark, entry.ownTag()), guarded, ledger.Position(entry.checked.Load()), func(at ledger.Position, verdict ledger.Verdict) {
		if verdict.Kind == ledger.Soft {
			entry.expire(verdict.At)
		}
		entry.checked.Store(uint64(at))
		entry.sequence = e.sequence.Add(1)
		stored = !entry.spent(e.Now()) && e.memory.put(entry)
	})
	e.marked()
	return stored
}

// Delete invalidates one key, in the store too.
func (e *Engine) Delete(ctx context.Context, source *Source, request Request) error {
	if e.shared != nil {
		return e.deleteShared(ctx, source, request)
	}
	if err := e.Mark(ctx, ledger.Hard, request.Tags[0]); err != nil {
		return err
	}
	e.Lookup(request.Key) // frees the entry now rather than at the next sweep
	if source.Codec == nil {
		return nil
	}
	defer e.store.takeTurn(request.Key)()
	return e.store.remove(request.Key)
}
