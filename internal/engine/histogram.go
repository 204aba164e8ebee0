package engine

import (
	"slices"
	"sync/atomic"
	"time"
)

// Buckets is one more than there are Bounds.
const Buckets = len(Bounds) + 1

// Bounds are the upper bounds of a Histogram's buckets.
var Bounds = [...]time.Duration{
	250 * time.Microsecond, 500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second,
}

// Histogram is larder.Histogram.
type Histogram struct {
	Buckets [Buckets]int64
	Sum     time.Duration
}

// Add adds another's durations.
func (h *Histogram) Add(other Histogram) {
	for i, n := range other.Buckets {
		h.Buckets[i] += n
	}
	h.Sum += other.Sum
}

// Count returns how many durations there are.
func (h *Histogram) Count() (n int64) {
	for _, bucket := range h.Buckets {
		n += bucket
	}
	return n
}

type liveHistogram struct {
	buckets [Buckets]atomic.Int64
	sum     atomic.Int64
}

func (h *liveHistogram) observe(d time.Duration) {
	i, _ := slices.BinarySearch(Bounds[:], d)
	h.buckets[i].Add(1)
	h.sum.Add(int64(d))
}

func (h *liveHistogram) read() (snapshot Histogram) {
	for i := range h.buckets {
		snapshot.Buckets[i] = h.buckets[i].Load()
	}
	snapshot.Sum = time.Duration(h.sum.Load())
	return snapshot
}
