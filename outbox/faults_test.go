package outbox_test

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/outbox"
	"github.com/larder-cache/larder/store/sqlite"
)

// runDoomedDrainer is a process that hangs between reading tags and marking them, and says so.
func runDoomedDrainer(database, storeURL string) {
	shared, err := sqlite.Open(context.Background(), storeURL)
	if err != nil {
		log.Fatal(err)
	}
	hang := func() { fmt.Println("marking"); time.Sleep(time.Hour) }
	cache, err := larder.New(larder.Config{Store: &faultyStore{Shared: shared, beforeMark: hang}, Leaseless: true, StoreTimeout: time.Minute})
	if err == nil {
		_, err = outbox.Start(context.Background(), cache, outbox.Config{URL: database})
	}
	if err != nil {
		log.Fatal(err)
	}
	time.Sleep(time.Hour)
}

func aKilledDrainerLosesNothing(t *testing.T, db *session) {
	storeURL := "sqlite:" + filepath.Join(t.TempDir(), "cache.db")
	shared, err := sqlite.Open(t.Context(), storeURL)
	must(t, err)
	t.Cleanup(func() { shared.Close() })
	n := newNode(t, larder.Config{Store: shared}).drain(db.url).enrolled()
	n.Close()
	n.load("claimed", "later", "other")

	db.do("SELECT larder_outbox.invalidate('claimed')")
	cmd := exec.Command(os.Args[0], "doomed", db.url, storeURL)
	said, err := cmd.StdoutPipe()
	must(t, err)
	doomed := testserver.StartProcess(t, cmd)
	_, err = bufio.NewReader(said).ReadString('\n')
	must(t, err)

	doomed.Freeze()
	db.await("(SELECT bool_and(claimed_until <= clock_timestamp() + interval '5 s') FROM larder_outbox.deliveries)")
	// The test decides when the claim runs out.
	db.do("UPDATE larder_outbox.deliveries SET claimed_until = 'infinity'", "SELECT larder_outbox.invalidate('later')")
	n.drain(db.url).awaitGone("later")
	n.holds(statuses{"claimed": larder.Hit})

	doomed.Kill()
	db.do("UPDATE larder_outbox.deliveries SET claimed_until = now() WHERE claimed_until = 'infinity'")
	db.awaitDrained()
	n.holds(statuses{"claimed": larder.Miss, "other": larder.Hit})
}

func tagsWaitForALedgerThatIsDown(t *testing.T, db *session) {
	shared := memstore.New(1000)
	faulty := &faultyStore{Shared: shared}
	n, reader := newNode(t, larder.Config{Store: faulty}).drain(db.url).enrolled(), newNode(t, larder.Config{Store: shared})
	reader.load("a", "b")
	faulty.down.Store(true)
	db.do("SELECT larder_outbox.invalidate('a')")
	await(t, "two failures", func() bool { return n.Stats().Failures >= 2 })
	if stats := n.Stats(); !stats.Failing || !strings.Contains(stats.LastError, "the store is down") {
		t.Errorf("Stats = %+v", stats)
	}

	// The marks that it held in memory go with it.
	n.Close()
	if n.cache.Close() == nil {
		t.Error("the cache had no unsent marks")
	}
	n = newNode(t, larder.Config{Store: faulty}).drain(db.url)
	await(t, "a failure", func() bool { return n.Stats().Failing })
	reader.holds(statuses{"a": larder.Hit})
	faulty.down.Store(false)
	db.awaitDrained()
	reader.holds(statuses{"a": larder.Miss, "b": larder.Hit})
}

func aLedgerKeepsItsPlaceInANewEpoch(t *testing.T, db *session) {
	shared := memstore.New(1000)
	n := newNode(t, larder.Config{Store: shared}).drain(db.url).enrolled()
	before := value[string](db, "SELECT name FROM larder_outbox.ledgers")
	shared.Restart()
	db.do("SELECT larder_outbox.invalidate('a')")
	await(t, "a new name", func() bool {
		return value[string](db, "SELECT string_agg(name, '') FROM larder_outbox.ledgers") != before
	})
	db.awaitDrained()
	if got := n.logged(larder.Everything); got != 1 {
		t.Errorf("everything was invalidated %d times; want only at the start", got)
	}
}

func whatWasDroppedIsMadeUpFor(t *testing.T, db *session) {
	away := newNode(t, larder.Config{Store: memstore.New(1000)}).drain(db.url).enrolled()
	away.Close()
	away.load("a")
	db.do("UPDATE larder_outbox.ledgers SET expires = now()")
	n := newNode(t, larder.Config{}).drain(db.url).enrolled()
	db.do("SELECT larder_outbox.invalidate('a')")
	db.awaitDrained()
	away.drain(db.url).awaitGone("a")
	away.Close()

	n.load("b")
	// With the drainer's tables locked in one step, so that the two cannot deadlock.
	await(t, "the schema to be dropped", func() bool {
		return db.try("LOCK larder_outbox.ledgers, larder_outbox.pending, larder_outbox.deliveries NOWAIT; DROP SCHEMA larder_outbox CASCADE") == nil
	})
	n.awaitGone("b")
}

func TestDatabaseThatIsDownOrRestarts(t *testing.T) {
	t.Parallel()
	server := testserver.StartPostgres(t)
	url := server.Database(t)
	server.Kill()
	n := newNode(t, larder.Config{}).drain(url)
	n.load("before")
	await(t, "two failures", func() bool { return n.Stats().Failures >= 2 })
	server.Restart()
	n.enrolled().holds(statuses{"before": larder.Miss})
	if down, up := n.logged("cannot be drained"), n.logged("being drained again"); down != 1 || up > 1 || n.logged(server.Password) > 0 {
		t.Errorf("the outage was logged %d times and its end %d times, or with the password", down, up)
	}

	// A writer commits and the server crashes before the drainer can look.
	n.load("committed", "prepared", "other")
	db := connect(t, url)
	db.do("BEGIN", "LOCK larder_outbox.ledgers")
	connect(t, url).do("SELECT larder_outbox.invalidate('committed')")
	server.Restart("-c", "max_prepared_transactions=1")
	n.awaitGone("committed")

	db = connect(t, url)
	db.do("BEGIN", "SELECT larder_outbox.invalidate('prepared')", "PREPARE TRANSACTION 'p'")
	db.awaitDrained()
	n.holds(statuses{"prepared": larder.Hit})
	db.do("COMMIT PREPARED 'p'")
	n.awaitGone("prepared")
	n.holds(statuses{"other": larder.Hit})

	server.Freeze()
	defer server.Thaw()
	n.Close() // without an answer
}
