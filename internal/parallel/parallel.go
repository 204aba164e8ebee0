// Package parallel runs numbered jobs a few at a time.
package parallel

import (
	"sync"
	"sync/atomic"
)

// Each calls job with every number from 0 to n-1, on at most limit goroutines
// of which the caller's is one, and returns when all calls have.
func Each(n, limit int, job func(i int)) {
	if n == 1 {
		job(0)
		return
	}
	var taken atomic.Int64
	work := func() {
		for i := taken.Add(1); i <= int64(n); i = taken.Add(1) {
			job(int(i - 1))
		}
	}
	var others sync.WaitGroup
	defer others.Wait()
	for range min(n, limit) - 1 {
		others.Go(work)
	}
	work()
}
