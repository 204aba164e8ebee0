//go:build linux

package main

import (
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/bench/internal/checkout"
	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/internal/upstashfront"
	"github.com/larder-cache/larder/store/storeurl"
	"github.com/larder-cache/larder/store/upstash"
)

// A rig has what trials share. Each part is made when it is first needed.
type rig struct {
	options
	trials   int
	stores   map[string]func() storeurl.Store
	redis    func() *testserver.Redis
	postgres func() *testserver.Postgres
	larder   func() string
}

func newRig(t testserver.T, o options) *rig {
	r := &rig{options: o}
	r.redis = sync.OnceValue(func() *testserver.Redis { return testserver.StartRedis(t) })
	r.postgres = sync.OnceValue(func() *testserver.Postgres { return testserver.StartPostgres(t) })
	r.larder = sync.OnceValue(func() string {
		if o.binary != "" {
			return o.binary
		}
		binary := filepath.Join(tempDir(t), "larder")
		if err := checkout.BuildLarder(ctx, binary); err != nil {
			t.Fatalf("%v", err)
		}
		return binary
	})
	shared := func(open func() (storeurl.Store, error)) func() storeurl.Store {
		return sync.OnceValue(func() storeurl.Store {
			s, err := open()
			if err != nil {
				t.Fatalf("%v", err)
			}
			t.Cleanup(func() { s.Close() })
			return s
		})
	}
	r.stores = map[string]func() storeurl.Store{
		"redis":    shared(func() (storeurl.Store, error) { return storeurl.Open(ctx, r.redis().URL) }),
		"postgres": shared(func() (storeurl.Store, error) { return storeurl.Open(ctx, r.postgres().Database(t)) }),
		"sqlite": shared(func() (storeurl.Store, error) {
			return storeurl.Open(ctx, "sqlite:"+filepath.Join(tempDir(t), "cache.db"))
		}),
		"upstash": shared(func() (storeurl.Store, error) {
			url, token := upstashfront.Start(t, testserver.StartRedis(t).Addr)
			return upstash.New(upstash.Config{URL: url, Token: token})
		}),
	}
	return r
}

func tempDir(t testserver.T) string {
	dir, err := os.MkdirTemp("", "sweep")
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (t *trial) hasStore() bool { return t.rig.stores[t.column] != nil }

// open returns a cache on the column's store, if it names one. The caller closes it.
func (t *trial) open() *larder.Cache {
	// The long wait keeps a stall from turning a hit into a load.
	config := larder.Config{StoreTimeout: 10 * time.Second, Logger: slog.New(slog.DiscardHandler)}
	if t.hasStore() {
		config.Store = t.rig.stores[t.column]()
	}
	cache, err := larder.New(config)
	t.check(err)
	return cache
}

// cache returns one that lasts as long as the trial.
func (t *trial) cache() *larder.Cache {
	cache := t.open()
	t.Cleanup(func() { cache.Close() })
	return cache
}
