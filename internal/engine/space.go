package engine

import (
	"hash/maphash"
	"reflect"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/larder-cache/larder/internal/fleet"
	"github.com/larder-cache/larder/internal/keys"
)

// A Space is a family of keys: one query's, or one HTTP middleware's. Keeping
// the family out of the key's text spares a hit from building a string.
type Space struct {
	// Name groups spaces in the statistics.
	Name string

	// prefix makes a key's ID its key in the store.
	prefix string
	// hashed is set if an ID may hold a secret, so that the store gets only its hash.
	hashed bool
	// codec is set if the loads of Begin and Refresh use a shared store.
	codec *Codec
	seed  maphash.Seed

	tenants tenants

	hits                   stripedCounter
	answers                [statusCount]atomic.Int64
	storeHits, storeErrors atomic.Int64

	// coldRun counts the last looks in a shared store that found nothing.
	coldRun atomic.Int32

	loads    atomic.Int64
	failures atomic.Int64
	loadTime atomic.Int64
	entries  atomic.Int64
	bytes    atomic.Int64
}

// Space returns the space with a comparable identity, creating it on first use.
func (e *Engine) Space(name string, identity any) *Space { return e.space(name, "", identity) }

// SharedSpace returns a new space whose entries are also kept in the shared store, under
// prefix and a hash of their ID. It returns nil if another space has that prefix.
func (e *Engine) SharedSpace(name, prefix string, codec *Codec) *Space {
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	if e.spaces[prefix] != nil {
		return nil
	}
	e.spaces[prefix] = &Space{Name: name, prefix: prefix, hashed: true, codec: codec, seed: maphash.MakeSeed()}
	return e.spaces[prefix]
}

// QuerySpace returns the space whose keys in the store start with prefix, and whose values have one Go type.
func (e *Engine) QuerySpace(name, prefix string, values reflect.Type) *Space {
	return e.space(name, prefix, [2]any{prefix, values})
}

func (e *Engine) space(name, prefix string, identity any) *Space {
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	space := e.spaces[identity]
	if space == nil {
		space = &Space{Name: name, prefix: prefix, seed: maphash.MakeSeed()}
		e.spaces[identity] = space
	}
	return space
}

// Key names an entry.
type Key struct {
	Space *Space
	ID    string
}

func (k Key) hash() uint64 { return maphash.String(k.Space.seed, k.ID) }

func (k Key) inStore() string {
	if k.Space.hashed {
		return k.Space.prefix + keys.Hash(k.ID)
	}
	return k.Space.prefix + k.ID
}

// noteInStore is the key with "!" for the colon that ends its prefix.
func (k Key) noteInStore() string {
	key, colon := k.inStore(), len(k.Space.prefix)-1
	return key[:colon] + "!" + key[colon+1:]
}

// CountStoreHit records that a hit which has been counted came from the store.
func (s *Space) CountStoreHit() { s.storeHits.Add(1) }

// Count records one answer or, for the zero Status, one error.
func (s *Space) Count(status Status) {
	if status == Hit {
		s.hits.increment()
		return
	}
	s.answers[status].Add(1)
}

// Counts are the statistics of the spaces with one name.
type Counts struct {
	Answers                [statusCount]int64 // by Status
	StoreHits, StoreErrors int64
	Loads, Failures        int64
	LoadTime               time.Duration
	Entries, Bytes         int64
}

// Stats is a snapshot of an engine.
type Stats struct {
	Spaces                     map[string]Counts
	Budget, Overhead, InFlight int64
	Invalidations, Expirations int64
	// Ledger is zero without a shared one.
	Ledger fleet.Status
	Edges  []EdgeStats
}

// Stats returns a snapshot. Its counters are read one after another.
func (e *Engine) Stats() Stats {
	stats := Stats{
		Spaces:        map[string]Counts{},
		Budget:        e.memory.budget,
		Overhead:      e.memory.tables + e.ledger.Bytes(),
		InFlight:      e.memory.inFlight.Load(),
		Invalidations: e.invalidations.Load(),
		Expirations:   e.expirations.Load(),
	}
	if e.shared != nil {
		stats.Ledger = e.shared.Status()
	}
	for _, p := range e.purgers.all() {
		stats.Edges = append(stats.Edges, p.Stats())
	}
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	for _, s := range e.spaces {
		counts := stats.Spaces[s.Name]
		for status := range s.answers {
			counts.Answers[status] += s.answers[status].Load()
		}
		counts.StoreHits += s.storeHits.Load() // before the hits, which are counted first and include these
		counts.Answers[Hit] += s.hits.sum()
		counts.StoreErrors += s.storeErrors.Load()
		counts.Loads += s.loads.Load()
		counts.Failures += s.failures.Load()
		counts.LoadTime += time.Duration(s.loadTime.Load())
		counts.Entries += s.entries.Load()
		counts.Bytes += s.bytes.Load()
		stats.Spaces[s.Name] = counts
	}
	return stats
}

// reads returns a number that grows with every read.
func (e *Engine) reads() (n int64) {
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	for _, s := range e.spaces {
		n += s.hits.sum()
		for status := range s.answers {
			n += s.answers[status].Load()
		}
	}
	return n
}

// A stripedCounter keeps cores from fighting over one cache line on every hit.
type stripedCounter struct {
	_       [64]byte
	stripes [1 << stripeBits]struct {
		n atomic.Int64
		_ [56]byte
	}
}

const stripeBits = 6

func (c *stripedCounter) increment() {
	// A stack address tells goroutines apart for the price of a multiplication.
	var local byte
	stack := uint64(uintptr(unsafe.Pointer(&local))) >> 11
	c.stripes[stack*0x9e3779b97f4a7c15>>(64-stripeBits)].n.Add(1)
}

func (c *stripedCounter) sum() (n int64) {
	for i := range c.stripes {
		n += c.stripes[i].n.Load()
	}
	return n
}
