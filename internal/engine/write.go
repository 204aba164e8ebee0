package engine

import (
	"context"
	"log/slog"

	"github.com/larder-cache/larder/internal/ledger"
)

// Put replaces a key's value. The new one has the old one's tags, unless its content has its own.
func (e *Engine) Put(ctx context.Context, source *Source, request Request, content Content) error {
	if source.Unstored {
		return e.Delete(source, request)
	}
	if e.Closed() {
		return ErrClosed
	}
	e.noteLogLevel()
	load := e.newLoad(request.Key, nil, request.Tags, e.Position(), loadTerms{private: source.Private, tiered: source.Codec != nil})
	// The old entry need not be valid: a write often follows an invalidation.
	if len(content.Tags) > 0 {
		load.trace.Tag(content.Tags...)
	} else if old := e.memory.peek(request.Key); old != nil {
		load.trace.Renew(old)
	}
	entry := load.newEntry(request.Key, content, load.allTags())
	stored := e.replace(entry, nil)
	switch {
	case stored && e.debugging.Load():
		e.debug(ctx, "larder: set", entry.key)
	case !e.memory.admits(entry):
		e.complain(entry.key.Space, complainLarge, slog.Int64("bytes", entry.size))
	}
	switch {
	case !load.tiered:
		return nil
	case stored:
		return e.writeToStore(source, entry, len(request.Tags))
	default:
		return e.removeFromStore(request.Key)
	}
}

// replace stores an entry and marks its key in one step. The mark keeps older
// loads from overwriting the entry and removes the values built on the old one.
// Were they two steps, a reader in between would start a load that then did overwrite it.
//
// Nothing is done if one of guarded has been invalidated since the entry's stamp.
func (e *Engine) replace(entry *Entry, guarded []ledger.Tag) (stored bool) {
	e.ledger.Replace(entry.ownTag(), guarded, ledger.Position(entry.checked.Load()), func(at ledger.Position, verdict ledger.Verdict) {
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
func (e *Engine) Delete(source *Source, request Request) error {
	if err := e.Mark(ledger.Hard, request.Tags[0]); err != nil {
		return err
	}
	e.Lookup(request.Key) // frees the entry now rather than at the next sweep
	if source.Codec == nil {
		return nil
	}
	defer e.store.takeTurn(request.Key)()
	return e.store.remove(request.Key)
}
