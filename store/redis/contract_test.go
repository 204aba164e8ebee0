package redis_test

import (
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store/redis"
	"github.com/larder-cache/larder/store/storetest"
)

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
		s, _ := borrowing(t, server.URL, redis.Config{})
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
			s, _ := borrowing(t, server.URL, redis.Config{MaxMarks: 8})
			return s
		}, 8)
	})
}
