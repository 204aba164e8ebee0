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
		"postgres://u:s3cret" + at + "/db?schema=public":       "remove schema=public",

		"postgres://u:s3cret" + at + "/db?sslmode=require&sslaccept=strict":        "set sslmode=verify-full",
		"postgres://u:s3cret" + at + "/db?sslidentity=me.p12&sslpassword=s3cret":   "sslcert and sslkey",
		"postgres://u:s3cret" + at + "/db?sslmode=disable&channel_binding=require": "needs TLS",
		"postgres://u:s3cret" + at + "/db?channel_binding=perhaps":                 "channel_binding",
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
		"PastedURL":      testPastedURL,
		"RealCause":      testRealCause,
		"ReadOnly":       testReadOnly,
		"AtOnce":         testOpenAtOnce,
		"OrdinaryRole":   testOrdinaryRole,
		"OtherSchemas":   testOtherSchemas,
		"NewerVersion":   testNewerVersion,
		"Dropped":        testDropped,
		"PoolOfTheOwner": testPoolOfTheOwner,
	})
}

func testPastedURL(t *testing.T, url string) {
	expectWorking(t, open(t, with(url, "pgbouncer=true&supa=base-pooler.x&connection_limit=1&pool_timeout=0&socket_timeout=5&"+
		"statement_cache_size=0&max_connection_lifetime=60&max_idle_connection_lifetime=60&sslaccept=accept_invalid_certs")))
	open(t, "postgres://u@127.0.0.1:"+testserver.Port(t)+"/db?sslmode=verify-full&sslaccept=strict")
}

func testRealCause(t *testing.T, url string) {
	for _, mode := range []string{"prefer", "allow"} {
		url := strings.Replace(url, "sslmode=disable", "sslmode="+mode, 1)
		wrongPassword := as(url, "larder:s3cret")
		afterDeadHost := strings.Replace(wrongPassword, "@", "@127.0.0.1:"+testserver.Port(t)+",", 1)
		for url, want := range map[string]string{
			wrongPassword: "authentication failed",
			afterDeadHost: "authentication failed",
			strings.Replace(url, "/test_", "/absent_", 1): "does not exist",
			with(url, "channel_binding=require"):          "remove channel_binding=require",
			with(url, "target_session_attrs=read-only"):   "set target_session_attrs=primary",
			with(url, "target_session_attrs=standby"):     "set target_session_attrs=primary",
		} {
			message := refusal(t, url, want)
			first, _, _ := strings.Cut(message, "; ")
			if !strings.Contains(first, want) || strings.Contains(message, "\n") ||
				strings.Contains(message, "refused TLS") || strings.Contains(message, "s3cret") {
				t.Errorf("sslmode=%s: Open = %q, want one line that gives %q first", mode, message, want)
			}
		}
	}
}

func testReadOnly(t *testing.T, url string) {
	expectWorking(t, open(t, url)) // so that setting up has nothing to write
	refusal(t, with(url, "default_transaction_read_only=on"), "from the URL")
	refusal(t, with(url, "options=-c%20default_transaction_read_only%3Don"), "from the URL")

	admin := connect(t, url)
	database := value[string](t, admin, "SELECT current_database()")
	execute(t, admin, "CREATE ROLE reader SUPERUSER LOGIN PASSWORD 'reader'")
	for _, role := range []string{"reader", "reader IN DATABASE " + database} {
		execute(t, admin, "ALTER ROLE "+role+" SET default_transaction_read_only = on")
		refusal(t, as(url, "reader:reader"), "role reader is read-only")
	}

	// As in a switchover.
	execute(t, admin, "ALTER DATABASE "+database+" SET default_transaction_read_only = on")
	s := open(t, url)
	if err := s.Set(t.Context(), "key", nil, time.Hour); err == nil || !strings.Contains(err.Error(), "read-only") {
		t.Errorf("Set in a read-only database = %v", err)
	}
	execute(t, admin, "ALTER DATABASE "+database+" RESET default_transaction_read_only")
	recovered(t, s, store.Request{Hard: []store.Tag{1}})
	testserver.Await(t, "a write", func() error { return s.Set(t.Context(), "key", nil, time.Hour) })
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
	s, err := postgres.New(pool, postgres.Config{Schema: "mine"})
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
