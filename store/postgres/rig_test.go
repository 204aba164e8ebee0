package postgres_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/postgres"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, url string) *postgres.Store {
	t.Helper()
	s, err := postgres.Open(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

// with adds parameters to a URL that has some.
func with(url, params string) string { return url + "&" + params }

// as changes the credentials in a server's URL.
func as(url, credentials string) string {
	return "postgres://" + credentials + url[strings.IndexByte(url, '@'):]
}

// onOneServer runs tests in parallel, each with a database of its own.
func onOneServer(t *testing.T, server *testserver.Postgres, tests map[string]func(t *testing.T, url string)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server.Database(t))
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { conn.PgConn().Conn().Close() })
	return conn
}

func execute(t *testing.T, conn *pgx.Conn, statements string) {
	t.Helper()
	must(t, conn.PgConn().Exec(t.Context(), statements).Close())
}

func value[T any](t *testing.T, conn *pgx.Conn, query string) (v T) {
	t.Helper()
	must(t, conn.QueryRow(t.Context(), query).Scan(&v))
	return v
}

// awaitTrue waits for a condition in SQL.
func awaitTrue(t *testing.T, conn *pgx.Conn, condition string) {
	t.Helper()
	testserver.Await(t, condition, func() error {
		if !value[bool](t, conn, "SELECT "+condition) {
			return fmt.Errorf("not so: %s", condition)
		}
		return nil
	})
}

// refusal checks that Open fails, and returns its message.
func refusal(t *testing.T, url, want string) string {
	t.Helper()
	var message string
	// On a busy machine the server may not answer within the second that Open gives it.
	testserver.Await(t, "Open to fail", func() error {
		s, err := postgres.Open(t.Context(), url)
		if err == nil {
			s.Close()
			return fmt.Errorf("it did not, want %q", want)
		}
		message = err.Error()
		return nil
	})
	if !strings.Contains(message, want) {
		t.Errorf("Open = %s, want an error with %q", message, want)
	}
	return message
}

func syncLedger(t *testing.T, s store.Ledger, r store.Request) store.Update {
	t.Helper()
	update, err := s.Sync(t.Context(), "shop", r)
	must(t, err)
	return update
}

// recovered is syncLedger for a store whose connections may have been broken.
func recovered(t *testing.T, s store.Ledger, r store.Request) (update store.Update) {
	t.Helper()
	testserver.Await(t, "the store to recover", func() (err error) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		update, err = s.Sync(ctx, "shop", r)
		return err
	})
	return update
}

func mark(t *testing.T, s store.Ledger) store.Update {
	t.Helper()
	return syncLedger(t, s, store.Request{Hard: []store.Tag{1}})
}

func expectNewEpoch(t *testing.T, s store.Ledger, old store.Update) {
	t.Helper()
	got := recovered(t, s, store.Request{Epoch: old.Epoch})
	if got.Epoch == old.Epoch || got.Epoch == 0 || got.Head != 0 || len(got.Marks) != 0 {
		t.Fatalf("Sync = %+v, want an empty ledger and an epoch other than %d", got, old.Epoch)
	}
}

func expectWorking(t *testing.T, s store.Shared) {
	t.Helper()
	must(t, s.Set(t.Context(), "key", []byte("value"), time.Hour))
	if got, _, err := s.Get(t.Context(), "key"); string(got) != "value" {
		t.Fatalf("Get = %q, %v", got, err)
	}
	mark(t, s)
}
