package outbox_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/outbox"
	"github.com/larder-cache/larder/store"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "doomed" {
		runDoomedDrainer(os.Args[2], os.Args[3])
	}
	goleak.VerifyTestMain(m)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	testserver.Await(t, what, func() error {
		if !condition() {
			return errors.New("not yet")
		}
		return nil
	})
}

// A session is a writer's connection.
type session struct {
	t    testing.TB
	url  string
	conn *pgx.Conn
}

func connect(t testing.TB, url string) *session {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url+"&default_query_exec_mode=exec")
	must(t, err)
	t.Cleanup(func() { conn.PgConn().Conn().Close() })
	return &session{t, url, conn}
}

func (s *session) try(statements string) error {
	return s.conn.PgConn().Exec(s.t.Context(), statements).Close()
}

func (s *session) do(statements ...string) {
	s.t.Helper()
	for _, statement := range statements {
		if err := s.try(statement); err != nil {
			s.t.Fatalf("%.200s: %v", statement, err)
		}
	}
}

func (s *session) refuses(statement, want string) {
	s.t.Helper()
	if err := s.try(statement); err == nil || !strings.Contains(err.Error(), want) {
		s.t.Errorf("%s: got %v, want an error with %q", statement, err, want)
	}
}

func value[T any](s *session, query string, args ...any) (v T) {
	s.t.Helper()
	must(s.t, s.conn.QueryRow(s.t.Context(), query, args...).Scan(&v))
	return v
}

func (s *session) await(condition string) {
	s.t.Helper()
	await(s.t, condition, func() bool { return value[bool](s, "SELECT "+condition) })
}

func (s *session) awaitDrained() {
	s.t.Helper()
	s.await("NOT EXISTS (SELECT FROM larder_outbox.pending UNION ALL SELECT FROM larder_outbox.deliveries)")
}

// records checks the tags that a statement leaves where no drainer runs. A soft one begins with a tilde.
func (s *session) records(statement string, want ...string) {
	s.t.Helper()
	s.do(statement)
	got := value[[]string](s, `WITH gone AS (DELETE FROM larder_outbox.pending RETURNING *)
		SELECT array_agg(DISTINCT CASE WHEN soft THEN '~' ELSE '' END || tag) FROM gone, unnest(tags) tag`)
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		s.t.Errorf("%s:\n got %q\nwant %q", statement, got[:min(len(got), 20)], want)
	}
}

// A node is a cache of values that are tagged with their keys.
type node struct {
	*outbox.Drainer
	t     testing.TB
	cache *larder.Cache
	query *larder.Query[string, string]

	mu  sync.Mutex
	log bytes.Buffer
}

func newNode(t testing.TB, config larder.Config) *node {
	t.Helper()
	n := &node{t: t}
	config.Logger, config.StoreTimeout = slog.New(slog.NewTextHandler(n, nil)), 10*time.Second
	var err error
	n.cache, err = larder.New(config)
	must(t, err)
	t.Cleanup(func() { n.cache.Close() })
	n.query = larder.Define(n.cache, "value", larder.Long, func(ctx context.Context, key string) (string, error) {
		larder.Tag(ctx, key)
		return key, nil
	})
	return n
}

func (n *node) drain(url string) *node {
	n.t.Helper()
	return n.drainWith(outbox.Config{URL: url})
}

func (n *node) drainWith(config outbox.Config) *node {
	n.t.Helper()
	var err error
	n.Drainer, err = outbox.Start(context.Background(), n.cache, config)
	must(n.t, err)
	n.t.Cleanup(n.Close)
	return n
}

// enrolled waits for the invalidation of everything with which a new ledger starts.
func (n *node) enrolled() *node {
	n.t.Helper()
	await(n.t, "the first invalidation", func() bool { return n.Stats().Drained > 0 })
	return n
}

func (n *node) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(p)
}

func (n *node) logged(text string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Count(n.log.String(), text)
}

func (n *node) load(keys ...string) {
	n.t.Helper()
	for _, key := range keys {
		_, err := n.query.Get(n.t.Context(), key)
		must(n.t, err)
	}
}

// holds reads each key, and checks how it was answered.
func (n *node) holds(want map[string]larder.Status) {
	n.t.Helper()
	for key, status := range want {
		if got, err := n.query.Get(n.t.Context(), key); err != nil || got.Status != status {
			n.t.Errorf("%s is a %v (%v); want a %v", key, got.Status, err, status)
		}
	}
}

func (n *node) awaitGone(key string) {
	n.t.Helper()
	await(n.t, key+" to be invalidated", func() bool {
		_, found, err := n.query.Peek(n.t.Context(), key)
		return err == nil && !found
	})
}

type statuses = map[string]larder.Status

// A faultyStore's ledger fails while down is set, and calls beforeMark if there is one.
type faultyStore struct {
	store.Shared
	down       atomic.Bool
	beforeMark func()
}

func (s *faultyStore) Sync(ctx context.Context, name string, r store.Request) (store.Update, error) {
	if s.down.Load() {
		return store.Update{}, errors.New("the store is down")
	}
	if s.beforeMark != nil && len(r.Hard) > 0 {
		s.beforeMark()
	}
	return s.Shared.Sync(ctx, name, r)
}

// newRole returns the name of a role with no rights, and a URL that logs in as it.
func (s *session) newRole(purpose string) (name, url string) {
	name = purpose + "_" + value[string](s, "SELECT current_database()")
	s.do(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD 'hunter2'", name))
	return name, "postgres://" + name + ":hunter2" + s.url[strings.IndexByte(s.url, '@'):]
}
