package postgres_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
)

func TestStore(t *testing.T) {
	t.Parallel()
	server := testserver.StartPostgres(t)
	bouncer := testserver.StartBouncer(t, server)
	onOneServer(t, server, map[string]func(*testing.T, string){
		"Pruning":            testPruning,
		"NoRoom":             testNoRoom,
		"CrossedBatches":     testCrossedBatches,
		"StuckEntries":       testStuckEntries,
		"ClientThatIsCutOff": func(t *testing.T, url string) { testClientThatIsCutOff(t, url, server.Addr) },
		"Notifications":      testNotifications,
		"BehindAPooler":      func(t *testing.T, url string) { testBehindAPooler(t, url, bouncer.URL(url)) },
	})
}

func testPruning(t *testing.T, url string) {
	s, admin := open(t, url), connect(t, url)
	expectWorking(t, s)
	// Each is more than one step's worth.
	execute(t, admin, `
		INSERT INTO larder.entries SELECT int4send(n), now(), '' FROM generate_series(1, 2500) n;
		INSERT INTO larder.locks SELECT int4send(n), now(), 'dead' FROM generate_series(1, 2500) n;
		INSERT INTO larder.leases SELECT 1, 0, now(), n::text FROM generate_series(1, 2500) n;
		INSERT INTO larder.ledgers VALUES ('unused', 'earlier', 1, now());
		INSERT INTO larder.marks SELECT n, 1 + n % 2, n, 0, now(), false FROM generate_series(1, 2500) n`)

	syncLedger(t, open(t, url), store.Request{})
	for table, live := range map[string]int{"entries": 1, "locks": 0, "leases": 0, "ledgers": 1, "marks": 1} {
		awaitTrue(t, admin, fmt.Sprintf("count(*) = %d FROM larder.%s", live, table))
	}
}

func testNoRoom(t *testing.T, url string) {
	s := open(t, url)
	expectWorking(t, s)
	execute(t, connect(t, url), `
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE TRIGGER refuse BEFORE INSERT ON larder.entries EXECUTE FUNCTION refuse()`)

	_, err := s.Lock(t.Context(), []store.Lock{{Key: "key", Owner: "first"}})
	must(t, err)
	err = s.Write(t.Context(), []store.Write{{Key: "key", Owner: "first", Value: []byte("new"), TTL: time.Hour}})
	if err == nil || !strings.Contains(err.Error(), "disk_full") {
		t.Fatalf("Write = %v", err)
	}
	locked, err := s.Lock(t.Context(), []store.Lock{{Key: "key", Owner: "second"}})
	if err != nil || locked[0].Holder != "second" {
		t.Errorf("Lock = %+v, %v; want it free", locked, err)
	}
	mark(t, s)
}

func testCrossedBatches(t *testing.T, url string) {
	s := open(t, with(url, "pool_max_conns=6"))
	var all sync.WaitGroup
	for worker := range 6 {
		owner := fmt.Sprint("worker", worker)
		all.Go(func() {
			for range 25 {
				var locks []store.Lock
				var writes []store.Write
				for range 30 {
					key := fmt.Sprint(rand.N(20))
					locks = append(locks, store.Lock{Key: key, Owner: owner, Over: fmt.Sprint("worker", rand.N(6))})
					writes = append(writes, []store.Write{
						{Key: key, Owner: owner, Value: []byte("v"), TTL: time.Hour},
						{Key: key, Value: []byte("v"), TTL: time.Microsecond},
						{Key: key, Delete: true},
					}[rand.N(3)])
				}
				_, err := s.Lock(t.Context(), locks)
				for _, err := range []error{err, s.Renew(t.Context(), locks), s.Write(t.Context(), writes)} {
					if err != nil {
						t.Error(err)
						return
					}
				}
			}
		})
	}
	all.Wait()
}

func testStuckEntries(t *testing.T, url string) {
	s, admin := open(t, with(url, "pool_max_conns=2")), connect(t, url)
	expectWorking(t, s)
	execute(t, admin, "BEGIN; LOCK larder.entries")
	var stuck sync.WaitGroup
	for range 8 {
		stuck.Go(func() { _, _, _ = s.Get(t.Context(), "key") })
	}
	awaitTrue(t, admin, "count(*) = 2 FROM pg_locks WHERE relation = 'larder.entries'::regclass AND NOT granted")
	mark(t, s)
	execute(t, admin, "COMMIT")
	stuck.Wait()
}

// The answer is too large for the network's buffers, so the server cannot finish sending it.
func testClientThatIsCutOff(t *testing.T, url, addr string) {
	proxy := testserver.StartProxy(t, addr)
	s, cutOff := open(t, url), open(t, proxy.URL(url))
	must(t, s.Set(t.Context(), "large", make([]byte, 16<<20), time.Hour))
	_, _, err := cutOff.Get(t.Context(), "connects")
	must(t, err)

	proxy.Blackhole(testserver.ToClient)
	var stuck sync.WaitGroup
	stuck.Go(func() { _, _ = cutOff.Lock(t.Context(), []store.Lock{{Key: "large", Owner: "first"}}) })
	awaitTrue(t, connect(t, url), "count(*) = 1 FROM larder.locks")
	must(t, s.Write(t.Context(), []store.Write{{Key: "large", Owner: "first"}}))
	proxy.Cut()
	proxy.Heal()
	stuck.Wait()
}

// listen returns a function that checks that a mark rings.
func listen(t *testing.T, s store.Ledger) (expectRing func()) {
	ctx, cancel := context.WithCancel(t.Context())
	rings, ended := make(chan struct{}, 100), make(chan struct{})
	var err error
	go func() {
		err = s.Listen(ctx, "shop", func(u store.Update) {
			if u.Epoch == 0 {
				rings <- struct{}{}
			}
		})
		close(ended)
	}()
	t.Cleanup(func() { cancel(); <-ended })
	await := func() {
		select {
		case <-rings:
		case <-ended:
			t.Fatalf("Listen = %v", err)
		}
	}
	await()
	return func() { mark(t, s); await() }
}

const listeners = `FROM pg_stat_activity WHERE datname = current_database() AND query ~ '^LISTEN "larder_[0-9a-f]+"'`

func testNotifications(t *testing.T, url string) {
	s, admin := open(t, url), connect(t, url)
	expectRing := listen(t, s)
	awaitTrue(t, admin, "count(*) = 1 "+listeners)
	execute(t, admin, value[string](t, admin, "SELECT query "+listeners))
	expectRing()
	_, err := admin.WaitForNotification(t.Context())
	must(t, err)

	others := listeners + " AND pid <> pg_backend_pid()"
	pid := value[int](t, admin, "SELECT pid "+others)
	execute(t, admin, fmt.Sprintf("SELECT pg_terminate_backend(%d)", pid))
	expectRing()
	awaitTrue(t, admin, fmt.Sprintf("count(*) = 1 %s AND pid <> %d", others, pid))
	expectRing()
}

func testBehindAPooler(t *testing.T, direct, pooled string) {
	s := open(t, pooled)
	expectRing := listen(t, s)
	// Until the ledger is acknowledged, which takes longer than the probe.
	testserver.Await(t, "the first lease period", func() error {
		expectRing()
		if got := syncLedger(t, s, store.Request{}); got.Acknowledged == 0 {
			return fmt.Errorf("%+v", got)
		}
		return nil
	})

	// Open transactions keep each of the pooler's sessions, so that all are seen.
	for range value[int](t, connect(t, direct), "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()") {
		conn := connect(t, with(pooled, "default_query_exec_mode=exec"))
		execute(t, conn, "BEGIN")
		if n := value[int](t, conn, "SELECT count(*) FROM pg_listening_channels() c WHERE c NOT LIKE 'larder_probe%'"); n != 0 {
			t.Error("a session of the pooler was left listening to the ledger")
		}
	}
}
