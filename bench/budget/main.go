// Command budget puts a fleet of caches in front of an origin with a
// BigCommerce-style quota, asks for ten times what the quota can refresh, and
// prints what the origin and the readers saw as Markdown. Run it from bench/:
//
//	go run ./budget
//	go run ./budget -fleets learned,varnish -duration 4s -pages 20
//
// Every page is fresh for a second, and may be served stale for an hour. Each
// node is first given every page, within the quota. Larder's nodes share a
// Redis; those of Varnish and nginx have nothing to share through.
//
// It needs Linux, redis-server, varnishd and nginx. Everything listens on loopback.
package main

import (
	"flag"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/larder-cache/larder/bench/internal/stat"
	"github.com/larder-cache/larder/internal/testserver"
)

var (
	only     = flag.String("fleets", "learned,configured,both,varnish,nginx", "the fleets to run, separated by commas")
	nodes    = flag.Int("nodes", 4, "nodes in a fleet")
	requests = flag.Int("requests", 20, "calls that the origin allows in a period")
	per      = flag.Duration("per", 2*time.Second, "the origin's period")
	latency  = flag.Duration("latency", 20*time.Millisecond, "how long the origin takes to answer")
	pages    = flag.Int("pages", 100, "pages that are read")
	rate     = flag.Int("rate", 400, "reads a second, over all nodes and pages")
	duration = flag.Duration("duration", 20*time.Second, "how long the pages are read for: a whole number of periods")
	binary   = flag.String("larder", "", "the larder binary (default: build this checkout's)")
)

func main() {
	flag.Parse()
	if err := testserver.Run(run); err != nil {
		log.Fatal(err)
	}
}

func run(t testserver.T) {
	if min(*nodes, *requests, *pages, *rate) < 1 || *per <= 0 || *duration < max(*per, time.Second) || *duration%*per != 0 {
		t.Fatalf("-nodes, -requests, -pages and -rate must be at least 1, and -duration at least a second and a whole number of -per")
	}
	names := strings.Split(*only, ",")
	for _, name := range names {
		f, ok := fleets[name]
		if !ok {
			t.Fatalf("there is no fleet %q", name)
		}
		if f.program != "" {
			installed(t, f.program)
		} else if *binary == "" {
			*binary = buildLarder(t)
		}
	}

	results := make([]result, len(names))
	for i, name := range names {
		log.Printf("running %s", name)
		if err := testserver.Run(func(t testserver.T) { results[i] = measure(t, fleets[name]) }); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}

	quota := *requests * int(*duration / *per)
	fmt.Printf("%d nodes, %d pages, %d reads a second for %v. The origin allows %d calls in %v, which is %d in all.\n\n",
		*nodes, *pages, *rate, *duration, *requests, *per, quota)
	fmt.Println("| fleet | origin calls | 429s from the origin | reads | failed reads | quota used | median age | p99 age | 429s while warming |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
	for i, r := range results {
		fmt.Printf("| %s | %d | %d | %d | %d | %.1f%% | %s | %s | %d |\n", fleets[names[i]].title, r.calls, r.refused,
			len(r.ages)+r.failed, r.failed, 100*float64(r.served)/float64(quota), age(r.ages, 50), age(r.ages, 99), r.refusedWarming)
	}
	fmt.Println("\nAn answer's age is the time since the origin made it or, if that was during warming, since the reads began.")
}

func age(ages []time.Duration, percentile int) string {
	if len(ages) == 0 {
		return "none"
	}
	return fmt.Sprintf("%.1f s", stat.Percentile(ages, percentile).Seconds())
}

func check(t testserver.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}
