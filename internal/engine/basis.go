package engine

import (
	"slices"

	"github.com/larder-cache/larder/internal/ledger"
)

// A basis is the tags that all values of one batch have, kept once. A batch that
// reads a value for each of its keys would otherwise give every entry the tags of
// all of them. It is an Entry without a key or a value, and is validated as one.
type basis = Entry

// maxCopiedTags is the most tags of a batch that each of its entries gets a copy of.
const maxCopiedTags = 32

// shareTrace gives every load of a batch what the loader said about the first.
func shareTrace(jobs []Job) {
	if len(jobs) == 1 {
		return
	}
	from := &jobs[0].trace
	from.mu.Lock()
	if len(from.tags)+len(from.bases) > maxCopiedTags {
		stamp := jobs[0].stamp
		for i := range jobs {
			stamp = min(stamp, jobs[i].stamp)
		}
		from.bases, from.tags, from.seen = []*basis{newBasis(from.tags, from.bases, stamp)}, nil, nil
	}
	from.mu.Unlock()
	for i := 1; i < len(jobs); i++ {
		to := &jobs[i].trace
		to.Include(from)
		if to.Inherit(from.Inherited()); from.private.Load() {
			to.MakePrivate()
		}
		if from.exclusive.Load() {
			to.MakeExclusive()
		}
	}
}

func newBasis(tags []string, bases []*basis, stamp ledger.Position) *basis {
	b := &basis{Tags: slices.Clip(tags), marks: markable(nil, tags), bases: bases}
	b.checked.Store(uint64(stamp))
	b.staleAt.Store(int64(never))
	b.doubtedSince.Store(int64(never))
	b.weigh(0)
	return b
}

// validateBases is the part of validate that looks at what an entry shares with its batch.
func (e *Engine) validateBases(entry *Entry) bool {
	for _, b := range entry.bases {
		if b.invalid.Load() || !e.valid(b) {
			b.invalid.Store(true) // so that the batch's other entries need not look again
			return false
		}
		if at := Instant(b.staleAt.Load()); at != never {
			entry.expire(at)
		}
	}
	return true
}

// holdBases counts a basis in the budget while any entry in memory rests on it.
func (m *memory) holdBases(entry *Entry, change int32) {
	for _, b := range entry.bases {
		if holders := b.holders.Add(change); holders == max(change, 0) {
			m.inFlight.Add(int64(change) * b.size)
			m.holdBases(b, change)
		}
	}
}

// Renew gives the value the tags of the entry that it confirms or replaces, but none of that entry's past marks.
func (t *Trace) Renew(old *Entry) { t.Tag(old.AllTags()...) }

// AllTags returns the tags so far, with those of the batches that were read.
func (t *Trace) AllTags() []string {
	var all Trace
	all.Include(t)
	for i := 0; i < len(all.bases); i++ {
		all.Rest(all.bases[i])
	}
	return all.tags
}

func (t *Trace) takeBases() (bases []*basis) {
	t.mu.Lock()
	defer t.mu.Unlock()
	bases, t.bases = t.bases, nil
	return bases
}
