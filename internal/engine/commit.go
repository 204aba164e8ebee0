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
	inherited, announced := l.trace.Inherited(), false
	if l.replaces && l.engine.shared != nil && !l.ended && !l.transient && inherited.Status == 0 && !l.Exclusive() {
		// Without the lock, so that the deadline can still end the load.
		l.mu.Unlock()
		announced = l.announce(entry)
		l.mu.Lock()
	}
	if !l.ended {
		l.inherited = inherited
		l.stored = l.keep(entry, announced)
		stored = l.stored
		l.end(entry, nil)
	}
	l.mu.Unlock()

	switch e := l.engine; {
	case stored && e.debugging.Load() && entry.key.Space.prefix != "" && !entry.key.Space.hashed: // a page's key may hold a secret
		e.debug(context.Background(), "larder: set", entry.key)
	case stored || l.transient:
	case entry.private && !l.private && !l.personal.Load():
		if !l.page {
			e.complain(entry.key.Space, complainPrivate)
		}
	case !e.memory.admits(entry):
		e.complain(entry.key.Space, complainLarge, slog.Int64("bytes", entry.size))
	}
	return entry, stored
}

func (l *Load) keep(entry *Entry, announced bool) (stored bool) {
	switch e := l.engine; {
	case l.transient || (l.inherited.Status != 0 && !l.Exclusive()):
		return false // the old value is no worse for this load
	case l.Exclusive():
	case l.replaces && e.shared != nil:
		stored = announced && e.keepReplacement(entry)
	case l.replaces:
		if stored = e.replace(entry, entry.marks, reloadTag(entry)); !stored && l.racedByReload(entry) {
			e.ledger.Mark(ledger.Hard, 0, entry.ownTag())
			e.marked()
		}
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
	// The store hears only after the callers do, and the next read would copy the value
	// back. No mark is made after a later one: it would hit the write that made that.
	switch e, old := l.engine, l.Previous; {
	case l.codec == nil && !revoked:
	case e.shared != nil:
		e.shared.Revoke(old.ownTag(), func() bool { return e.ledger.Check(old.marks, l.stamp).Kind != ledger.Hard })
	default:
		e.ledger.Replace([]ledger.Tag{old.ownTag()}, old.marks, l.stamp, func(ledger.Position, ledger.Verdict) {})
		e.marked()
	}
	l.Discard()
}

// Exclusive reports whether the result, be it an error, is for the leader alone.
func (l *Load) Exclusive() bool {
	return l.trace.exclusive.Load() || (l.trace.private.Load() && !l.private && !l.personal.Load())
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

// adoptFailure ends the load with the failure of another node's.
func (l *Load) adoptFailure(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		l.fromStore = true
		l.end(nil, err)
	}
}

func (l *Load) allTags() []string {
	tags, traced := slices.Clip(l.tags), l.trace.Tags()
	for i, tag := range traced {
		if !slices.Contains(l.tags, tag) {
			tags = append(slices.Grow(tags, len(traced)-i), tag)
		}
	}
	return tags
}

func (l *Load) newEntry(key Key, content Content, tags []string) *Entry {
	entry := l.engine.newEntry(key, content, tags, l.trace.basesSoFar())
	entry.sequence, entry.private = l.sequence, l.private || l.trace.private.Load()
	if l.codec != nil && l.engine.store != nil {
		entry.scheduleAttention(entry.arrived + recheckAfter)
	}
	entry.checked.Store(uint64(l.stamp))
	entry.remember(l.recipe)
	return entry
}

// newEntry returns an entry that has yet to be stamped.
func (e *Engine) newEntry(key Key, content Content, tags []string, bases []*basis) *Entry {
	entry, now := content.Into, e.Now()
	if entry == nil {
		entry = new(Entry)
	}
	entry.key, entry.born, entry.arrived = key, now-content.Age, now
	copy(entry.shortID[:], key.ID)
	entry.Value, entry.LoadTime, entry.Lifetime = content.Value, content.LoadTime, content.Lifetime
	entry.Tags, entry.marks, entry.shared = tags, markable(entry.fewMarks[:0], tags), content.Shared
	entry.bases = bases
	entry.scheduleAttention(never)
	entry.doubtedSince.Store(int64(never))
	entry.staleAt.Store(int64(later(entry.born, content.MaxAge)))
	entry.weigh(content.Size)
	return entry
}

func markable(room []ledger.Tag, tags []string) []ledger.Tag {
	return hashTags(append(slices.Grow(room, len(tags)+1), ledger.Everything), tags)
}
