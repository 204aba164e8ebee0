package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/bench/internal/stat"
	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
)

func invalidations(t testserver.T) {
	header("Invalidate, in turns with a PING over the same path at the same pace. Times are in ms, over all rounds.", 3,
		"nodes", "path", "pace", "calls a second", "p50", "p99", "PING p50", "PING p99", "p99 ÷ PING p50", "p99 ÷ PING p99",
		"Redis CPU, % of a core", "Redis commands a second", "errors")
	for text := range strings.SplitSeq(*fleets, ",") {
		nodes, err := strconv.Atoi(text)
		if err != nil || nodes < 1 {
			t.Fatalf("-nodes has %q", text)
		}
		for _, proxied := range []bool{false, true} {
			scoped(t, func(t testserver.T) { invalidateFleet(t, nodes, proxied) })
		}
	}
	fmt.Println("\nAll the nodes, and the proxy, are in this process, and share the machine's cores with Redis.")
}

func invalidateFleet(t testserver.T, count int, proxied bool) {
	server := testserver.StartRedis(t)
	addr, path := server.Addr, "loopback"
	if proxied {
		proxy := testserver.StartProxy(t, addr)
		proxy.Delay(*delay)
		addr, path = proxy.Addr, fmt.Sprintf("%v each way", *delay)
	}
	nodes := make([]*node, count)
	for i := range nodes {
		nodes[i] = startNode(t, "redis://"+addr)
	}
	time.Sleep(store.LeasePeriod + 500*time.Millisecond) // Invalidate waits out an epoch's first period

	var made atomic.Int64
	invalidate := func() error {
		n := int(made.Add(1))
		return nodes[n%count].cache.Invalidate(ctx, keyOf(n))
	}
	client := newRueidis(t, addr)
	ping := func() error { return client.Do(ctx, client.B().Ping().Build()).Error() }

	for _, pace := range []struct {
		name string
		run  func(*calls, func() error)
	}{{"one at a time", (*calls).inTurn}, {"1,000 a second", (*calls).everyMillisecond}} {
		var pings, invalidates calls
		var rates, cpu, commands []float64
		for range *rounds {
			pace.run(&pings, ping)
			before, began := len(invalidates.times), time.Now()
			did := counted(t, server, func() { pace.run(&invalidates, invalidate) })
			seconds := time.Since(began).Seconds()
			rates = append(rates, float64(len(invalidates.times)-before)/seconds)
			cpu, commands = append(cpu, 100*did.cpuSeconds/seconds), append(commands, did.commands/seconds)
			for _, n := range nodes {
				if renewed := n.renewed.Load(); renewed == nil || renewed.Before(began) {
					t.Fatalf("a node took no lease during a round, so Invalidate did not wait for it")
				}
			}
		}
		p99, pingP50, pingP99 := invalidates.percentile(99), pings.percentile(50), pings.percentile(99)
		row(count, path, pace.name, int(stat.Median(rates)), invalidates.percentile(50), p99, pingP50, pingP99, p99/pingP50, p99/pingP99,
			int(stat.Median(cpu)), int(stat.Median(commands)), invalidates.errors+pings.errors)
	}
}

// A node is a cache with a store of its own, whose leases it watches.
type node struct {
	store.Shared
	cache   *larder.Cache
	renewed atomic.Pointer[time.Time]
}

func (n *node) Sync(ctx context.Context, name string, request store.Request) (store.Update, error) {
	update, err := n.Shared.Sync(ctx, name, request)
	if err == nil && request.Lease != "" && !request.Release {
		n.renewed.Store(new(time.Now()))
	}
	return update, err
}

// startNode starts a node that reads ten times a second, since an idle one gives its lease up.
func startNode(t testserver.T, url string) *node {
	n := &node{Shared: openStore(t, url)}
	n.cache = newLarder(t, larder.Config{Store: n})
	query := larder.Define(n.cache, "menu", larder.Policy{MaxAge: ttl}, func(_ context.Context, key string) (string, error) { return key, nil })
	reading, stop := context.WithCancel(ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		for ; reading.Err() == nil; time.Sleep(100 * time.Millisecond) {
			_, _ = query.Get(reading, "main") // all that matters is the lease, which is checked
		}
	})
	t.Cleanup(func() {
		stop()
		reader.Wait()
	})
	return n
}

// calls collects the times that calls took, failed ones too.
type calls struct {
	mu     sync.Mutex
	times  []time.Duration
	errors int
}

func (c *calls) time(call func() error) {
	began := time.Now()
	err := call()
	took := time.Since(began)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.times = append(c.times, took)
	if err != nil {
		c.errors++
	}
}

func (c *calls) percentile(p int) float64 { return milliseconds(stat.Percentile(c.times, p)) }

func (c *calls) inTurn(call func() error) {
	for began := time.Now(); time.Since(began) < *duration; {
		c.time(call)
	}
}

// everyMillisecond starts each call when it is due, whether or not the earlier ones have returned.
func (c *calls) everyMillisecond(call func() error) {
	var running sync.WaitGroup
	began := time.Now()
	for due := time.Duration(0); due < *duration; due += time.Millisecond {
		time.Sleep(due - time.Since(began))
		running.Go(func() { c.time(call) })
	}
	running.Wait()
}
