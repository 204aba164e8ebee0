package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	rediscache "github.com/go-redis/cache/v9"
	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"
	"github.com/viccon/sturdyc"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store/redis"
)

// Every cache is read through its loading call, with expiry on.
const ttl = time.Hour

// A reader is a cache behind the call that its users make.
type reader struct {
	// get fails unless it gets the key's value.
	get func(key string) error
	// writing, unless it is nil, reports whether the cache has writes still to make.
	writing func() bool
	// extraLookups is how many more times than once Redis looks a key up for one read.
	extraLookups int
}

// A setup is what differs between the scenarios.
type setup struct {
	server *testserver.Redis
	// local is the number of entries that fit in the process's own memory.
	local int
	// patient keeps Larder waiting for a stalled Redis, as the peers do, where it would call the loader.
	patient bool
}

type cache struct {
	name string
	open func(testserver.T, setup) reader
}

// caches returns Larder first, and then its peers. extra is also subject to -caches.
func (v *values[V]) caches(t testserver.T, extra ...cache) []cache {
	all := append([]cache{
		{"larder", v.larder}, {"rueidisaside", v.rueidisaside}, {"go-redis/cache", v.redisCache},
		{"sturdyc on go-redis", func(t testserver.T, s setup) reader {
			return v.sturdyc(s, goRedisStorage{client: newGoRedis(t, s.server.Addr)})
		}},
		{"sturdyc on rueidis", func(t testserver.T, s setup) reader {
			return v.sturdyc(s, sturdycStorage{client: newRueidis(t, s.server.Addr)})
		}},
	}, extra...)
	if *onlyCaches != "" {
		all = slices.DeleteFunc(all, func(c cache) bool { return !slices.Contains(strings.Split(*onlyCaches, ","), c.name) })
	}
	if len(all) == 0 {
		t.Fatalf("-caches names none of this scenario's caches")
	}
	return all
}

func (v *values[V]) checked(get func(key string) (V, error)) reader {
	return reader{get: func(key string) error {
		value, err := get(key)
		if err == nil && !v.belongs(value, key) {
			return fmt.Errorf("a read of %s got another value", key)
		}
		return err
	}}
}

func openStore(t testserver.T, url string) *redis.Store {
	s, err := redis.Open(ctx, url)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// newLarder logs only errors: invalidations and a frozen store are what the scenarios are for.
func newLarder(t testserver.T, config larder.Config) *larder.Cache {
	config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	c, err := larder.New(config)
	check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// larder gives each value two tags, which the peers have no use for. It has no store if there is no server.
func (v *values[V]) larder(t testserver.T, s setup) reader {
	config := larder.Config{MaxEntries: s.local}
	if s.server != nil {
		config.Store = openStore(t, s.server.URL)
	}
	if s.patient {
		config.StoreTimeout = 5 * time.Second
	}
	c := newLarder(t, config)
	query := larder.Define(c, "product", larder.Policy{MaxAge: ttl}, func(ctx context.Context, key string) (V, error) {
		larder.Tag(ctx, "products", key)
		return v.load(key), nil
	})
	r := v.checked(func(key string) (V, error) {
		result, err := query.Get(ctx, key)
		return result.Value, err
	})
	r.writing = func() bool { return c.Stats().InFlightBytes > 0 }
	return r
}

// rueidisaside has no serialisation of its own. Its README's typed client uses
// encoding/json, and its plain client takes strings as they are. Its local tier is
// counted in bytes, and keeps them undecoded.
func (v *values[V]) rueidisaside(t testserver.T, s setup) (r reader) {
	const entryOverhead = 400
	defer func() { r.extraLookups = 1 }() // it sends PTTL with each GET
	client, err := rueidisaside.NewClient(rueidisaside.ClientOption{ClientOption: rueidis.ClientOption{
		InitAddress: []string{s.server.Addr}, CacheSizeEachConn: s.local * (*size + entryOverhead),
	}})
	check(t, err)
	t.Cleanup(client.Close)
	if text, ok := any(v).(*values[string]); ok {
		load := func(_ context.Context, key string) (string, error) { return text.load(key), nil }
		return text.checked(func(key string) (string, error) { return client.Get(ctx, ttl, key, load) })
	}
	typed := rueidisaside.NewTypedCacheAsideClient(client,
		func(value *V) (string, error) {
			data, err := json.Marshal(value)
			return string(data), err
		},
		func(data string) (*V, error) {
			value := new(V)
			return value, json.Unmarshal([]byte(data), value)
		})
	load := func(_ context.Context, key string) (*V, error) { return new(v.load(key)), nil }
	return v.checked(func(key string) (value V, err error) {
		got, err := typed.Get(ctx, ttl, key, load)
		if err != nil {
			return value, err
		}
		return *got, nil
	})
}

func newGoRedis(t testserver.T, addr string) *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Addr: addr})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// redisCache stores structs as MessagePack compressed with S2, and strings as they are.
func (v *values[V]) redisCache(t testserver.T, s setup) reader {
	c := rediscache.New(&rediscache.Options{Redis: newGoRedis(t, s.server.Addr), LocalCache: rediscache.NewTinyLFU(s.local, ttl)})
	load := func(item *rediscache.Item) (any, error) { return v.load(item.Key), nil }
	return v.checked(func(key string) (value V, err error) {
		err = c.Once(&rediscache.Item{Ctx: ctx, Key: key, Value: &value, TTL: ttl, Do: load})
		return value, err
	})
}

// sturdyc takes the shards and the eviction percentage from its README. It uses
// encoding/json, and leaves the client to its users.
func (v *values[V]) sturdyc(s setup, storage sturdyc.DistributedStorage) reader {
	c := sturdyc.New[V](s.local, 10, ttl, 10, sturdyc.WithDistributedStorage(storage))
	return v.checked(func(key string) (V, error) {
		return c.GetOrFetch(ctx, key, func(context.Context) (V, error) { return v.load(key), nil })
	})
}

// sturdycStorage lacks the batch methods, which no scenario calls. It cannot
// report an error, but one shows as a load or as a key that Redis lacks.
type sturdycStorage struct {
	sturdyc.DistributedStorage
	client rueidis.Client
}

func (s sturdycStorage) Get(ctx context.Context, key string) ([]byte, bool) {
	value, err := s.client.Do(ctx, s.client.B().Get().Key(key).Build()).AsBytes()
	return value, err == nil
}

func (s sturdycStorage) Set(ctx context.Context, key string, value []byte) {
	s.client.Do(ctx, s.client.B().Set().Key(key).Value(rueidis.BinaryString(value)).Px(ttl).Build())
}

// goRedisStorage is sturdycStorage on the commoner client.
type goRedisStorage struct {
	sturdyc.DistributedStorage
	client *goredis.Client
}

func (s goRedisStorage) Get(ctx context.Context, key string) ([]byte, bool) {
	value, err := s.client.Get(ctx, key).Bytes()
	return value, err == nil
}

func (s goRedisStorage) Set(ctx context.Context, key string, value []byte) {
	s.client.Set(ctx, key, value, ttl)
}

func newRueidis(t testserver.T, addr string) rueidis.Client {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}, DisableCache: true})
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

// rawGet is the yardstick: one GET, with no local tier and no decoding.
func rawGet(t testserver.T, s setup) reader {
	storage, value := sturdycStorage{client: newRueidis(t, s.server.Addr)}, []byte(prose(*size))
	return reader{get: func(key string) error {
		if _, found := storage.Get(ctx, key); !found {
			storage.Set(ctx, key, value)
		}
		return nil
	}}
}
