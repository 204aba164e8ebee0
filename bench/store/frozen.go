package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
)

// readPause keeps the cores idle, so that a long read is a wait for Redis and not for its turn to run.
const readPause = 10 * time.Millisecond

// frozen runs once for each cache, with its default timeouts. Warm keys are in memory, and cold ones are new.
func (v *values[V]) frozen(t testserver.T) {
	header(fmt.Sprintf("Redis frozen for %v: %s, %d goroutines for each kind of read, which pause for %v. Reads count by when they began.",
		*freeze, v.description, *goroutines, readPause), 2,
		"cache", "keys", "longest read in the first second, ms", "after it: longest, ms", "p99, ms", "reads", "errors in all")
	for _, c := range v.caches(t) {
		scoped(t, func(t testserver.T) { readFrozen(t, c) })
	}
}

func readFrozen(t testserver.T, c cache) {
	s := setup{server: testserver.StartRedis(t), local: 100_000}
	r, warm := c.open(t, s), keysFrom(0, 100)
	fill(t, s.server, r, warm, len(warm))
	readAll(t, r, warm, 1) // rueidisaside keeps a value locally only once it has read it back

	kinds := []struct {
		name         string
		key          func(n int) string
		first, later calls
	}{
		{name: "warm", key: func(n int) string { return warm[n%len(warm)] }},
		{name: "cold", key: func(n int) string { return keyOf(len(warm) + n) }},
	}
	s.server.Freeze()
	began := time.Now()
	var readers sync.WaitGroup
	for i := range kinds {
		kind := &kinds[i]
		var made atomic.Int64
		for range *goroutines {
			readers.Go(func() {
				for ; time.Since(began) < *freeze; time.Sleep(readPause) {
					key, period := kind.key(int(made.Add(1))), &kind.later
					if time.Since(began) < time.Second {
						period = &kind.first
					}
					period.time(func() error { return r.get(key) })
				}
			})
		}
	}
	time.Sleep(*freeze)
	s.server.Thaw()
	readers.Wait()

	for i := range kinds {
		kind := &kinds[i]
		var longest, p99 any = "all still waiting", ""
		if len(kind.later.times) > 0 {
			longest, p99 = kind.later.percentile(100), kind.later.percentile(99)
		}
		row(c.name, kind.name, kind.first.percentile(100), longest, p99, len(kind.later.times), kind.first.errors+kind.later.errors)
	}
}
