//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/store/storeurl"
)

// ordersVariable makes this program a node. It holds the node's orders, as JSON.
const ordersVariable = "LARDER_HISTORY_NODE"

const cacheName = "history"

// The nodes that differ from the default.
const (
	smallNode     = 2 // reads mostly from the store
	leaselessNode = 3
)

// A pace is how hard each node works.
type pace struct {
	// Each of the Readers makes a Burst of calls at each tick.
	Readers, Burst int
	WriteEvery     time.Duration
}

var (
	fullPace = pace{Readers: 16, Burst: 24, WriteEvery: 30 * time.Millisecond}
	// gentlePace leaves room for the race detector, and for other tests.
	gentlePace = pace{Readers: 3, Burst: 4, WriteEvery: 120 * time.Millisecond}
)

type orders struct {
	ID           int
	Board, Store string
	Seed         uint64
	pace
	// Calm says that no fault is coming.
	Calm bool
}

// obey gives work a cache and then exits, if the variable holds orders. Otherwise it does nothing.
func obey(variable string, work func(context.Context, orders, *larder.Cache) error) {
	text := os.Getenv(variable)
	if text == "" {
		return
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	if err := withCache(context.Background(), text, work); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func withCache(ctx context.Context, text string, work func(context.Context, orders, *larder.Cache) error) error {
	var o orders
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		return err
	}
	shared, err := storeurl.Open(ctx, o.Store)
	if err != nil {
		return err
	}
	defer shared.Close()
	config := larder.Config{Store: shared, Name: cacheName, Leaseless: o.ID == leaselessNode}
	if o.ID == smallNode {
		config.Memory, config.MaxEntries = 1<<20, 64
	}
	if o.Calm {
		config.StoreTimeout = 10 * time.Second // A busy machine is not an outage.
	}
	cache, err := larder.New(config)
	if err != nil {
		return err
	}
	defer cache.Close()
	return work(ctx, o, cache)
}

// A node is an application that uses the cache and checks its answers.
type node struct {
	orders
	board   *board
	post    *post
	cache   *larder.Cache
	queries [queries]*larder.Query[int, value]
	seen    [queries][items][maxParts]atomic.Uint64
}

func runNode(ctx context.Context, o orders, cache *larder.Cache) error {
	b, err := share[board](o.Board)
	if err != nil {
		return err
	}
	n := &node{orders: o, board: b, post: &b.posts[o.ID], cache: cache}
	if err := n.define(); err != nil {
		return err
	}
	var running sync.WaitGroup
	for i := range uint64(o.Readers) {
		running.Go(func() { n.keepReading(ctx, rand.New(rand.NewPCG(o.Seed, 1+i))) })
	}
	running.Go(func() { n.keepWriting(ctx, rand.New(rand.NewPCG(o.Seed, 0))) })
	running.Go(n.keepReporting)
	n.every(20*time.Millisecond, func() {
		if asked := n.post.asked.Load(); asked > n.post.confirmed.Load() {
			n.confirm(ctx)
			n.post.confirmed.Store(asked)
		}
	})
	running.Wait()
	return nil
}

// every calls f at each tick until the node is told to stop.
func (n *node) every(period time.Duration, f func()) {
	for ticks := time.Tick(period); !n.post.stop.Load(); <-ticks {
		f()
	}
}

func (n *node) keepReporting() {
	var reported int64
	n.every(50*time.Millisecond, func() {
		stats := n.cache.Stats()
		n.post.state.Store(int32(max(0, slices.Index(ledgerStates, stats.Ledger.State))))
		n.post.counts[storeHits].Add(stats.StoreHits - reported)
		reported = stats.StoreHits
	})
}

func (n *node) count(c counter) { n.post.counts[c].Add(1) }

// violation counts one, and describes the first few on standard output.
func (n *node) violation(format string, args ...any) {
	if n.post.counts[violations].Load() < 5 {
		fmt.Printf("%s node %d (%s): %s\n", time.Now().Format(clock), n.ID, n.cache.Stats().Ledger.State, fmt.Sprintf(format, args...))
	}
	n.count(violations)
}
