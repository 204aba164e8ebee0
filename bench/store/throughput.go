package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
)

// readsPerRound keeps a Redis under about 100 MB.
func readsPerRound(t testserver.T) int {
	n := min(*reads, 100_000_000 / *size)
	if n < 1000 {
		t.Fatalf("a round needs 1,000 reads: raise -reads, or lower -size")
	}
	return n
}

// Each cache has room for one key in keysPerLocal. Those that favour frequent keys
// then answer up to 2% of the reads themselves, which shows in the table.
const keysPerLocal = 50

func smallTier(t testserver.T) setup {
	return setup{server: testserver.StartRedis(t), local: readsPerRound(t) / keysPerLocal, patient: true}
}

func (v *values[V]) title(what string, keys int) string {
	return fmt.Sprintf("%s: %s, %d goroutines, %d keys, room for %d in memory.", what, v.description, *goroutines, keys, keys/keysPerLocal)
}

func (v *values[V]) storeHits(t testserver.T) {
	keys := keysFrom(0, readsPerRound(t))
	var contenders []contender
	for _, c := range v.caches(t, cache{"raw GET", rawGet}) {
		s := smallTier(t)
		r := c.open(t, s)
		fill(t, s.server, r, keys, len(keys))
		contenders = append(contenders, contender{c.name, func(t testserver.T) (got sample) {
			v.expectLoads(t, 0, func() {
				got = measure(t, s.server, len(keys), func() { readAll(t, r, keys, *goroutines) })
			})
			if got.redis.found /= float64(1 + r.extraLookups); got.redis.found < 0.95*float64(len(keys)) {
				t.Fatalf("Redis found only %.0f keys for %d reads", got.redis.found, len(keys))
			}
			return got
		}})
	}
	compare(t, v.title("Store hits", len(keys)), contenders)
}

// fills gives each round a new Redis and a new cache, which has filled its local tier and made its connections.
func (v *values[V]) fills(t testserver.T) {
	count := readsPerRound(t)
	warmUp, keys := keysFrom(count, count/10), keysFrom(0, count)
	var contenders []contender
	for _, c := range v.caches(t) {
		contenders = append(contenders, contender{c.name, func(t testserver.T) (got sample) {
			s := smallTier(t)
			r := c.open(t, s)
			fill(t, s.server, r, warmUp, len(warmUp))
			held := keyCount(t, s.server) // with the cache's own keys
			v.expectLoads(t, count, func() {
				got = measure(t, s.server, count, func() { fill(t, s.server, r, keys, held+count) })
			})
			// DBSIZE counts locks too, so another node shows that the last keys have values.
			v.expectLoads(t, 0, func() { readAll(t, c.open(t, s), keys[count-len(warmUp):], *goroutines) })
			return got
		}})
	}
	compare(t, v.title("Misses, until Redis has their values", count), contenders)
}

// memoryHits uses one goroutine, as the library's benchmark does.
func (v *values[V]) memoryHits(t testserver.T) {
	const passes = 100
	keys := keysFrom(0, readsPerRound(t)/5)
	server := testserver.StartRedis(t)
	with, without := v.larder(t, setup{server: server, patient: true}), v.larder(t, setup{})
	fill(t, server, with, keys, len(keys))
	readAll(t, without, keys, *goroutines)
	// In the order of their loads, the reads would only show whose entries happen to lie in a row.
	rand.New(rand.NewPCG(5, 6)).Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	hits := func(r reader) func(testserver.T) sample {
		return func(t testserver.T) (got sample) {
			v.expectLoads(t, 0, func() {
				got = measure(t, server, passes*len(keys), func() {
					for range passes {
						readAll(t, r, keys, 1)
					}
				})
			})
			if got.redis.found > 0.001*float64(got.reads) {
				t.Fatalf("Redis found %.0f keys for %d reads from memory", got.redis.found, got.reads)
			}
			return got
		}
	}
	compare(t, fmt.Sprintf("Memory hits: %s, one goroutine, %d keys.", v.description, len(keys)),
		[]contender{{"larder with Redis", hits(with)}, {"larder with no store", hits(without)}})
}

// fill reads new keys, and waits until the cache has no writes to make and Redis holds that many keys.
func fill(t testserver.T, server *testserver.Redis, r reader, keys []string, want int) {
	readAll(t, r, keys, *goroutines)
	for deadline := time.Now().Add(20 * time.Second); r.writing != nil && r.writing() || keyCount(t, server) < want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the writes did not end: Redis has %d keys of %d", keyCount(t, server), want)
		}
	}
}

func keyCount(t testserver.T, server *testserver.Redis) int {
	reply, err := server.Try("DBSIZE")
	check(t, err)
	return int(reply.(int64))
}

func (v *values[V]) expectLoads(t testserver.T, want int, f func()) {
	before := v.loads.Load()
	f()
	if got := int(v.loads.Load() - before); got != want {
		t.Fatalf("%d loads, want %d", got, want)
	}
}
