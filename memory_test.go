package larder_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// sized defines a query whose values have a size, and that many tags of their own.
func sized(cache *larder.Cache, size, tags int) *larder.Query[int, string] {
	return larder.Define(cache, "q", larder.Long, func(ctx context.Context, key int) (string, error) {
		for i := range tags {
			larder.Tag(ctx, fmt.Sprint("tag:", key, ":", i))
		}
		return strings.Repeat("x", size), nil
	})
}

func TestMemoryStaysInBudget(t *testing.T) {
	const budget = 2 << 20
	const runtimeBytes = 64 << 10 // for the goroutines and threads that the runtime keeps for reuse
	for _, load := range []struct {
		name                    string
		keys, size, tags, marks int
	}{
		{name: "small values", keys: 30_000, size: 8},
		{name: "middling values", keys: 4000, size: 5000},
		{name: "large values", keys: 100, size: 300_000},
		{name: "many tags", keys: 1500, size: 8, tags: 100},
		{name: "many invalidations", keys: 10_000, size: 1000, tags: 1, marks: 10},
	} {
		inBubble(t, load.name, func(t *testing.T) {
			before := liveHeap()
			cache := newCache(t, larder.Config{Memory: budget})
			q := sized(cache, load.size, load.tags)
			for key := range load.keys {
				noError(t, get(t.Context(), q, key).Err)
				pass(0) // or the sweeper and otter's goroutines queue up behind this loop
				for i := range load.marks {
					mark := []func(context.Context, ...string) error{cache.Invalidate, cache.Expire}[i%2]
					noError(t, mark(t.Context(), strconv.Itoa(key*load.marks+i)))
				}
			}
			pass(0)
			stats := cache.Stats()
			counted, heap := stats.Bytes+stats.OverheadBytes+stats.InFlightBytes, liveHeap()-before
			t.Logf("%d entries, %d bytes counted, %d on the heap", stats.Entries, counted, heap)
			if counted > budget || heap > budget+runtimeBytes || counted < budget/2 {
				t.Errorf("the budget is %d", budget)
			}
		})
	}
}

func TestEntriesAreWeighedHonestly(t *testing.T) {
	for _, load := range []struct{ size, tags int }{{0, 0}, {200, 1}, {200, 20}} {
		inBubble(t, fmt.Sprintf("%+v", load), func(t *testing.T) {
			cache := newCache(t, larder.Config{Memory: 64 << 20})
			q := sized(cache, load.size, load.tags)
			before := liveHeap()
			const entries = 5000
			for key := range entries {
				get(t.Context(), q, key)
				pass(0)
			}
			counted, heap := cache.Stats().Bytes/entries, (liveHeap()-before)/entries
			t.Logf("an entry is counted as %d bytes, and takes %d", counted, heap)
			if counted < heap || counted > heap*5/4 {
				t.Error("the count must cover the heap, and be within a quarter of it")
			}
		})
	}
}

func TestMemoryLimits(t *testing.T) {
	inBubble(t, "a value over half the budget is served, not kept, and logged", func(t *testing.T) {
		var log journal
		cache, q, o := newQuery(t, larder.Config{Memory: 1 << 20, Logger: log.logger()}, minute)
		huge := strings.Repeat("x", 600_000)
		get(t.Context(), q, "k")
		noError(t, q.Set(t.Context(), "k", huge))
		log.want(t, 1, "level=WARN", "larger than half")
		want(t, peek(t, q, "k"), 0, "")
		pass(time.Minute)
		o.set(huge)
		for range 2 {
			same(t, "served", (<-start(t.Context(), q, "k")).Value == huge, true)
		}
		same(t, "entries", cache.Stats().Entries, 0)
		log.want(t, 2, "level=WARN", "larger than half")
	})

	for _, limit := range []int{1, 10, 1000} {
		inBubble(t, fmt.Sprint("MaxEntries of ", limit), func(t *testing.T) {
			cache, q, _ := newQuery(t, larder.Config{Memory: 2 << 20, MaxEntries: limit}, minute)
			noError(t, cache.Invalidate(t.Context(), numbered(10_000)...)) // a full ledger takes none of them
			for _, key := range numbered(3 * limit) {
				get(t.Context(), q, key)
			}
			pass(0)
			same(t, "entries", cache.Stats().Entries, int64(limit))
		})
	}

	inBubble(t, "spent entries go without being read", func(t *testing.T) {
		cache, q, _ := newQuery(t, larder.Config{}, resilient)
		getMany(t.Context(), q, numbered(10)...)
		pass(time.Hour)
		same(t, "entries", cache.Stats().Entries, 10)
		pass(time.Minute + 10*time.Second)
		same(t, "entries", cache.Stats().Entries, 0)
	})
}
