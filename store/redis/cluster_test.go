package redis_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/redis"
)

func TestClusterSlots(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartCluster(t)
	for _, node := range cluster.Nodes {
		addUser(t, node, "larder")
	}
	s, ctx := connected(t, strings.Replace(cluster.URL, "//", "//larder:hunter2@", 1)), t.Context()

	t.Run("keys with braces spread", func(t *testing.T) {
		borrowed, _ := borrowing(t, cluster.URL, redis.Config{})
		must(t, borrowed.Write(ctx, writesOf(numbered("{user}:", store.MaxBatch), "", []byte("value"))))
		for _, node := range cluster.Nodes {
			if n := node.Do("DBSIZE").(int64); n < store.MaxBatch/6 {
				t.Errorf("%s has %d of %d keys", node.Addr, n, store.MaxBatch)
			}
		}
	})

	must(t, s.Set(ctx, "moved", []byte("value"), time.Hour))
	cluster.MoveSlot(cluster.Slot("larder:{k:moved}"), func() {
		if value, _, err := s.Get(ctx, "moved"); string(value) != "value" {
			t.Errorf("while its slot moves, Get = %q, %v", value, err)
		}
		// The entry has moved and its lock does not exist, so the cluster says to try again.
		brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		if _, err := s.Lock(brief, locksOf([]string{"moved"}, "owner")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("while its slot moves, Lock = %v, want it to wait", err)
		}
	})
	if locked, err := s.Lock(ctx, locksOf([]string{"moved"}, "owner")); err != nil || string(locked[0].Value) != "value" {
		t.Errorf("after its slot has moved, Lock = %s, %v", locked, err)
	}

	old := mark(t, s, 1)
	rings, _ := listen(t, s)
	cluster.MoveSlot(cluster.Slot(ledgerKey))
	expectNewEpoch(t, s, old)
	if _, ok := <-rings; !ok {
		t.Error("no ring from the ledger's new server")
	}
}
