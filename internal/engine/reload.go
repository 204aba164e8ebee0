package engine

import (
	"cmp"
	"errors"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/pace"
	"github.com/larder-cache/larder/internal/protect"
)

// This file reloads what an invalidation has reached, before a reader asks for it.

const (
	reloadsAtOnce = 4
	// reloadAttempts bounds the loads of one entry that the origin refuses or further marks overtake.
	reloadAttempts = 5
	// reloadPatience is how long one entry's reload waits for a budget.
	reloadPatience = 5 * time.Minute

	// These divide the budget to give the most that the waiting tags, and the waiting reloads, may hold.
	reloadTagShare, reloadShare = 256, 8
	// What each of those costs in its map.
	reloadTagBytes, reloadBytes = 32, 160

	// scanRest times the length of a scan passes before the next, so that a flood of webhooks cannot take a core.
	scanRest = 4
)

// reloads is the work that ReloadSoon has been given. Its goroutines exist only while there is some.
type reloads struct {
	keepsRecipes, bareContexts atomic.Bool

	mu   sync.Mutex
	tags map[ledger.Tag]struct{} // for the next scan
	// waiting has the recipe of each key in order, and bytes is what they hold.
	waiting  map[Key]Recipe
	order    []Key
	bytes    int64
	scanning bool
	loaders  int
}

// ReloadSoon has the shared entries in memory that have one of the tags and a recipe loaded
// again, at warming priority. Call it once the tags have been marked. It does not block, and
// promises nothing: what it leaves out is loaded by its next reader.
func (e *Engine) ReloadSoon(tags []string) {
	if !e.KeepsRecipes() || e.Closed() || len(tags) == 0 {
		return
	}
	limit, r := int(e.Budget()/reloadTagShare/reloadTagBytes), &e.reloads
	hashes := hashTags(nil, tags[:min(len(tags), limit)])
	r.mu.Lock()
	if r.tags == nil {
		r.tags = map[ledger.Tag]struct{}{}
	}
	before, taken := len(r.tags), 0
	for ; taken < len(hashes) && len(r.tags) < limit; taken++ {
		r.tags[hashes[taken]] = struct{}{}
	}
	e.memory.inFlight.Add(int64(len(r.tags)-before) * reloadTagBytes)
	if !r.scanning {
		r.scanning = true
		go e.scanWhileAsked()
	}
	r.mu.Unlock()
	if taken < len(tags) {
		e.complainOfReloads()
	}
}

// noSpace is for a warning that is about none.
var noSpace = &Space{seed: maphash.MakeSeed()}

func (e *Engine) complainOfReloads() {
	e.WarnOnce(noSpace, "", time.Minute, "larder: too many reloads are waiting, so some entries are left for their next reader to load")
}

func (e *Engine) scanWhileAsked() {
	for r, more := &e.reloads, true; more; {
		began := e.Now()
		e.scanForReloads()
		e.pause(scanRest * (e.Now() - began))
		r.mu.Lock()
		more = r.tags != nil
		r.scanning = more
		r.mu.Unlock()
	}
}

// pause reports false if Close has ended it.
func (e *Engine) pause(d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-e.Closing():
		return false
	}
}

// scanForReloads takes the recipes for all waiting tags in one pass. It never waits
// for a load, since the sweeper would meanwhile free the entries that have them.
func (e *Engine) scanForReloads() {
	r := &e.reloads
	r.mu.Lock()
	tags := r.tags
	r.tags = nil
	r.mu.Unlock()
	if tags == nil {
		return
	}
	defer e.Release(int64(len(tags)) * reloadTagBytes)
	for entry := range e.withRecipes(tags) {
		if !e.isFresh(entry) && !e.queueReload(entry.key, entry.recipe) {
			e.complainOfReloads()
			return
		}
	}
}

// isFresh leaves an invalid entry, which may be nil, in memory: a later scan may want its recipe.
func (e *Engine) isFresh(entry *Entry) bool {
	return entry != nil && e.valid(entry) && entry.Fresh(e.Now()) && !entry.Doubted()
}

func reloadSize(key Key, recipe Recipe) int64 {
	return reloadBytes + int64(len(key.ID)) + recipe.Size()
}

// queueReload reports false if there is no room.
func (e *Engine) queueReload(key Key, recipe Recipe) bool {
	r, size := &e.reloads, reloadSize(key, recipe)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.waiting[key] != nil:
		return true
	case r.bytes+size > e.Budget()/reloadShare:
		return false
	case r.waiting == nil:
		r.waiting = map[Key]Recipe{}
	}
	r.waiting[key], r.order, r.bytes = recipe, append(r.order, key), r.bytes+size
	e.memory.inFlight.Add(size)
	if r.loaders < reloadsAtOnce {
		r.loaders++
		go e.reloadWaiting()
	}
	return true
}

func (e *Engine) reloadWaiting() {
	for key, recipe := e.nextReload(); recipe != nil; key, recipe = e.nextReload() {
		e.Release(reloadSize(key, recipe))
		if err := e.reload(key, recipe); err != nil && !e.Closed() {
			e.WarnOnce(key.Space, "", time.Minute, "larder: an entry could not be reloaded, so its next reader will load it",
				"query", key.Space.Name, "error", keys.Redact(err.Error()))
		}
	}
}

// nextReload returns no recipe if the caller is to end.
func (e *Engine) nextReload() (Key, Recipe) {
	r := &e.reloads
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.order) == 0 {
		r.loaders, r.waiting, r.order = r.loaders-1, nil, nil
		return Key{}, nil
	}
	key, recipe := r.order[0], r.waiting[r.order[0]]
	delete(r.waiting, key)
	r.order[0], r.order, r.bytes = Key{}, r.order[1:], r.bytes-reloadSize(key, recipe)
	return key, recipe
}

func (e *Engine) reload(key Key, recipe Recipe) (err error) {
	for loads, until := 0, e.Now()+reloadPatience; loads < reloadAttempts && !e.Closed(); {
		before := e.Position()
		err = protect.Call(func() error { return recipe.Reload(e.open, NeedFresh) })
		limited, held := errors.AsType[*pace.Limited](err)
		if !held || limited.Err != nil || !limited.IsCounted() {
			loads++ // the origin has been asked
		}
		switch {
		case held:
			// Waited out here and not inside a load, which a reader might join.
			pause := max(100*time.Millisecond, cmp.Or(limited.RetryAfter, time.Second))
			if pause > until-e.Now() || !e.pause(pause) {
				return err
			}
		case err != nil || e.Position() == before || e.isFresh(e.memory.peek(key)):
			return err
		default:
			// A mark may have overtaken the load, and its scan has found no entry to take the recipe from.
		}
	}
	return err
}
