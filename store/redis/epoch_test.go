package redis_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/redis"
)

func mark(t *testing.T, s store.Ledger, tag store.Tag) store.Update {
	t.Helper()
	return syncLedger(t, s, store.Request{Hard: []store.Tag{tag}})
}

// expectNewEpoch waits until the store answers again. It asks as a node at position zero,
// whose request could not itself show a rollback.
func expectNewEpoch(t *testing.T, s store.Ledger, old store.Update) {
	t.Helper()
	var found, synced store.Update
	testserver.Await(t, "Find and Sync", func() (err error) {
		if found, err = s.Find(t.Context(), name, []store.Tag{1}); err == nil {
			synced, err = s.Sync(t.Context(), name, store.Request{Epoch: old.Epoch})
		}
		return err
	})
	if found.Epoch == old.Epoch || len(found.Marks) > 0 {
		t.Errorf("Find = %+v, from the old ledger", found)
	}
	if synced.Epoch == old.Epoch || synced.Epoch == 0 || synced.Head != 0 || len(synced.Marks) > 0 {
		t.Errorf("Sync = %+v, want an empty ledger of another epoch than %d", synced, old.Epoch)
	}
}

func replicate(t *testing.T, replica, primary *testserver.Redis) {
	t.Helper()
	host, port, _ := net.SplitHostPort(primary.Addr)
	replica.Do("REPLICAOF", host, port)
	testserver.Await(t, "replication", func() error {
		return unless(replica.Info("master_link_status") == "up", "the link is down")
	})
}

func awaitLedgerOn(t *testing.T, replica *testserver.Redis) {
	t.Helper()
	testserver.Await(t, "the ledger to be copied", func() error {
		return unless(replica.Do("ZSCORE", ledgerKey, "h1") != nil, "it has no mark")
	})
}

func TestLosingTheLedgerBeginsAnEpoch(t *testing.T) {
	t.Parallel()
	for what, lose := range map[string]func(*testing.T, *testserver.Redis){
		"older snapshot": func(_ *testing.T, server *testserver.Redis) { server.Restart() },
		"FLUSHALL":       func(_ *testing.T, server *testserver.Redis) { server.Do("FLUSHALL") },
		"eviction": func(t *testing.T, server *testserver.Redis) {
			server.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", "1")
			testserver.Await(t, "eviction", func() error { return unless(server.Do("DBSIZE") == int64(0), "keys remain") })
			server.Do("CONFIG", "SET", "maxmemory", "0")
		},
	} {
		t.Run(what, func(t *testing.T) {
			server := testserver.StartRedis(t)
			s := connected(t, server.URL)
			mark(t, s, 1)
			server.Do("SAVE")
			old := mark(t, s, 2)
			lose(t, server)
			expectNewEpoch(t, s, old)
		})
	}
}

// The process and its run_id stay the same, and nobody calls Sync while it is a replica.
func TestFailingBackBeginsAnEpoch(t *testing.T) {
	t.Parallel()
	a, b := testserver.StartRedis(t), testserver.StartRedis(t)
	replicate(t, b, a)
	s := connected(t, a.URL)
	mark(t, s, 1)
	awaitLedgerOn(t, b)
	b.Do("REPLICAOF", "NO", "ONE")
	old := mark(t, s, 2)
	replicate(t, a, b)
	a.Do("REPLICAOF", "NO", "ONE")
	expectNewEpoch(t, s, old)
}

func TestReplicaDoesNotAnswerForTheLedger(t *testing.T) {
	t.Parallel()
	primary, replica := testserver.StartRedis(t), testserver.StartRedis(t)
	replicate(t, replica, primary)
	mark(t, connected(t, primary.URL), 1)
	awaitLedgerOn(t, replica)
	s, _ := borrowing(t, replica.URL, redis.Config{})
	for _, readOnly := range []string{"yes", "no"} {
		replica.Do("CONFIG", "SET", "replica-read-only", readOnly)
		_, findErr := s.Find(t.Context(), name, []store.Tag{1})
		_, syncErr := s.Sync(t.Context(), name, store.Request{})
		if !strings.Contains(fmt.Sprint(findErr), "READONLY") || !strings.Contains(fmt.Sprint(syncErr), "READONLY") {
			t.Errorf("replica-read-only %s: Find = %v, Sync = %v", readOnly, findErr, syncErr)
		}
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	group := testserver.StartSentinel(t, "--requirepass", "hunter2", "--masterauth", "hunter2")
	s := connected(t, strings.Replace(group.URL, "//", "//:hunter2@", 1))
	old := mark(t, s, 1)
	awaitLedgerOn(t, group.Replica)
	group.Failover()
	expectNewEpoch(t, s, old)
	testserver.Await(t, "a write", func() error { return s.Delete(t.Context(), "key") })
}

func TestEpochOutlivesConnectionsAndScripts(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	s := connected(t, server.URL)
	old := mark(t, s, 1)
	server.Do("SCRIPT", "FLUSH")
	if update := mark(t, s, 2); update.Epoch != old.Epoch || update.Head != 2 {
		t.Errorf("after SCRIPT FLUSH, Sync = %+v, want epoch %d and head 2", update, old.Epoch)
	}
	server.Do("CLIENT", "KILL", "TYPE", "normal")
	testserver.Await(t, "the same ledger", func() error {
		update, err := s.Find(t.Context(), name, nil)
		return unless(update.Epoch == old.Epoch && update.Head == 2, fmt.Sprint(update, err))
	})
}
