package redis_test

import (
	"testing"

	"github.com/redis/rueidis"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store/redis"
	"github.com/larder-cache/larder/store/storetest"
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
func borrowing(t *testing.T, url string, options ...redis.Option) (*redis.Store, rueidis.Client) {
	t.Helper()
	client, err := rueidis.NewClient(rueidis.MustParseURL(url))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	s := redis.New(client, options...)
	t.Cleanup(func() { s.Close() })
	return s, client
}

func TestSingleServer(t *testing.T) {
	t.Parallel()
	storetest.Run(t, opener(testserver.StartRedis(t).URL+"/3"))
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	storetest.Run(t, opener(testserver.StartSentinel(t).URL))
}

func TestCluster(t *testing.T) {
	t.Parallel()
	storetest.Run(t, opener(testserver.StartCluster(t).URL))
}

func TestCallersClient(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	storetest.Run(t, func(t *testing.T) *redis.Store {
		s, _ := borrowing(t, server.URL)
		return s
	})
}

func TestTrimming(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	t.Run("URL", func(t *testing.T) {
		storetest.RunTrimming(t, opener(server.URL+"?max_marks=50"), 50)
	})
	t.Run("option", func(t *testing.T) {
		storetest.RunTrimming(t, func(t *testing.T) *redis.Store {
			s, _ := borrowing(t, server.URL, redis.MaxMarks(8))
			return s
		}, 8)
	})
}
