package main

import (
	"context"
	"log"
	"strconv"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/larder-cache/larder"
)

const hitReads = 500_000

var scenarios = []scenario{
	{name: "1k", title: "hits, 1,000 keys", reads: hitReads, goroutines: 1, prepare: hitsOver(1000, ample)},
	{name: "10k", title: "hits, 10,000 keys", reads: hitReads, goroutines: 1, prepare: hitsOver(10_000, ample)},
	{name: "hit", title: "hits, 100,000 keys", reads: hitReads, goroutines: 1, prepare: hitsOver(keyCount, ample)},
	{name: "full", title: "hits, caches nearly full", reads: hitReads, goroutines: 1, prepare: hitsOver(keyCount, tight)},
	{name: "parallel", title: "hits, two goroutines", reads: hitReads, goroutines: 2, prepare: hitsOver(keyCount, ample)},
	{name: "invalidating", title: "hits", reads: 4 * hitReads, goroutines: 1, prepare: underInvalidation},
	{name: "struct", title: "hits, struct keys", reads: hitReads, goroutines: 1, prepare: structKeys},
	{name: "user", title: "hits, per user", reads: hitReads, goroutines: 1, prepare: perUser},
	{name: "once", title: "hits, one-off Get", reads: hitReads, goroutines: 1, prepare: oneOff},
	{name: "many", title: "hits, 100 keys a call", reads: hitReads, goroutines: 1, prepare: batches(true)},
	{name: "miss", title: "misses", reads: 10_000, goroutines: 1, loadsEach: true, prepare: func() []contender { return misses(allReaders(ample)...) }},
	{name: "manymiss", title: "misses, 100 keys a call", reads: 10_000, goroutines: 1, loadsEach: true, prepare: batches(false)},
	{name: "invalidate", title: "Invalidate of a tag", reads: 100_000, goroutines: 1, prepare: invalidations},
}

func hitsOver(count int, size room) func() []contender {
	return func() []contender { return newWorkload(count, stringKey).hits(allReaders(size)...) }
}

// underInvalidation invalidates tags that no entry has. Reads then stay hits,
// but each must check its entry's tags, as the ledger has moved.
func underInvalidation() []contender {
	const perSecond = 10_000
	cache, closeCache := newLarder(ample.bytes)
	contenders := newWorkload(keyCount, stringKey).hits(larderReader[string](ample), queryReader[string](cache, closeCache))
	read, made := contenders[1].run, 0
	contenders[1].name = "larder, with 10,000 invalidations a second"
	contenders[1].run = func(first, end int) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			read(first, end)
		}()
		tick := time.NewTicker(time.Second / perSecond)
		defer tick.Stop()
		// Ticks get dropped, so each makes all of the invalidations that are due.
		for began, before := time.Now(), made; ; {
			for due := before + int(time.Since(began).Seconds()*perSecond); made < due; made++ {
				check(cache.Invalidate(ctx, "order:"+strconv.Itoa(made)))
			}
			select {
			case <-done:
				return
			case <-tick.C:
			}
		}
	}
	return contenders
}

// A report's fields are exported for sturdyc.
type report struct {
	Owner, Repo string
	Days        int
}

func structKeys() []contender {
	w := newWorkload(keyCount, func(n int) report {
		return report{"owner" + strconv.Itoa(n%1000), "repo" + strconv.Itoa(n), 30}
	})
	permutator := newSturdyc(ample)
	return w.hits(larderReader[report](ample), otterReader[report](ample), theineReader[report](ample),
		keyedBy(sturdycReader(ample), func(key report) string { return permutator.PermutatedKey("report", key) }))
}

// A visit is a key that one user reads. A request calls WithUser once, so that is not timed.
type visit struct {
	ctx       context.Context
	user, key string
}

func perUser() []contender {
	const userCount = 1000
	users := make([]visit, userCount)
	for i := range users {
		users[i].user = "user" + strconv.Itoa(i)
		users[i].ctx = larder.WithUser(ctx, users[i].user)
	}
	w := newWorkload(keyCount, func(n int) visit {
		v := users[n%userCount]
		v.key = stringKey(n / userCount)
		return v
	})
	cache, closeCache := newLarder(ample.bytes)
	query := larder.Define(cache, "product", larder.Policy{MaxAge: ttl, Private: true}, taggedLoader[string])
	readers := []reader[visit]{{"larder", func(v visit) (string, error) {
		result, err := query.Get(v.ctx, v.key)
		return result.Value, err
	}, closeCache}}
	for _, peer := range []reader[string]{otterReader[string](ample), theineReader[string](ample), sturdycReader(ample)} {
		readers = append(readers, keyedBy(peer, func(v visit) string { return v.user + ":" + v.key }))
	}
	return w.hits(readers...)
}

func oneOff() []contender {
	cache, closeCache := newLarder(ample.bytes)
	load := func(context.Context) (string, error) { return loadValue(), nil }
	return newWorkload(keyCount, stringKey).hits(reader[string]{"larder", func(key string) (string, error) {
		result, err := larder.Get(ctx, cache, key, larder.Long, load)
		return result.Value, err
	}, closeCache}, otterReader[string](ample), sturdycReader(ample))
}

// A batchReader reads keys in one call, and checks their values.
type batchReader struct {
	name  string
	get   func(keys []string)
	close func()
}

func batchReaders() []batchReader {
	cache, closeCache := newLarder(ample.bytes)
	query := larder.Define(cache, "product", larder.Policy{MaxAge: ttl}, nil, larder.Options[string, string]{
		LoadMany: func(_ context.Context, keys []string, found func(key, value string, tags ...string)) error {
			for _, key := range keys {
				found(key, loadValue(), "products", key)
			}
			return nil
		},
	})
	loadMap := func(_ context.Context, keys []string) (map[string]string, error) {
		values := make(map[string]string, len(keys))
		for _, key := range keys {
			values[key] = loadValue()
		}
		return values, nil
	}
	checkMap := func(keys []string, values map[string]string) {
		for _, key := range keys {
			checkValue(values[key], nil)
		}
	}
	o, s := newOtter[string](ample), newSturdyc(ample)
	keyOf := s.BatchKeyFn("product")
	return []batchReader{
		{"larder", func(keys []string) {
			for _, result := range must(query.GetMany(ctx, keys)) {
				checkValue(result.Value, result.Err)
			}
		}, closeCache},
		{"otter", func(keys []string) {
			checkMap(keys, must(o.BulkGet(ctx, keys, otter.BulkLoaderFunc[string, string](loadMap))))
		}, func() { o.StopAllGoroutines() }},
		{name: "sturdyc", get: func(keys []string) { checkMap(keys, must(s.GetOrFetchBatch(ctx, keys, keyOf, loadMap))) }},
	}
}

func batches(hits bool) func() []contender {
	const size = 100
	return func() (contenders []contender) {
		w, keyAt := newWorkload(keyCount, stringKey), stringKey
		for _, r := range batchReaders() {
			if hits {
				keyAt = w.at
				r.get(w.keys)
			}
			contenders = append(contenders, contender{r.name, func(first, end int) {
				keys := make([]string, size)
				for ; first < end; first += size {
					for i := range keys {
						keys[i] = keyAt(first + i)
					}
					r.get(keys)
				}
			}, r.close})
		}
		return contenders
	}
}

func invalidations() []contender {
	return []contender{invalidation(1, "larder, on 1 entry"), invalidation(1_000_000, "larder, on 1,000,000 entries")}
}

// invalidation times calls that each name a tag of every entry. Nothing reads
// the entries, so they stay in memory until the background sweep frees them.
func invalidation(entries int, name string) contender {
	cache, closeCache := newLarder(2 << 30)
	query := larder.Define(cache, "product", larder.Policy{MaxAge: ttl}, taggedLoader[int])
	for key := range entries {
		must(query.Get(ctx, key))
	}
	return contender{name, func(first, end int) {
		if held := cache.Stats().Entries; first == 0 && held != int64(entries) {
			log.Fatalf("%s: the cache holds %d entries", name, held)
		}
		for range end - first {
			check(cache.Invalidate(ctx, "products"))
		}
	}, closeCache}
}
