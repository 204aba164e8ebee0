// Command store measures Larder on a real Redis beside rueidisaside, go-redis/cache
// and sturdyc, and prints the results as Markdown. It needs Linux and redis-server.
// Run it from bench/:
//
//	go run ./store
//	go run ./store -scenarios hit,fill -size 100000 -string -goroutines 1
//
// The caches take turns, so that a noisy moment does not land on one of them
// alone, and each has a Redis of its own. A run fails unless every read got its
// key's value from where the scenario intends.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
)

var ctx = context.Background()

var (
	only       = flag.String("scenarios", "hit,fill,memory,invalidate,frozen", "the scenarios to run, separated by commas")
	onlyCaches = flag.String("caches", "", "in hit, fill and frozen, the caches to run, separated by commas (default all)")
	rounds     = flag.Int("rounds", 7, "rounds for each cache")
	reads      = flag.Int("reads", 50_000, "reads in a round of hit or fill, up to 100 MB of values; memory makes 20 times as many")
	size       = flag.Int("size", 1000, "a value's size in bytes, as JSON")
	plain      = flag.Bool("string", false, "use strings as values, not structs")
	goroutines = flag.Int("goroutines", 64, "goroutines that read")
	fleets     = flag.String("nodes", "4,16,64", "the sizes of the fleets in invalidate")
	duration   = flag.Duration("duration", time.Second, "the length of a round of invalidate")
	delay      = flag.Duration("delay", 500*time.Microsecond, "the proxy's delay in each direction in invalidate")
	freeze     = flag.Duration("freeze", 4*time.Second, "how long Redis is frozen")
	profile    = flag.String("cpuprofile", "", "write a CPU profile to this file")
)

func main() {
	flag.Parse()
	if err := testserver.Run(run); err != nil {
		log.Fatal(err)
	}
}

func run(t testserver.T) {
	if *rounds < 1 || *goroutines < 1 || *size < 100 || *duration <= 0 || *freeze <= time.Second {
		t.Fatalf("-rounds and -goroutines must be at least 1, -size at least 100, -duration positive and -freeze over a second")
	}
	scenarios := scenariosFor(products(*size))
	if *plain {
		scenarios = scenariosFor(texts(*size))
	}
	names := strings.Split(*only, ",")
	for _, name := range names {
		if scenarios[name] == nil {
			t.Fatalf("there is no scenario %q", name)
		}
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		check(t, err)
		check(t, pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	for _, name := range names {
		scoped(t, scenarios[name])
		fmt.Println()
	}
}

func scenariosFor[V any](v *values[V]) map[string]func(testserver.T) {
	return map[string]func(testserver.T){
		"hit": v.storeHits, "fill": v.fills, "memory": v.memoryHits, "invalidate": invalidations, "frozen": v.frozen,
	}
}

// scoped stops the servers and closes the caches that f starts, as soon as it returns.
func scoped(t testserver.T, f func(testserver.T)) { check(t, testserver.Run(f)) }

func check(t testserver.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// header begins a table whose first columns are text, and the others figures.
func header(title string, text int, columns ...any) {
	fmt.Printf("%s\n\n", title)
	row(columns...)
	fmt.Println("|" + strings.Repeat("---|", text) + strings.Repeat("--:|", len(columns)-text))
}

func row(cells ...any) {
	for _, cell := range cells {
		if figure, ok := cell.(float64); ok {
			cell = fmt.Sprintf("%.2f", figure)
		}
		fmt.Printf("| %v ", cell)
	}
	fmt.Println("|")
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
