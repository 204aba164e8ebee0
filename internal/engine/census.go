package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"hash/maphash"
	"math"
	"math/bits"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/protect"
	"github.com/larder-cache/larder/store"
)

// This file tells operators what no counter does: the tags in memory, and the nodes of the fleet.

const (
	// SurveyPatience is how long an operator's question waits for the store.
	SurveyPatience = 2 * time.Second
	describeEvery  = 5 * time.Second
	// nodeSlots are the keys in which nodes describe themselves, since a store cannot list its keys.
	nodeSlots = store.MaxBatch
)

type census struct {
	tagsMu    sync.Mutex
	tags      int64
	tagsUntil Instant

	// deploy is nil while the engine's own holds.
	deploy atomic.Pointer[string]

	mu sync.Mutex
	// own is what this node last stored.
	own description
}

// A Node is larder.Node.
type Node struct {
	Name      string
	Deploy    string
	State     string
	Behind    uint64
	RoundTrip time.Duration
	Age       time.Duration
	Entries   int64
	Bytes     int64
}

// A description is a Node in the store.
type description struct {
	Node
	// ID tells apart the caches of one process.
	ID string
	At time.Time
}

// CountTags estimates the different tags in memory by linear counting, within about one per cent up to ten million.
func (e *Engine) CountTags() int64 {
	c := &e.census
	c.tagsMu.Lock()
	defer c.tagsMu.Unlock()
	began := e.Now()
	if began < c.tagsUntil {
		return c.tags
	}
	const size = 1 << 21
	seen, set := make([]uint64, size/64), 0
	for entry := range e.memory.entries.Values() {
		for _, tag := range entry.Tags {
			if !strings.HasPrefix(tag, "larder:") {
				bit := maphash.String(splitSeed, tag) % size
				seen[bit/64] |= 1 << (bit % 64)
			}
		}
	}
	for _, word := range seen {
		set += bits.OnesCount64(word)
	}
	c.tags = int64(math.Round(-size * math.Log(float64(max(1, size-set))/size)))
	c.tagsUntil = began + max(minSweepInterval, sweepRest*(e.Now()-began))
	return c.tags
}

var processName = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	return cmp.Or(host, "node") + "/" + strconv.Itoa(os.Getpid())
})

func (e *Engine) self() Node {
	node := Node{Name: processName(), Deploy: *cmp.Or(e.census.deploy.Load(), &e.Deploy), State: "alone"}
	e.spacesMu.Lock()
	for _, s := range e.spaces {
		node.Entries, node.Bytes = node.Entries+s.entries.Load(), node.Bytes+s.bytes.Load()
	}
	e.spacesMu.Unlock()
	if e.shared != nil {
		node.State = e.shared.Status().State
	}
	return node
}

func (e *Engine) slotKey(slot int) string { return e.Name + ":node:v1:" + strconv.Itoa(slot) }

// describeUntilClosed costs a node that is not being read nothing.
func (e *Engine) describeUntilClosed() {
	ticker := time.NewTicker(describeEvery)
	defer ticker.Stop()
	for slot, reads := rand.IntN(nodeSlots), int64(0); ; {
		select {
		case <-e.Closing():
			return
		case <-ticker.C:
		}
		own := description{Node: e.self(), ID: e.shared.node, At: time.Now()}
		own.RoundTrip, own.Behind = e.shared.Lag()
		e.census.mu.Lock()
		e.census.own = own
		e.census.mu.Unlock()
		if before := reads; e.shared.usable() {
			if reads = e.reads(); reads != before {
				slot = e.describe(slot, &own)
			}
		}
	}
}

// describe writes to a slot unless another node has it, and returns the one to use next time.
// A failure only leaves the node out of a list.
func (e *Engine) describe(slot int, own *description) int {
	ctx, cancel := context.WithTimeout(e.open, SurveyPatience)
	defer cancel()
	_ = protect.Call(func() error {
		held, err := e.shared.store.GetMany(ctx, []string{e.slotKey(slot)})
		if err != nil {
			return err
		}
		if other := new(description); json.Unmarshal(held[0], other) == nil && other.ID != own.ID {
			slot = rand.IntN(nodeSlots)
			return nil
		}
		value, _ := json.Marshal(own) // texts and numbers
		return e.shared.store.Write(ctx, []store.Write{{Key: e.slotKey(slot), Value: value, TTL: 3 * describeEvery}})
	})
	return slot
}

// Nodes returns this node, and then the others by name. It returns the first even with an error.
func (e *Engine) Nodes(ctx context.Context) ([]Node, error) {
	nodes := []Node{e.self()}
	if e.shared == nil {
		return nodes, nil
	}
	e.census.mu.Lock()
	nodes[0].RoundTrip, nodes[0].Behind = e.census.own.RoundTrip, e.census.own.Behind
	e.census.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, SurveyPatience)
	defer cancel()
	slots := make([]string, nodeSlots)
	for slot := range slots {
		slots[slot] = e.slotKey(slot)
	}
	values, err := e.shared.store.GetMany(ctx, slots)
	newest := map[string]description{} // one that has moved is in two slots for a while
	for _, value := range values {
		if d := new(description); json.Unmarshal(value, d) == nil && d.ID != e.shared.node && d.At.After(newest[d.ID].At) {
			newest[d.ID] = *d
		}
	}
	for _, d := range newest {
		d.Age = max(0, time.Since(d.At))
		nodes = append(nodes, d.Node)
	}
	slices.SortFunc(nodes[1:], func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes, err
}
