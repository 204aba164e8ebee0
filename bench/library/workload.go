package main

import (
	"context"
	"log"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
)

const (
	valueSize = 200
	// keyCount keys, which every cache has room for, are read with Zipf's law at an exponent of 1.01.
	keyCount = 100_000
	// streamLength is a power of two.
	streamLength = 1 << 20
)

var (
	ctx = context.Background()
	// loads counts the keys that any loader has been asked for.
	loads atomic.Int64
)

func loadValue() string {
	loads.Add(1)
	return strings.Repeat("v", valueSize)
}

func checkValue(value string, err error) {
	if err != nil || len(value) != valueSize {
		log.Fatalf("a read got %d bytes and the error %v", len(value), err)
	}
}

func stringKey(n int) string { return "product:" + strconv.Itoa(n) }

// A workload is a set of keys, and a stream of reads of them.
type workload[K any] struct{ keys, stream []K }

func newWorkload[K any](count int, key func(int) K) *workload[K] {
	random := rand.New(rand.NewPCG(1, 2))
	w := &workload[K]{keys: make([]K, count), stream: make([]K, streamLength)}
	for i := range w.keys {
		w.keys[i] = key(i)
	}
	// Shuffled, so that the hot entries are not stored side by side.
	ranked, zipf := random.Perm(count), rand.NewZipf(random, 1.01, 1, uint64(count-1))
	// Each read has a key of its own, as one parsed from a request would be. A shared
	// table would add its own cache misses, and let strings be compared by address.
	for i := range w.stream {
		w.stream[i] = key(ranked[zipf.Uint64()])
	}
	return w
}

func (w *workload[K]) at(i int) K { return w.stream[i&(streamLength-1)] }

// A reader is a cache behind the call that its users make.
type reader[K any] struct {
	name  string
	get   func(K) (string, error)
	close func()
}

// hits fills each cache and has it read the workload.
func (w *workload[K]) hits(readers ...reader[K]) (contenders []contender) {
	for _, r := range readers {
		for _, key := range w.keys {
			checkValue(r.get(key))
		}
		contenders = append(contenders, contender{r.name, func(first, end int) {
			for i := first; i < end; i++ {
				checkValue(r.get(w.at(i)))
			}
		}, r.close})
	}
	return contenders
}

// misses has each cache read keys that it has never seen.
func misses(readers ...reader[string]) (contenders []contender) {
	for _, r := range readers {
		contenders = append(contenders, contender{r.name, func(first, end int) {
			for i := first; i < end; i++ {
				checkValue(r.get(stringKey(i)))
			}
		}, r.close})
	}
	return contenders
}
