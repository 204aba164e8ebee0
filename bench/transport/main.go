// Command transport times hits of httpcache.Transport beside those of
// gregjones/httpcache, and a query's hits with and without a budget. It prints
// the results as Markdown. Run it from bench/:
//
//	go run ./transport
//	go run ./transport -rounds 3 -duration 100ms
//
// The contenders take turns, so that a noisy moment does not land on one of them
// alone. A run fails unless every timed read was a hit, and gave the whole value.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"runtime"
	"slices"
	"time"

	"github.com/larder-cache/larder/bench/internal/stat"
	"github.com/larder-cache/larder/internal/testserver"
)

var (
	rounds   = flag.Int("rounds", 9, "rounds for each contender")
	duration = flag.Duration("duration", 500*time.Millisecond, "the length of a round")
)

// urls is how many responses, or values, are read in turn.
const urls = 64

func main() {
	flag.Parse()
	if err := testserver.Run(run); err != nil {
		log.Fatal(err)
	}
}

func run(t testserver.T) {
	if *rounds < 1 || *duration <= 0 || *duration > maxAge/2 {
		t.Fatalf("-rounds must be at least 1, and -duration positive and at most %v", maxAge/2)
	}
	for _, size := range []int{1000, 100_000} {
		compare(t, fmt.Sprintf("Transport hits, %d KB of JSON read to the end", size/1000),
			contender{"Larder", hitsOf(size, larderTransport)}, contender{"gregjones/httpcache", hitsOf(size, gregjonesTransport)})
	}
	compare(t, "Query.Get hits", contender{"no budget", queryHits(false)}, contender{"with a budget", queryHits(true)})
}

type contender struct {
	name  string
	setup setup
}

// A setup makes an empty cache. It returns a way to read one of the urls, and the count of calls to the origin.
type setup func(t testserver.T) (read func(i int) error, calls func() int64)

// A sample is one round's figures for each read.
type sample struct{ ns, allocations, bytes float64 }

// compare has the contenders take turns, and prints their medians.
func compare(t testserver.T, title string, contenders ...contender) {
	samples := make([][]sample, len(contenders))
	// Round 0 is a warm-up.
	for round := range *rounds + 1 {
		for turn := range contenders {
			i := (turn + round) % len(contenders)
			var s sample
			if err := testserver.Run(func(t testserver.T) { s = measure(t, contenders[i].setup) }); err != nil {
				t.Fatalf("%s: %v", contenders[i].name, err)
			}
			if round > 0 {
				samples[i] = append(samples[i], s)
			}
		}
	}

	fmt.Printf("%s\n\n", title)
	fmt.Println("| cache | ns per hit | fastest to slowest round | this ÷ the first | allocations | bytes allocated |")
	fmt.Println("|---|--:|--:|--:|--:|--:|")
	var first float64
	for i, c := range contenders {
		var ns, allocations, bytes []float64
		for _, s := range samples[i] {
			ns, allocations, bytes = append(ns, s.ns), append(allocations, s.allocations), append(bytes, s.bytes)
		}
		median := stat.Median(ns)
		first = cmp.Or(first, median)
		fmt.Printf("| %s | %.0f | %.0f to %.0f | %.2f | %.0f | %.0f |\n", c.name, median, slices.Min(ns), slices.Max(ns),
			median/first, stat.Median(allocations), stat.Median(bytes))
	}
	fmt.Println()
}

// measure fills a new cache, and reads it from one goroutine for a round.
func measure(t testserver.T, setup setup) sample {
	read, calls := setup(t)
	readAll := func() {
		for i := range urls {
			check(t, read(i))
		}
	}
	readAll()
	runtime.GC()

	var before, after runtime.MemStats
	var reads float64
	runtime.ReadMemStats(&before)
	began := time.Now()
	for ; reads == 0 || time.Since(began) < *duration; reads += urls {
		readAll()
	}
	elapsed := time.Since(began)
	runtime.ReadMemStats(&after)
	if calls() != urls {
		t.Fatalf("the origin was called %d times for %d values", calls(), urls)
	}
	return sample{float64(elapsed) / reads, float64(after.Mallocs-before.Mallocs) / reads, float64(after.TotalAlloc-before.TotalAlloc) / reads}
}

func check(t testserver.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}
