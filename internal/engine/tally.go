package engine

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// A Tally counts reads. A hit costs one addition, and all else is off its path.
type Tally struct {
	// Name is set in that of a GraphQL operation.
	Name string

	hits                           stripedCounter
	answers                        [statusCount]atomic.Int64
	reasons                        [maxReasons]atomic.Int64
	waits                          liveHistogram
	storeHits, storeErrors, passes atomic.Int64

	loadTimes      liveHistogram
	failures       atomic.Int64
	entries, bytes atomic.Int64
	// invalidated counts the entries that left memory for that reason, and unread those of them that nobody had read.
	invalidated, unread atomic.Int64
	splits              splits
}

// CountHit records a hit in memory.
func (t *Tally) CountHit() { t.hits.increment() }

// A Count is how one read went.
type Count struct {
	// Status is zero for an error. Reason is a constant, and is needed unless it is Hit.
	Status Status
	Reason string
	// FromStore is set for a hit that waited for the store.
	FromStore bool
	// Passed is set for a request that went to the origin without a load.
	Passed bool
	// Waited is set if memory could not answer, and Took is then how long the read took.
	Waited bool
	Took   time.Duration
}

// Count records one read.
func (t *Tally) Count(c Count) {
	if c.Waited {
		t.waits.observe(c.Took)
	}
	if c.Passed {
		t.passes.Add(1)
	}
	if c.Status != Hit {
		t.answers[c.Status].Add(1)
		t.reasons[reasonID(c.Reason)].Add(1)
		return
	}
	if t.hits.increment(); c.FromStore {
		t.storeHits.Add(1)
	}
}

// Counts are the sum of some tallies.
type Counts struct {
	Answers                [statusCount]int64 // by Status
	Reasons                map[string]int64
	Waits, LoadTimes       Histogram
	StoreHits, StoreErrors int64
	Failures, Passes       int64
	Entries, Bytes         int64
	Invalidated, Unread    int64
	// Split is that of the tally with the most variants.
	Split Split
}

// Add adds other counts.
func (c *Counts) Add(other *Counts) {
	for status, n := range other.Answers {
		c.Answers[status] += n
	}
	for reason, n := range other.Reasons {
		if c.Reasons == nil {
			c.Reasons = map[string]int64{}
		}
		c.Reasons[reason] += n
	}
	c.Waits.Add(other.Waits)
	c.LoadTimes.Add(other.LoadTimes)
	c.StoreHits, c.StoreErrors, c.Failures = c.StoreHits+other.StoreHits, c.StoreErrors+other.StoreErrors, c.Failures+other.Failures
	c.Entries, c.Bytes, c.Passes = c.Entries+other.Entries, c.Bytes+other.Bytes, c.Passes+other.Passes
	c.Invalidated, c.Unread = c.Invalidated+other.Invalidated, c.Unread+other.Unread
	if other.Split.Variants > c.Split.Variants {
		c.Split = other.Split
	}
}

// counts reads the counters one after another.
func (t *Tally) counts() *Counts {
	c := &Counts{
		StoreHits:   t.storeHits.Load(), // before the hits, which are counted first and include these
		StoreErrors: t.storeErrors.Load(), Failures: t.failures.Load(), Entries: t.entries.Load(), Bytes: t.bytes.Load(),
		Passes: t.passes.Load(), Unread: t.unread.Load(), Invalidated: t.invalidated.Load(),
		Waits: t.waits.read(), LoadTimes: t.loadTimes.read(), Split: t.splits.worst(), Reasons: map[string]int64{},
	}
	for status := range t.answers {
		c.Answers[status] = t.answers[status].Load()
	}
	c.Answers[Hit] = t.hits.sum()
	for id := range t.reasons {
		if n := t.reasons[id].Load(); n > 0 {
			c.Reasons[*reasons.names[id].Load()] = n
		}
	}
	return c
}

func (t *Tally) reads() int64 {
	n := t.hits.sum()
	for status := range t.answers {
		n += t.answers[status].Load()
	}
	return n
}

// operations holds a tally for each name of a GraphQL operation.
type operations struct {
	mu      sync.Mutex
	tallies map[string]*Tally
}

// Clients choose the names.
const (
	maxOperations    = 200
	maxOperationName = 100
)

// Operation returns the tally of the GraphQL operations with a name.
func (e *Engine) Operation(name string) *Tally {
	o := &e.operations
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case name == "":
		name = "(anonymous)"
	case len(name) > maxOperationName || (o.tallies[name] == nil && len(o.tallies) >= maxOperations):
		name = "(other)"
	}
	if o.tallies[name] == nil {
		if o.tallies == nil {
			o.tallies = map[string]*Tally{}
		}
		name = strings.Clone(name) // or it would keep its whole document
		o.tallies[name] = &Tally{Name: name}
	}
	return o.tallies[name]
}

// StandIn begins the path of each request that stands for a GraphQL operation. No site
// has such paths, so a CDN that is purged by path is never taken to reach a query through one.
const StandIn = "/~gql/"

// A server's operation must not be given the reads that its resolvers make as clients.
type operationKey struct {
	OwnKey
	client bool
}

// WithOperation returns a context whose request, a server's or a client's, is also counted in a tally.
func WithOperation(ctx context.Context, client bool, t *Tally) context.Context {
	return context.WithValue(ctx, operationKey{client: client}, t)
}

// OperationOf returns what WithOperation was given, or nil.
func OperationOf(ctx context.Context, client bool) *Tally {
	t, _ := ctx.Value(operationKey{client: client}).(*Tally)
	return t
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
