package engine

import (
	"context"
	"errors"
	"iter"

	"github.com/larder-cache/larder/internal/ledger"
)

// This file lets an entry remember how to load itself again.

// A Recipe loads one shared entry with nobody asking for it. It holds nothing of any user's, and never changes.
type Recipe interface {
	// Reload takes the read path with NeedFresh or NeedReload, and says why that has left nothing fresh.
	Reload(ctx context.Context, need Need) error
	// Makes reports whether Reload would load this very key, given what was loaded under it.
	Makes(key Key, value any) bool
	// Size is the memory that it holds.
	Size() int64
}

// ErrNotShared is the failure of a reload whose value was not for everyone.
var ErrNotShared = errors.New("the value was loaded, but its loader kept it from being stored")

// KeepRecipes has the entries that are made from now on remember how to load themselves again.
func (e *Engine) KeepRecipes() { e.reloads.keepsRecipes.Store(true) }

// KeepsRecipes reports whether readers should offer recipes.
func (e *Engine) KeepsRecipes() bool { return e.reloads.keepsRecipes.Load() }

// DeclareBareContexts says that the program puts no value of its own into any request's context, as the gateway does not.
func (e *Engine) DeclareBareContexts() { e.reloads.bareContexts.Store(true) }

// HasBareContexts reports whether that has been declared.
func (e *Engine) HasBareContexts() bool { return e.reloads.bareContexts.Load() }

// Offer gives a recipe to what is loaded, or copied from the store, for a request to the HTTP cache.
func (v *View) Offer(recipe Recipe) { v.recipe = recipe }

// Offered reports whether Offer has been called.
func (v *View) Offered() bool { return v.recipe != nil }

// remember gives a recipe, which may be nil, to an entry that has been weighed and that nobody else has yet.
func (e *Entry) remember(recipe Recipe) {
	if recipe != nil && !e.private && !e.signpost() && recipe.Makes(e.key, e.Value) {
		e.recipe = recipe
		e.size += recipe.Size()
	}
}

// withRecipes yields the entries in memory, valid or not, that have a recipe and one of the tags.
func (e *Engine) withRecipes(tags map[ledger.Tag]struct{}) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		m := tagMatcher{tags, map[*basis]bool{}}
		for entry := range e.memory.entries.Values() {
			if e.Closed() || (entry.recipe != nil && m.matches(entry) && !isObsolete(entry.recipe) && !yield(entry)) {
				return
			}
		}
	}
}

// isObsolete reports whether a recipe says that no reader will ask for its entry, because the rules have changed.
func isObsolete(recipe Recipe) bool {
	r, ok := recipe.(interface{ Obsolete() bool })
	return ok && r.Obsolete()
}

type tagMatcher struct {
	tags map[ledger.Tag]struct{}
	// bases keeps a batch's tags from being looked at again for each of its entries.
	bases map[*basis]bool
}

func (m tagMatcher) matches(entry *Entry) bool {
	for _, tag := range entry.marks {
		if _, ok := m.tags[tag]; ok {
			return true
		}
	}
	for _, b := range entry.bases {
		matches, known := m.bases[b]
		if !known {
			matches = m.matches(b)
			m.bases[b] = matches
		}
		if matches {
			return true
		}
	}
	return false
}
