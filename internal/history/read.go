//go:build linux

package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/larder-cache/larder"
)

const (
	// Unpaced, readers would count millions of hits on values
	// that nobody had invalidated, and starve the writers.
	readTick = 10 * time.Millisecond
	hotItems = 16
)

// pick favours a few items, whose calls then race. The others keep old entries and old marks about.
func pick(random *rand.Rand) int {
	if random.IntN(2) == 0 {
		return random.IntN(hotItems)
	}
	return random.IntN(items)
}

func (n *node) keepReading(ctx context.Context, random *rand.Rand) {
	n.every(readTick, func() {
		for i := 0; i < n.Burst && !n.post.idle.Load(); i++ {
			k := key{query(random.IntN(int(queries))), pick(random)}
			if random.IntN(8) == 0 {
				// A late invalidation shows only for a moment.
				k.item = int(n.board.latest.Load())
			}
			if random.IntN(10) == 0 {
				n.readMany(ctx, k.query, []int{k.item, pick(random), pick(random), pick(random), pick(random)})
				continue
			}
			before := n.board.floors(k)
			result, _ := n.queries[k.query].Get(ctx, k.item) // The error is in the result too.
			n.check(&before, result)
		}
	})
}

// readMany returns the items that got no confirmed answer.
func (n *node) readMany(ctx context.Context, q query, wanted []int) (doubtful []int) {
	before := make([]floors, len(wanted))
	for i, item := range wanted {
		before[i] = n.board.floors(key{q, item})
	}
	results, err := n.queries[q].GetMany(ctx, wanted)
	if len(results) != len(wanted) {
		n.violation("wrong answer: GetMany gave %d results for %d keys (%v)", len(results), len(wanted), err)
		return nil
	}
	for i, result := range results {
		if status := n.check(&before[i], result); status == unconfirmed || status == failedReads {
			doubtful = append(doubtful, wanted[i])
		}
	}
	return doubtful
}

// check judges and counts an answer, and returns what it counted it as.
func (n *node) check(before *floors, result larder.Result[value]) counter {
	verdict := before.judge(result)
	n.count(reads)
	n.count(verdict.status)
	if verdict.excused {
		n.count(excused)
	}
	if verdict.violation != "" {
		n.violation("%s", verdict.violation)
	}

	var overtaken bool
	for i := range maxParts {
		// Stored as one more than the version, so that zero is a key not yet read.
		seen := &n.seen[before.key.query][before.key.item][i]
		last := seen.Load()
		if raise(seen, result.Value.Versions[i]+1) && last != 0 {
			overtaken = overtaken || last <= max(before.gone[i], before.expired[i]).version()
		}
	}
	if overtaken {
		n.count(decisive)
	}
	return verdict.status
}

// confirm returns once every key has had a confirmed answer, and an invalidation has
// returned nil. A cache that called everything unconfirmed would pass every other check.
func (n *node) confirm(ctx context.Context) {
	var doubtful [queries][]int
	for q := range doubtful {
		for item := range items {
			doubtful[q] = append(doubtful[q], item)
		}
	}
	for invalidated := false; !n.post.stop.Load(); time.Sleep(20 * time.Millisecond) {
		invalidated = invalidated || n.write(ctx, callInvalidate, key{})
		left := 0
		for q := range queries {
			doubtful[q] = n.readMany(ctx, q, doubtful[q])
			left += len(doubtful[q])
		}
		if invalidated && left == 0 {
			return
		}
	}
}
