package engine

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/fleet"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/pace"
)

// Stats is a snapshot of an engine.
type Stats struct {
	// Spaces are by name, and Routes divides those that have one.
	Spaces, Routes, Operations map[string]*Counts
	Budget, Overhead, InFlight int64
	Invalidations, Expirations int64
	// Ledger is zero without a shared one.
	Ledger  fleet.Status
	Edges   []EdgeStats
	Budgets []pace.Status
	Recent  []Invalidation
}

// Stats returns a snapshot. Its counters are read one after another.
func (e *Engine) Stats() Stats {
	stats := Stats{
		Spaces: map[string]*Counts{}, Routes: map[string]*Counts{}, Operations: map[string]*Counts{},
		Budget:        e.memory.budget,
		Overhead:      e.memory.tables + e.ledger.Bytes(),
		InFlight:      e.memory.inFlight.Load(),
		Invalidations: e.invalidations.Load(),
		Expirations:   e.expirations.Load(),
		Recent:        e.recent.list(e),
	}
	if e.shared != nil {
		stats.Ledger = e.shared.Status()
	}
	for _, p := range e.purgers.all() {
		stats.Edges = append(stats.Edges, p.Stats())
	}
	e.operations.mu.Lock()
	for name, t := range e.operations.tallies {
		stats.Operations[name] = t.counts()
	}
	e.operations.mu.Unlock()

	e.spacesMu.Lock()
	add := func(l label, counts *Counts) {
		if addTo(stats.Spaces, l.name, counts); l.route != "" {
			addTo(stats.Routes, l.route, counts)
		}
	}
	for _, s := range e.spaces {
		add(label{s.Name, s.route}, s.counts())
	}
	for l, counts := range e.former {
		add(l, counts)
	}
	pacers := slices.Clone(e.pacers)
	e.spacesMu.Unlock()
	for _, p := range pacers {
		stats.Budgets = append(stats.Budgets, p.Status())
	}
	slices.SortStableFunc(stats.Budgets, func(a, b pace.Status) int { return cmp.Compare(a.Name, b.Name) })
	return stats
}

func addTo[K comparable](sums map[K]*Counts, name K, counts *Counts) {
	if sums[name] == nil {
		sums[name] = new(Counts)
	}
	sums[name].Add(counts)
}

// SetRoute has a space counted under a route too.
func (e *Engine) SetRoute(s *Space, route string) {
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	s.route = route
}

// reads returns a number that grows with every read.
func (e *Engine) reads() (n int64) {
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	for _, s := range e.spaces {
		n += s.reads()
	}
	for _, counts := range e.former {
		for _, answers := range counts.Answers {
			n += answers
		}
	}
	return n
}

// An Invalidation is larder.Invalidation, with its tags as they were given.
type Invalidation struct {
	At    time.Time
	Tags  []string
	Count int
	Soft  bool
	Took  time.Duration
	Error string
}

// recent is a ring of the last invalidations, which takes one without allocating.
type recent struct {
	mu    sync.Mutex
	made  int
	marks [50]recentMark
}

type recentMark struct {
	at, took Instant
	tags     [8]string
	count    int
	kind     ledger.Kind
	err      error
}

func (r *recent) add(mark *recentMark, tags []string) {
	mark.count = len(tags)
	copy(mark.tags[:], tags)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.marks[r.made%len(r.marks)] = *mark
	r.made++
}

func (r *recent) list(e *Engine) (list []Invalidation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range min(r.made, len(r.marks)) {
		m := &r.marks[(r.made-1-i)%len(r.marks)]
		made := Invalidation{At: e.Time(m.at), Tags: slices.Clone(m.tags[:min(m.count, len(m.tags))]), Count: m.count, Soft: m.kind == ledger.Soft, Took: m.took}
		if m.err != nil {
			made.Error = m.err.Error()
		}
		list = append(list, made)
	}
	return list
}
