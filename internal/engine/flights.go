package engine

import (
	"maps"
	"slices"
	"sync"
)

// flights holds the loads that callers may join, at most one per key.
type flights struct {
	shards [32]flightShard
}

type flightShard struct {
	sync.Mutex
	loads map[Key]*Load
}

func (f *flights) lock(key Key) *flightShard {
	shard := &f.shards[key.hash()%uint64(len(f.shards))]
	shard.Lock()
	if shard.loads == nil {
		shard.loads = map[Key]*Load{}
	}
	return shard
}

// add offers a load under a key, unless the key has one.
func (f *flights) add(key Key, load *Load) {
	shard := f.lock(key)
	defer shard.Unlock()
	if shard.loads[key] == nil {
		shard.loads[key] = load
	}
}

func (f *flights) remove(key Key, load *Load) {
	shard := f.lock(key)
	defer shard.Unlock()
	if shard.loads[key] == load {
		delete(shard.loads, key)
	}
}

func (f *flights) has(key Key) bool {
	shard := f.lock(key)
	defer shard.Unlock()
	return shard.loads[key] != nil
}

func (f *flights) all() (loads []*Load) {
	for i := range f.shards {
		shard := &f.shards[i]
		shard.Lock()
		loads = slices.AppendSeq(loads, maps.Values(shard.loads))
		shard.Unlock()
	}
	return loads
}

// Role is a caller's part in a load.
type Role uint8

// The roles.
const (
	// Leader must run the load and end it.
	Leader Role = iota
	// Waiter has joined a running load.
	Waiter
	// Late has no load: the key's entry has changed, so it must look again.
	Late
)

// Begin joins the running load of a key or begins one. found is what the
// caller's Lookup returned, and tags are those that the key alone implies.
func (e *Engine) Begin(view *View, key Key, found *Entry, tags []string) (*Load, Role) {
	return e.beginLoad(key, found, tags, view.terms(key), true)
}

// BeginAlone begins a load that nobody can join. It may still be committed.
func (e *Engine) BeginAlone(view *View, key Key, found *Entry, tags []string) *Load {
	load, _ := e.beginLoad(key, found, tags, view.terms(key), false)
	return load
}

func (e *Engine) beginLoad(key Key, found *Entry, tags []string, terms loadTerms, joinable bool) (*Load, Role) {
	// Taken before the origin is asked: a mark that the origin's answer may predate
	// is always above the stamp. Taken before the look at memory, too, so that a
	// write is either seen there or above the stamp.
	stamp := e.Position()
	if terms.solitary = !joinable; terms.solitary {
		return e.newLoad(key, found, tags, stamp, terms).start(), Leader
	}
	shard := e.flights.lock(key)
	if load := shard.loads[key]; load != nil {
		shard.Unlock()
		return load, Waiter
	}
	// A load may have stored and left between the caller's lookup and this lock.
	// Loads store before they leave, so one more look cannot miss it.
	if current := e.memory.peek(key); current != nil && (found == nil || current.sequence != found.sequence) {
		shard.Unlock()
		return nil, Late
	}
	load := e.newLoad(key, found, tags, stamp, terms)
	load.joinable = true
	shard.loads[key] = load
	shard.Unlock()
	return load.start(), Leader
}
