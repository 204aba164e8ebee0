// Command library measures Larder's typed API beside otter, theine, sturdyc and
// go-redis/cache, and prints the results as Markdown. Run it from bench/:
//
//	go run ./library
//	go run ./library -scenarios hit,miss -rounds 5
//
// The caches take turns, so that a noisy moment does not land on one of them
// alone. A round counts only if every read got its value and the loader ran as
// often as the scenario intends.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/larder-cache/larder/bench/internal/stat"
)

// A scenario is one kind of work, done by each of several contenders.
type scenario struct {
	name, title string
	// reads is the work of each goroutine in a round.
	reads, goroutines int
	// loadsEach is set if each read must call the loader; otherwise none may.
	loadsEach bool
	// prepare returns Larder first.
	prepare func() []contender
}

// A contender is one cache, set up for a scenario.
type contender struct {
	name string
	// run makes the reads numbered from first up to end.
	run   func(first, end int)
	close func()
}

func main() {
	only := flag.String("scenarios", "", "the scenarios to run, separated by commas (default all)")
	rounds := flag.Int("rounds", 15, "rounds for each cache")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()
	chosen := scenarios
	if *only != "" {
		chosen = nil
		for name := range strings.SplitSeq(*only, ",") {
			i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
			if i < 0 {
				log.Fatalf("there is no scenario %q", name)
			}
			chosen = append(chosen, scenarios[i])
		}
	}
	if *rounds < 1 {
		log.Fatal("-rounds must be at least 1")
	}
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}

	fmt.Println("| scenario | cache | ns per key | fastest to slowest round | allocations per key | Larder's rate ÷ this |")
	fmt.Println("|---|---|--:|--:|--:|--:|")
	for _, s := range chosen {
		s.report(*rounds)
	}
}

func (s scenario) report(rounds int) {
	contenders := s.prepare()
	times, allocations := make([][]float64, len(contenders)), make([][]float64, len(contenders))
	// Round 0 is a warm-up.
	for round := range rounds + 1 {
		for turn := range contenders {
			i := (turn + round) % len(contenders)
			if ns, allocated := s.measure(contenders[i], round); round > 0 {
				times[i], allocations[i] = append(times[i], ns), append(allocations[i], allocated)
			}
		}
	}
	for i, c := range contenders {
		title, ratio := s.title, ""
		if i > 0 {
			title, ratio = "", fmt.Sprintf("%.2f", stat.Median(times[i])/stat.Median(times[0]))
		}
		fmt.Printf("| %s | %s | %.0f | %.0f to %.0f | %.2f | %s |\n",
			title, c.name, stat.Median(times[i]), slices.Min(times[i]), slices.Max(times[i]), stat.Median(allocations[i]), ratio)
		if c.close != nil {
			c.close()
		}
	}
}

// measure returns the elapsed time and the allocations of one round, for each key read.
func (s scenario) measure(c contender, round int) (ns, allocations float64) {
	runtime.GC()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	loadsBefore, began := loads.Load(), time.Now()
	var readers sync.WaitGroup
	for g := range s.goroutines {
		first := (round*s.goroutines + g) * s.reads
		readers.Go(func() { c.run(first, first+s.reads) })
	}
	readers.Wait()
	elapsed := time.Since(began)
	runtime.ReadMemStats(&after)

	total, want := s.reads*s.goroutines, 0
	if s.loadsEach {
		want = total
	}
	if got := int(loads.Load() - loadsBefore); got != want {
		log.Fatalf("%s, %s: %d loads, want %d", s.name, c.name, got, want)
	}
	return float64(elapsed) / float64(total), float64(after.Mallocs-before.Mallocs) / float64(total)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
