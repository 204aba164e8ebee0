package main

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder/bench/internal/stat"
	"github.com/larder-cache/larder/internal/testserver"
)

// A contender is one cache, set up for a scenario.
type contender struct {
	name  string
	round func(t testserver.T) sample
}

// A sample is one round.
type sample struct {
	reads       int
	elapsed     time.Duration
	allocations uint64
	redis       counters
}

// compare has the contenders take turns, and prints their medians. Ratios are to the first.
func compare(t testserver.T, title string, contenders []contender) {
	samples := make([][]sample, len(contenders))
	// Round 0 is a warm-up.
	for round := range *rounds + 1 {
		for turn := range contenders {
			i := (turn + round) % len(contenders)
			var s sample
			if err := testserver.Run(func(t testserver.T) { s = contenders[i].round(t) }); err != nil {
				t.Fatalf("%s: %v", contenders[i].name, err)
			}
			if round > 0 {
				samples[i] = append(samples[i], s)
			}
		}
	}

	header(title, 1, "cache", "reads a second", "slowest to fastest round", "the first's rate ÷ this", "ns per read",
		"allocations", "Redis commands", "Redis network reads", "keys found in Redis", "Redis CPU, µs")
	var first float64
	for i, c := range contenders {
		perRead := func(total func(sample) float64) (each []float64) {
			for _, s := range samples[i] {
				each = append(each, total(s)/float64(s.reads))
			}
			return each
		}
		times := perRead(func(s sample) float64 { return float64(s.elapsed) })
		ns := stat.Median(times)
		first = cmp.Or(first, ns)
		row(c.name, int(1e9/ns), fmt.Sprintf("%.0f to %.0f", 1e9/slices.Max(times), 1e9/slices.Min(times)), ns/first, int(ns),
			stat.Median(perRead(func(s sample) float64 { return float64(s.allocations) })),
			stat.Median(perRead(func(s sample) float64 { return s.redis.commands })),
			stat.Median(perRead(func(s sample) float64 { return s.redis.networkReads })),
			stat.Median(perRead(func(s sample) float64 { return s.redis.found })),
			stat.Median(perRead(func(s sample) float64 { return s.redis.cpuSeconds * 1e6 })))
	}
	fmt.Println("\nThe last five columns are per read. Commands include those that scripts run.")
}

// measure times work, which makes that many reads.
func measure(t testserver.T, server *testserver.Redis, reads int, work func()) sample {
	s := sample{reads: reads}
	runtime.GC()
	var before, after runtime.MemStats
	s.redis = counted(t, server, func() {
		runtime.ReadMemStats(&before)
		began := time.Now()
		work()
		s.elapsed = time.Since(began)
		runtime.ReadMemStats(&after)
	})
	s.allocations = after.Mallocs - before.Mallocs
	return s
}

// readAll reads each key once. No two goroutines share a key, so no cache can join their reads.
func readAll(t testserver.T, r reader, keys []string, goroutines int) {
	errs := make([]error, goroutines)
	var readers sync.WaitGroup
	for g := range goroutines {
		readers.Go(func() {
			var err error
			for i := g; i < len(keys) && err == nil; i += goroutines {
				err = r.get(keys[i])
			}
			errs[g] = err
		})
	}
	readers.Wait()
	check(t, cmp.Or(errs...))
}

func keysFrom(first, count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = keyOf(first + i)
	}
	return keys
}
