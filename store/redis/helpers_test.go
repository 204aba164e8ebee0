package redis_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/redis"
)

const (
	name      = "shop"
	ledgerKey = "larder:{n:shop}:ledger"
)

func open(t testing.TB, url string) *redis.Store {
	t.Helper()
	s, err := redis.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

// connected opens a store, and waits for it even on a machine so busy that Open does not.
func connected(t testing.TB, url string) *redis.Store {
	t.Helper()
	s := open(t, url)
	testserver.Await(t, "a connection", func() error { return s.Delete(t.Context(), "none") })
	return s
}

func opener(url string) func(*testing.T) *redis.Store {
	return func(t *testing.T) *redis.Store { return connected(t, url) }
}

// borrowing makes a store over a client with rueidis' defaults.
func borrowing(t *testing.T, url string, config redis.Config) (*redis.Store, rueidis.Client) {
	t.Helper()
	client, err := rueidis.NewClient(rueidis.MustParseURL(url))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	s := redis.New(client, config)
	t.Cleanup(func() { s.Close() })
	return s, client
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func unless(ok bool, complaint string) error {
	if ok {
		return nil
	}
	return errors.New(complaint)
}

func syncLedger(t testing.TB, s store.Ledger, request store.Request) store.Update {
	t.Helper()
	update, err := s.Sync(t.Context(), name, request)
	must(t, err)
	return update
}

func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i)
	}
	return names
}

func locksOf(keys []string, owner string) []store.Lock {
	locks := make([]store.Lock, len(keys))
	for i, key := range keys {
		locks[i] = store.Lock{Key: key, Owner: owner}
	}
	return locks
}

func writesOf(keys []string, owner string, value []byte) []store.Write {
	writes := make([]store.Write, len(keys))
	for i, key := range keys {
		writes[i] = store.Write{Key: key, Owner: owner, Value: value, TTL: time.Hour}
	}
	return writes
}
