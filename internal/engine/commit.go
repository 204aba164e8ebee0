package engine

import (
	"context"
	"log/slog"
	"slices"

	"github.com/larder-cache/larder/internal/ledger"
)

// This file turns what a load has produced into an entry.

// Commit ends the load with a value, and stores it unless it has been
// invalidated meanwhile. It returns the entry in any case, for the leader.
func (l *Load) Commit(content Content) (entry *Entry, stored bool) {
	l.trace.Tag(content.Tags...)
	if l.replaces {
		// Its check and its mark are one step of the ledger's, which knows only tags.
		l.trace.Renew(&Entry{bases: l.trace.takeBases()})
	}
	l.mu.Lock()
	entry = l.newEntry(l.key, content, l.allTags())
	if !l.ended {
		l.inherited = l.trace.Inherited()
		l.stored = l.keep(entry)
		stored = l.stored
		l.end(entry, nil)
	}
	l.mu.Unlock()

	switch e := l.engine; {
	case stored && e.debugging.Load() && entry.key.Space.prefix != "": // a page's key may hold a secret
		e.debug(context.Background(), "larder: set", entry.key)
	case stored || l.transient:
	case entry.private && !l.private:
		e.complain(entry.key.Space, complainPrivate)
	case !e.memory.admits(entry):
		e.complain(entry.key.Space, complainLarge, slog.Int64("bytes", entry.size))
	}
	return entry, stored
}

func (l *Load) keep(entry *Entry) (stored bool) {
	switch e := l.engine; {
	case l.transient || (l.inherited.Status != 0 && !l.Exclusive()):
		return false // the old value is no worse for this load
	case l.Exclusive():
	case l.replaces:
		stored = e.replace(entry, entry.marks)
	default:
		// A mark that lands between this check and the put is above entry.checked,
		// so the first reader finds it.
		stored = e.validate(entry) && !entry.spent(e.Now()) && e.memory.put(entry)
	}
	if !stored {
		l.ruleOutPrevious(false)
	}
	return stored
}

// ruleOutPrevious keeps the old value from standing in again for an origin that has answered.
// If it is revoked, the values built from it go too.
func (l *Load) ruleOutPrevious(revoked bool) {
	if l.Previous == nil {
		return
	}
	if l.ruledOut = l.tiered; l.ruledOut || revoked {
		// The store hears only after the callers do, and the next read would copy the value
		// back. No mark is made after a later one: it would hit the write that made that.
		l.engine.ledger.Replace(l.Previous.ownTag(), l.Previous.marks, l.stamp, func(ledger.Position, ledger.Verdict) {})
		l.engine.marked()
	}
	l.engine.Drop(l.Previous)
}

// Exclusive reports whether the result, be it an error, is for the leader alone.
func (l *Load) Exclusive() bool {
	return l.trace.exclusive.Load() || (l.trace.private.Load() && !l.private)
}

// adopt ends the load with an entry from the store.
func (l *Load) adopt(entry *Entry) {
	l.trace.Rest(entry)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		l.fromStore = true
		l.end(entry, nil)
	}
}

func (l *Load) allTags() []string {
	tags := slices.Clip(l.tags)
	for _, tag := range l.trace.Tags() {
		if !slices.Contains(l.tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags
}

func (l *Load) newEntry(key Key, content Content, tags []string) *Entry {
	entry, now := content.Into, l.engine.Now()
	if entry == nil {
		entry = new(Entry)
	}
	entry.key, entry.born, entry.sequence = key, now-content.Age, l.sequence
	copy(entry.shortID[:], key.ID)
	entry.Value, entry.LoadTime, entry.Lifetime = content.Value, content.LoadTime, content.Lifetime
	entry.Tags, entry.marks, entry.shared = tags, markable(entry.fewMarks[:0], tags), content.Shared
	entry.bases = l.trace.basesSoFar()
	entry.private = l.private || l.trace.private.Load()
	if l.tiered {
		entry.scheduleAttention(now + recheckAfter)
	} else {
		entry.scheduleAttention(never)
	}
	entry.checked.Store(uint64(l.stamp))
	entry.staleAt.Store(int64(later(entry.born, content.MaxAge)))
	entry.weigh(content.Size)
	return entry
}

func markable(room []ledger.Tag, tags []string) []ledger.Tag {
	return hashTags(append(slices.Grow(room, len(tags)+1), everything), tags)
}
