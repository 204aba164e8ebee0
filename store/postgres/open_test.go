package postgres_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/postgres"
)

func TestMalformedURL(t *testing.T) {
	t.Parallel()
	at := "@127.0.0.1:" + testserver.Port(t)
	for url, want := range map[string]string{
		"mysql://u:s3cret" + at:                                "must begin with postgres://",
		"password=s3cret":                                      "must begin with postgres://",
		"postgres://u:s3cret%zz" + at:                          "%25",
		"postgres://u:x@s3cret" + at:                           "%40",
		"postgres://u:12/s3cret" + at:                          "%2F",
		"postgres://u:s3cret/db":                               "port",
		"postgres://u:s3cret" + at + "/db?sslmode=perhaps":     "sslmode",
		"postgres://u" + at + "/db?password=s3cret&sslmode=no": "sslmode",
		"postgres://u:s3cret" + at + "/db?max_marks=-1":        "max_marks",
		"postgres://u:s3cret" + at + "/db?schema=a-b":          "schema must be",
		"postgres://u:s3cret" + at + "/db?schema=public":       "must not be public",
	} {
		if message := refusal(t, url, want); strings.Contains(message, "s3cret") {
			t.Errorf("the password is in %q", message)
		}
	}
}

func TestOpen(t *testing.T) {
	t.Parallel()
	server := testserver.StartPostgres(t)
	bouncer := testserver.StartBouncer(t, server)
	onOneServer(t, server, map[string]func(*testing.T, string){
		"Refused": func(t *testing.T, url string) {
			// Not through pgbouncer, which keeps the client waiting as if the server were down.
			refusal(t, strings.Replace(url, "/test_", "/absent_", 1), "does not exist")
			for _, url := range []string{url, bouncer.URL(url)} {
				messages := refusal(t, as(url, server.User+":s3cret"), "authentication failed") +
					refusal(t, strings.Replace(url, "sslmode=disable", "sslmode=require", 1), "refused TLS") +
					refusal(t, with(url, "no_such_setting=1"), "no_such_setting")
				if strings.Contains(messages, "s3cret") || strings.Contains(messages, server.Password) {
					t.Errorf("a password is in %q", messages)
				}
			}
		},
		"AtOnce":         testOpenAtOnce,
		"OrdinaryRole":   testOrdinaryRole,
		"OtherSchemas":   testOtherSchemas,
		"NewerVersion":   testNewerVersion,
		"Dropped":        testDropped,
		"PoolOfTheOwner": testPoolOfTheOwner,
	})
}

func testOpenAtOnce(t *testing.T, url string) {
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			s, err := postgres.Open(t.Context(), strings.Replace(url, "postgres:", "postgresql:", 1))
			if err == nil {
				defer s.Close()
				_, err = s.Sync(t.Context(), "shop", store.Request{Hard: []store.Tag{1}})
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if got := syncLedger(t, open(t, url), store.Request{}); got.Head != 8 {
		t.Errorf("Head = %d, want 8", got.Head)
	}
}

func testOrdinaryRole(t *testing.T, url string) {
	admin := connect(t, url)
	execute(t, admin, `CREATE ROLE app LOGIN PASSWORD 'p@ss/word'; CREATE ROLE anon LOGIN PASSWORD 'anon';
		REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn FROM PUBLIC`)
	app, anon := as(url, "app:p%40ss%2Fword"), as(url, "anon:anon")
	refusal(t, app, "permission denied for database")

	execute(t, admin, "CREATE SCHEMA larder AUTHORIZATION app")
	expectWorking(t, open(t, app))

	refusal(t, anon, "permission denied for schema")
	execute(t, admin, "GRANT USAGE ON SCHEMA larder TO anon; GRANT SELECT ON ALL TABLES IN SCHEMA larder TO anon")
	refusal(t, anon, "needs SELECT, INSERT, UPDATE and DELETE")
	execute(t, admin, "GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA larder TO anon")
	expectWorking(t, open(t, anon))
}

func testOtherSchemas(t *testing.T, url string) {
	expectWorking(t, open(t, with(url, "schema=user"))) // a reserved word
	if _, found, err := open(t, url).Get(t.Context(), "key"); found || err != nil {
		t.Errorf("Get in another schema = %t, %v", found, err)
	}

	admin := connect(t, url)
	if n := value[int](t, admin, "SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace"); n != 0 {
		t.Errorf("%d relations in public", n)
	}
	execute(t, admin, "CREATE SCHEMA blog; CREATE TABLE blog.entries (expires timestamptz)")
	refusal(t, with(url, "schema=blog"), "not Larder's")
}

func testNewerVersion(t *testing.T, url string) {
	expectWorking(t, open(t, url))
	execute(t, connect(t, url), "UPDATE larder.larder_version SET version = 2")
	refusal(t, url, "has version 2")
}

func testDropped(t *testing.T, url string) {
	s, admin := open(t, url), connect(t, url)
	for _, loss := range []string{"DROP SCHEMA larder CASCADE", "DROP TABLE larder.marks", "DROP TABLE larder.leases", "TRUNCATE larder.marks"} {
		old := mark(t, s)
		testserver.Await(t, loss, func() error { return admin.PgConn().Exec(t.Context(), loss).Close() }) // it may meet a prune
		expectNewEpoch(t, s, old)
		expectWorking(t, s)
	}
}

func testPoolOfTheOwner(t *testing.T, url string) {
	pool, err := pgxpool.New(t.Context(), with(url, "pool_max_conns=1"))
	must(t, err)
	defer pool.Close()
	s, err := postgres.New(pool, postgres.Options{Schema: "mine"})
	must(t, err)
	defer s.Close()
	expectWorking(t, s)

	only, err := pool.Acquire(t.Context())
	must(t, err)
	mark(t, s) // does not need that pool
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, _, err := s.Get(ctx, "key"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Get without a free connection = %v", err)
	}
	only.Release()

	must(t, s.Close())
	must(t, pool.Ping(t.Context()))
	if _, _, err := s.Get(t.Context(), "key"); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("Get after Close = %v", err)
	}
}
