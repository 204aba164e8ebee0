package engine

import (
	"context"
	"time"

	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/protect"
)

// This file looks at entries without using them: nothing is counted, touched, dropped or copied.

// A Glance is what one layer has under a key.
type Glance struct {
	// Entry is nil unless there is one that is valid.
	Entry *Entry
	// Invalidated is set if there is one that is not. By is then one of its tags that was marked, if that is known.
	Invalidated bool
	By          string
	// Better is set if a read would take the store's entry in place of memory's.
	Better bool
	// Unread says why the store could not tell, if so.
	Unread string
}

// GlanceAtMemory is Lookup without its effects.
func (e *Engine) GlanceAtMemory(key Key) Glance {
	entry := e.memory.peek(key)
	if entry == nil || e.valid(entry) {
		return Glance{Entry: entry}
	}
	return e.invalidGlance(entry)
}

func (e *Engine) invalidGlance(entry *Entry) Glance {
	marked := func(tag ledger.Tag) bool {
		return e.ledger.Check([]ledger.Tag{tag}, ledger.Position(entry.checked.Load())).Kind == ledger.Hard
	}
	for _, tag := range entry.AllTags() {
		if marked(ledger.Hash(tag)) {
			return Glance{Invalidated: true, By: tag}
		}
	}
	return Glance{Invalidated: true}
}

// GlanceAtStore is Fetch without its effects. held is memory's entry, or nil. codec is nil for the space's own.
func (e *Engine) GlanceAtStore(ctx context.Context, view *View, key Key, tags []string, codec *Codec, held *Entry) Glance {
	if codec == nil {
		codec = key.Space.codec
	}
	switch {
	case e.shared == nil || codec == nil:
		return Glance{Unread: "there is no shared store"}
	case view.cutOff || !e.shared.usable():
		return Glance{Unread: "this node is cut off from it"}
	}
	// Whatever is counted on the way goes to a space that nobody reads.
	key.Space = &Space{prefix: key.Space.prefix, hashed: key.Space.hashed, seed: key.Space.seed, scratch: true}
	q := &inquiry{key: key, tags: tags, storeKey: key.inStore()}
	// Not through the batcher, which would shut the store off if this call were slow.
	ctx, cancel := context.WithTimeout(ctx, max(e.shared.reads.timeout, time.Second))
	defer cancel()
	if err := protect.Call(func() error { return e.readBatch(ctx, []*inquiry{q}) }); err != nil {
		return Glance{Unread: "it did not answer"}
	}
	var entry *Entry
	if q.stored != nil {
		entry = e.openCopy(q, codec)
	}
	switch now := e.Now(); {
	case key.Space.storeErrors.Load() > 0:
		return Glance{Unread: "its entry is damaged"}
	case entry == nil:
		return Glance{Invalidated: q.data != nil}
	case !e.validate(entry):
		return e.invalidGlance(entry)
	default:
		return Glance{Entry: entry, Better: !q.isCopyOf(held) && entry.improvesOn(held, now)}
	}
}
