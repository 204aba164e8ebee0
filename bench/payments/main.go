// Command payments plays one seeded workload against two nodes of examples/payments, without the
// cache and with it, and prints the queries that Postgres counted as Markdown. Run it from bench/:
//
//	go run ./payments
//	go run ./payments -exact
//
// The workload is in workload.go. It lasts 15 minutes, and is played faster with lifetimes that
// are shorter by as much. A machine that cannot keep up gets more expiries, and the table says so.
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
	speed = flag.Float64("speed", 60, "how many times faster than real time to run")
	seed  = flag.Uint64("seed", 1, "the workload's seed")
	exact = flag.Bool("exact", false, "never serve provider or global statistics stale")
)

func main() {
	flag.Parse()
	if err := testserver.Run(run); err != nil {
		log.Fatal(err)
	}
}

type result struct {
	tally
	queries map[string]int
	took    time.Duration
}

// statistics includes the queries of warming.
func (r result) statistics() int {
	return r.queries[userStats] + r.queries[providerStats] + r.queries[globalStats] + r.queries["active"]
}

func run(t testserver.T) {
	if !(*speed >= 1 && *speed <= 1000) {
		t.Fatalf("-speed must be from 1 to 1000")
	}
	binary, postgres := build(t), testserver.StartPostgres(t, "-c", "shared_preload_libraries=pg_stat_statements")
	measure := func(share, speed float64, policies map[string]larder.Policy) (r result) {
		check(t, testserver.Run(func(t testserver.T) {
			database, redis := postgres.Database(t), testserver.StartRedis(t)
			nodes := [2]string{startNode(t, binary, database, redis.URL, policies), startNode(t, binary, database, redis.URL, policies)}
			steps, began := plan(*seed, share), time.Now()
			var err error
			r.tally, err = play(nodes, steps, speed)
			check(t, err)
			r.took, r.queries = time.Since(began), countQueries(t, database)
		}))
		return r
	}

	fmt.Printf("%d users make %d reads a second for %v, at %g times real speed: %.0f s if the machine keeps up.\n\n",
		users, readRate, span, *speed, span.Seconds() / *speed)
	fmt.Println("| cache | writes | history queries | statistics queries | user, provider, global | stale answers | hit p50, p99 | own writes missed | took |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
	without := measure(writeShare, math.Inf(1), noCache()) // nothing expires, so it needs no pace
	without.print("off", without)
	wrong := without.wrong
	for _, share := range []float64{writeShare, writeShare / 10, writeShare * 5} {
		with := measure(share, *speed, policies(*speed))
		with.print("on", without)
		wrong += with.wrong
	}
	if wrong > 0 {
		t.Fatalf("%d reads did not show their user's last write", wrong)
	}
}

func (r result) print(cache string, without result) {
	reads := 0
	for _, n := range r.answers {
		reads += n
	}
	hits := ""
	if len(r.hits) > 0 {
		hits = fmt.Sprintf("%.2f, %.2f ms", stat.Percentile(r.hits, 50).Seconds()*1e3, stat.Percentile(r.hits, 99).Seconds()*1e3)
	}
	fmt.Printf("| %s | %.1f%% | %s | %s | %d, %d, %d | %d | %s | %d of %d | %.0f s |\n", cache, 100*float64(r.writes)/float64(reads+r.writes),
		fall(r.queries[history], without.queries[history]), fall(r.statistics(), without.statistics()),
		r.queries[userStats], r.queries[providerStats], r.queries[globalStats], r.answers["STALE"], hits, r.wrong, r.checked, r.took.Seconds())
}

func fall(queries, without int) string {
	if queries == without {
		return fmt.Sprint(queries)
	}
	return fmt.Sprintf("%d (%.1f%%)", queries, 100*float64(queries-without)/float64(without))
}

func check(t testserver.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}
