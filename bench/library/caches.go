package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/Yiling-J/theine-go"
	rediscache "github.com/go-redis/cache/v9"
	"github.com/maypok86/otter/v2"
	"github.com/viccon/sturdyc"

	"github.com/larder-cache/larder"
)

// Every cache is read through its loading call, with expiry on.
const ttl = time.Hour

// A room is a cache's size: in entries for the peers, and in bytes for Larder.
type room struct {
	entries int
	bytes   int64
}

// Both hold every key. Caches do more work for a hit once they are near their limit.
var (
	ample = room{4 * keyCount, larder.DefaultMemory}
	tight = room{keyCount * 5 / 4, larder.DefaultMemory / 2}
)

// newLarder has the default configuration, except that it does not log each invalidation.
func newLarder(memory int64) (*larder.Cache, func()) {
	quiet := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	cache := must(larder.New(larder.Config{Memory: memory, Logger: quiet}))
	return cache, func() { check(cache.Close()) }
}

// taggedLoader gives each value two tags besides those that every value has.
func taggedLoader[K any](ctx context.Context, _ K) (string, error) {
	value := loadValue()
	larder.Tag(ctx, "products", stringKey(int(loads.Load())))
	return value, nil
}

func larderReader[K any](size room) reader[K] {
	cache, closeCache := newLarder(size.bytes)
	return queryReader[K](cache, closeCache)
}

func queryReader[K any](cache *larder.Cache, closeCache func()) reader[K] {
	query := larder.Define(cache, "product", larder.Policy{MaxAge: ttl}, taggedLoader[K])
	return reader[K]{"larder", func(key K) (string, error) {
		result, err := query.Get(ctx, key)
		return result.Value, err
	}, closeCache}
}

func newOtter[K comparable](size room) *otter.Cache[K, string] {
	return otter.Must(&otter.Options[K, string]{MaximumSize: size.entries, ExpiryCalculator: otter.ExpiryWriting[K, string](ttl)})
}

func otterReader[K comparable](size room) reader[K] {
	cache := newOtter[K](size)
	loader := otter.LoaderFunc[K, string](func(context.Context, K) (string, error) { return loadValue(), nil })
	return reader[K]{"otter", func(key K) (string, error) { return cache.Get(ctx, key, loader) }, func() { cache.StopAllGoroutines() }}
}

func theineReader[K comparable](size room) reader[K] {
	cache := must(theine.NewBuilder[K, string](int64(size.entries)).BuildWithLoader(func(context.Context, K) (theine.Loaded[string], error) {
		return theine.Loaded[string]{Value: loadValue(), Cost: 1, TTL: ttl}, nil
	}))
	return reader[K]{"theine", func(key K) (string, error) { return cache.Get(ctx, key) }, cache.Close}
}

// newSturdyc takes the shards and the eviction percentage from its README.
func newSturdyc(size room) *sturdyc.Client[string] {
	return sturdyc.New[string](size.entries, 10, ttl, 10)
}

func sturdycReader(size room) reader[string] {
	cache := newSturdyc(size)
	fetch := func(context.Context) (string, error) { return loadValue(), nil }
	return reader[string]{name: "sturdyc", get: func(key string) (string, error) { return cache.GetOrFetch(ctx, key, fetch) }}
}

// redisCacheReader uses only the local tier, which is what answers a memory hit.
func redisCacheReader(size room) reader[string] {
	cache := rediscache.New(&rediscache.Options{LocalCache: rediscache.NewTinyLFU(size.entries, ttl)})
	fetch := func(*rediscache.Item) (any, error) { return loadValue(), nil }
	return reader[string]{name: "go-redis/cache", get: func(key string) (value string, err error) {
		err = cache.Once(&rediscache.Item{Ctx: ctx, Key: key, Value: &value, TTL: ttl, Do: fetch})
		return value, err
	}}
}

func allReaders(size room) []reader[string] {
	return []reader[string]{larderReader[string](size), otterReader[string](size), theineReader[string](size), sturdycReader(size), redisCacheReader(size)}
}

// keyedBy adapts a cache that takes only strings, as its users must.
func keyedBy[K any](r reader[string], text func(K) string) reader[K] {
	return reader[K]{r.name, func(key K) (string, error) { return r.get(text(key)) }, r.close}
}
