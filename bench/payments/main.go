// Command payments plays one seeded workload against two nodes of examples/payments, without the
// cache and with it, and prints the queries that Postgres counted as Markdown. Run it from bench/:
//
//	go run ./payments
//	go run ./payments -writes 10 -exact
//
// The workload is in workload.go. It lasts 15 minutes, and is played faster with lifetimes that
// are shorter by as much. A machine that cannot keep up gets more expiries, and the first line shows it.
//
// It needs Linux, Postgres with pg_stat_statements, and redis-server. Everything listens on loopback.
package main

import (
	"flag"
	"fmt"
	"log"
	"math"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/bench/internal/stat"
	"github.com/larder-cache/larder/internal/testserver"
)

var (
	writes = flag.Float64("writes", 2, "the `percent` of all requests that are writes")
	speed  = flag.Float64("speed", 30, "how many times faster than real time to run")
	seed   = flag.Uint64("seed", 1, "the workload's seed")
	rewarm = flag.Duration("rewarm", time.Minute, "how often users' statistics are warmed again; 0 for never")
	exact  = flag.Bool("exact", false, "never serve provider or global statistics stale")
)

func main() {
	flag.Parse()
	if err := testserver.Run(run); err != nil {
		log.Fatal(err)
	}
}

type result struct {
	tally
	queries   map[string]int
	took      time.Duration
	hitsAlone []time.Duration
}

// statistics includes the queries of warming.
func (r result) statistics() int {
	return r.queries[userStats] + r.queries[providerStats] + r.queries[globalStats] + r.queries["active"]
}

func run(t testserver.T) {
	if !(*speed >= 1 && *speed <= 1000 && *writes >= 0 && *writes <= 30) {
		t.Fatalf("-speed must be from 1 to 1000, and -writes from 0 to 30")
	}
	binary, postgres := build(t), testserver.StartPostgres(t, "-c", "shared_preload_libraries=pg_stat_statements")
	steps := plan(*seed, *writes/100)
	measure := func(speed float64, policies map[string]larder.Policy) (r result) {
		check(t, testserver.Run(func(t testserver.T) {
			database, redis := postgres.Database(t), testserver.StartRedis(t)
			every := time.Duration(float64(*rewarm) / speed) // never, without the cache
			nodes := [2]string{startNode(t, binary, database, redis.URL, policies, every), startNode(t, binary, database, redis.URL, policies, every)}
			began := time.Now()
			var err error
			r.tally, err = play(nodes, steps, speed)
			check(t, err)
			if r.took, r.queries = time.Since(began), countQueries(t, database); len(r.hits) > 0 {
				r.hitsAlone, err = readAlone(nodes, steps[:3000])
				check(t, err)
			}
		}))
		return r
	}

	without := measure(math.Inf(1), noCache()) // nothing expires, so it needs no pace
	with := measure(*speed, policies(*speed))
	fmt.Printf("%d users, %d reads and %d writes in %v, played in %.0f s (the aim was %.0f s).\n\n",
		users, len(steps), with.writes, span, with.took.Seconds(), span.Seconds() / *speed)
	fmt.Println("| queries | without the cache | with it | fewer by |\n|---|--:|--:|--:|")
	row(history, without.queries[history], with.queries[history])
	row("all statistics", without.statistics(), with.statistics())
	for _, name := range endpoints[1:] {
		row(name, without.queries[name], with.queries[name])
	}
	fmt.Printf("\nAnswers: %d HIT, %d STALE, %d MISS.\n", with.answers["HIT"], with.answers["STALE"], with.answers["MISS"])
	fmt.Printf("Hits over HTTP: %s in the run; %s one at a time.\n", percentiles(with.hits), percentiles(with.hitsAlone))
	fmt.Printf("Of %d reads by a user who had written, %d did not show the write.\n", with.checked, with.wrong)
	if with.wrong+without.wrong > 0 {
		t.Fatalf("users did not read their own writes")
	}
}

func row(name string, without, with int) {
	fmt.Printf("| %s | %d | %d | %.1f%% |\n", name, without, with, 100*float64(without-with)/float64(without))
}

func percentiles(times []time.Duration) string {
	if len(times) == 0 {
		return "none"
	}
	return fmt.Sprintf("p50 %.2f ms, p99 %.2f ms", stat.Percentile(times, 50).Seconds()*1e3, stat.Percentile(times, 99).Seconds()*1e3)
}

func check(t testserver.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}
