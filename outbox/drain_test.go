package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/outbox"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/postgres"
)

func TestOnPostgres(t *testing.T) {
	t.Parallel()
	server := testserver.StartPostgres(t)
	bouncer := testserver.StartBouncer(t, server)
	// More at once than t.Parallel allows on two cores, since several only wait for a lease to run out.
	turns := make(chan struct{}, 5)
	var running sync.WaitGroup
	for name, test := range map[string]func(*testing.T, *session){
		"functions record their tags":                     functionsRecordTheirTags,
		"triggers cover every write":                      triggersCoverEveryWrite,
		"partitions are covered however they are written": partitionsAreCoveredHoweverTheyAreWritten,
		"values are printed as Go prints them":            valuesArePrintedAsGoPrintsThem,
		"mistakes are refused at set-up":                  mistakesAreRefusedAtSetUp,
		"tables can be renamed and dropped":               tablesCanBeRenamedAndDropped,
		"rights are the fewest":                           rightsAreTheFewest,
		"one of the writers that commit together rings":   oneOfTheWritersThatCommitTogetherRings,

		"only what commits is invalidated":     onlyWhatCommitsIsInvalidated,
		"tags survive another encoding":        tagsSurviveAnotherEncoding,
		"a tag need not be UTF-8":              aTagNeedNotBeUTF8,
		"long tags come in small batches":      longTagsComeInSmallBatches,
		"a commit wakes the drainer":           aCommitWakesTheDrainer,
		"every ledger gets every tag":          everyLedgerGetsEveryTag,
		"the database can be the store too":    theDatabaseCanBeTheStoreToo,
		"serializable writers never conflict":  serializableWritersNeverConflict,
		"a backlog is merged or collapsed":     aBacklogIsMergedOrCollapsed,
		"it stops with its cache or context":   itStopsWithItsCacheOrContext,
		"refusals name their cause":            refusalsNameTheirCause,
		"a killed drainer loses nothing":       aKilledDrainerLosesNothing,
		"tags wait for a ledger that is down":  tagsWaitForALedgerThatIsDown,
		"a ledger keeps its place in an epoch": aLedgerKeepsItsPlaceInANewEpoch,
		"what was dropped is made up for":      whatWasDroppedIsMadeUpFor,
		"a transaction pooler will do": func(t *testing.T, db *session) {
			onlyWhatCommitsIsInvalidated(t, connect(t, bouncer.URL(db.url)))
		},
	} {
		running.Go(func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			t.Run(name, func(t *testing.T) {
				db := connect(t, server.Database(t))
				db.do(outbox.SQL())
				test(t, db)
			})
		})
	}
	running.Wait()
}

func onlyWhatCommitsIsInvalidated(t *testing.T, db *session) {
	n := newNode(t, larder.Config{}).drain(db.url).enrolled()
	n.load("early", "late", "undone", "savepoint", "kept", "soft", "psql", "other")

	slow := connect(t, db.url)
	slow.do("BEGIN", "SELECT larder_outbox.invalidate('early')")
	db.do("BEGIN", "SELECT larder_outbox.invalidate('undone')", "ROLLBACK",
		"BEGIN", "SAVEPOINT s", "SELECT larder_outbox.invalidate('savepoint')", "ROLLBACK TO s",
		"SELECT larder_outbox.invalidate('late'), larder_outbox.expire('soft')", "COMMIT")
	db.awaitDrained()
	n.holds(statuses{"early": larder.Hit, "late": larder.Miss, "undone": larder.Hit, "savepoint": larder.Hit, "soft": larder.Stale})
	slow.do("COMMIT") // with a lower id than those that have been drained
	n.awaitGone("early")

	psql := exec.CommandContext(t.Context(), "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", db.url)
	psql.Stdin = strings.NewReader(outbox.SQL() + "CREATE TABLE t (name text); SELECT larder_outbox.watch('t', ARRAY['{name}']);\nCOPY t FROM STDIN;\npsql\n\\.\n")
	if out, err := psql.CombinedOutput(); err != nil {
		t.Fatalf("psql: %v\n%s", err, out)
	}
	n.awaitGone("psql")
	n.holds(statuses{"other": larder.Hit})

	db.do("SELECT larder_outbox.invalidate(larder_outbox.query_tag('value'))")
	n.awaitGone("other")
	await(t, "six tags and no failure", func() bool { return n.Stats() == outbox.Stats{Drained: 6} })
}

func tagsSurviveAnotherEncoding(t *testing.T, db *session) {
	db.do("CREATE DATABASE latin TEMPLATE template0 ENCODING LATIN1")
	url := strings.Replace(db.url, value[string](db, "SELECT current_database()"), "latin", 1)
	n := newNode(t, larder.Config{}).drain(url).enrolled()
	n.load("café", larder.UserTag("zoë"))
	connect(t, url+"&client_encoding=UTF8").do("SELECT larder_outbox.invalidate('café', larder_outbox.user_tag('zoë'))")
	n.awaitGone("café")
	n.awaitGone(larder.UserTag("zoë"))
}

func aTagNeedNotBeUTF8(t *testing.T, db *session) {
	db.do("CREATE DATABASE untyped TEMPLATE template0 ENCODING SQL_ASCII")
	url := strings.Replace(db.url, value[string](db, "SELECT current_database()"), "untyped", 1)
	n := newNode(t, larder.Config{}).drain(url).enrolled()
	tags := []string{"beside it", "caf\xe9", larder.UserTag("zo\xeb")}
	n.load(tags...)
	connect(t, url).do(`SELECT larder_outbox.invalidate('beside it', E'caf\351', larder_outbox.user_tag(E'zo\353'))`)
	for _, tag := range tags {
		n.awaitGone(tag)
	}
}

func longTagsComeInSmallBatches(t *testing.T, db *session) {
	n := newNode(t, larder.Config{}).drain(db.url).enrolled()
	long := "7" + strings.Repeat("x", 100_000)
	n.load(long, "other")
	db.do("SELECT larder_outbox.invalidate(VARIADIC array_agg(n || repeat('x', 100000))) FROM generate_series(1, 60) n")
	db.awaitDrained()
	n.holds(statuses{long: larder.Miss, "other": larder.Hit})
	if batches := n.logged("larder: invalidated") - n.logged(larder.Everything) - n.logged("larder:outbox"); batches < 3 {
		t.Errorf("6 MB of tags came in %d batches", batches)
	}
	if n.logged(long[1:1000]) > 0 {
		t.Error("the log has a long tag in full")
	}
	db.await("(SELECT backlog = 0 FROM larder_outbox.ledgers)")
}

func aCommitWakesTheDrainer(t *testing.T, db *session) {
	n := newNode(t, larder.Config{}).drainWith(outbox.Config{URL: db.url, Poll: time.Hour}).enrolled()
	n.load("a")
	db.await(`(SELECT bool_or(query = 'LISTEN "larder_outbox"') AND bool_and(state = 'idle' AND state_change < now() - interval '300 ms')
		FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid())`)
	db.do("SELECT larder_outbox.invalidate('a')")
	n.awaitGone("a")
}

func everyLedgerGetsEveryTag(t *testing.T, db *session) {
	shared := memstore.New(1000)
	var nodes []*node
	for _, config := range []larder.Config{{}, {}, {Store: shared}, {Store: shared, Name: "other"}, {Store: memstore.New(1000)}} {
		nodes = append(nodes, newNode(t, config).drain(db.url).enrolled())
	}
	first, second := nodes[2], newNode(t, larder.Config{Store: shared})
	nodes = append(nodes, second)
	for _, n := range nodes {
		n.load("a", "b")
	}
	second.drain(db.url)
	db.do("SELECT larder_outbox.invalidate('a')")
	db.awaitDrained()
	for _, n := range nodes {
		n.awaitGone("a")
		n.holds(statuses{"b": larder.Hit})
	}
	first.Close()
	second.Close()
	if got := first.Stats().Drained + second.Stats().Drained; got != 2 {
		t.Errorf("two drainers of one ledger recorded %d tags; want everything once, and a once", got)
	}

	// What the others drain meanwhile waits for a shared ledger, and not for a process that has gone.
	nodes[0].Close()
	first.load("c")
	db.do("SELECT larder_outbox.invalidate('b')")
	nodes[1].awaitGone("b")
	first.drain(db.url).awaitGone("b")
	first.holds(statuses{"c": larder.Hit})
	db.awaitDrained()
	db.await("(SELECT count(*) = 4 AND sum(backlog) = 0 FROM larder_outbox.ledgers)")
}

func theDatabaseCanBeTheStoreToo(t *testing.T, db *session) {
	url := db.url + "&schema=cache&max_marks=5000"
	shared, err := postgres.Open(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { shared.Close() })
	newNode(t, larder.Config{Store: shared}).drain(url).enrolled()
	reader := newNode(t, larder.Config{Store: shared})
	reader.load("a", "b")
	db.do("SELECT larder_outbox.invalidate('a')")
	db.awaitDrained()
	reader.holds(statuses{"a": larder.Miss, "b": larder.Hit})
}

func serializableWritersNeverConflict(t *testing.T, db *session) {
	db.do("ALTER DATABASE "+value[string](db, "SELECT current_database()")+" SET default_transaction_isolation = serializable",
		"CREATE TABLE t (id int); SELECT larder_outbox.watch('t', ARRAY['t:{id}'])", "CREATE PUBLICATION everything FOR ALL TABLES")
	shared := memstore.New(10_000)
	a, b := newNode(t, larder.Config{Store: shared}).drain(db.url).enrolled(), newNode(t, larder.Config{Store: shared}).drain(db.url)
	want := statuses{}
	for i := range 200 {
		a.load(fmt.Sprint("t:", i))
		want[fmt.Sprint("t:", i)] = larder.Miss
	}
	var writers sync.WaitGroup
	for w := range 4 {
		writer := connect(t, db.url)
		writers.Go(func() {
			for i := w; i < 200; i += 4 {
				if err := writer.try(fmt.Sprintf("INSERT INTO t VALUES (%d); SELECT larder_outbox.expire('list')", i)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	db.awaitDrained()
	b.holds(want)
	if a.Stats().Failures+b.Stats().Failures != 0 {
		t.Errorf("the drainers failed: %+v, %+v", a.Stats(), b.Stats())
	}
}

func aBacklogIsMergedOrCollapsed(t *testing.T, db *session) {
	n := newNode(t, larder.Config{}).drain(db.url).enrolled()
	n.load("1", "other")
	db.do("SELECT larder_outbox.invalidate(VARIADIC array_agg((n % 10)::text)) FROM generate_series(1, 150000) n")
	db.awaitDrained()
	n.holds(statuses{"1": larder.Miss, "other": larder.Hit})

	db.do("SELECT larder_outbox.expire(VARIADIC array_agg(n::text)) FROM generate_series(1, 150000) n")
	db.awaitDrained()
	n.holds(statuses{"other": larder.Stale})
	if got := n.Stats().Drained; got > 30_000 {
		t.Errorf("%d tags were drained one by one", got)
	}
}

func itStopsWithItsCacheOrContext(t *testing.T, db *session) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := outbox.Start(ctx, newNode(t, larder.Config{}).cache, outbox.Config{URL: db.url})
	must(t, err)
	n := newNode(t, larder.Config{}).drain(db.url)
	db.await("(SELECT count(*) = 2 FROM larder_outbox.ledgers)")
	cancel()
	must(t, n.cache.Close())
	db.await("(SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend')")
	if _, err := outbox.Start(t.Context(), n.cache, outbox.Config{URL: db.url}); !errors.Is(err, larder.ErrClosed) {
		t.Errorf("Start on a closed cache = %v", err)
	}
}

// refusal checks that Start fails. On a busy machine the server may not answer within the second that it is given.
func refusal(t *testing.T, url, want string) {
	t.Helper()
	await(t, "Start to fail with "+want, func() bool {
		d, err := outbox.Start(t.Context(), newNode(t, larder.Config{}).cache, outbox.Config{URL: url})
		if err == nil {
			d.Close()
		} else if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Start = %v; want an error with %q and no password", err, want)
		}
		return err != nil
	})
}

func refusalsNameTheirCause(t *testing.T, db *session) {
	_, url := db.newRole("nobody")
	refusal(t, strings.Replace(url, "hunter2", "hunter22", 1), "password authentication failed")
	refusal(t, strings.Replace(url, "hunter2", "hunter2/@", 1), "malformed URL")
	refusal(t, "", "must begin with postgres://")
	refusal(t, db.url+"&default_transaction_read_only=on", "read-only")
	db.do("UPDATE larder_outbox.larder_version SET version = 2")
	refusal(t, db.url, "has version 2")
	db.do("DROP SCHEMA larder_outbox CASCADE")
	refusal(t, url, "permission denied for database")

	plain := newNode(t, larder.Config{Store: struct{ store.Store }{memstore.New(1000)}})
	if _, err := outbox.Start(t.Context(), plain.cache, outbox.Config{URL: db.url}); !errors.Is(err, larder.ErrNoLedger) {
		t.Errorf("Start with a store that has no ledger = %v", err)
	}
}
