package budget_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/internal/testorigin"
	"github.com/larder-cache/larder/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errDown = errors.New("the origin is down")

	strict    = larder.Policy{MaxAge: time.Second}
	lenient   = larder.Policy{MaxAge: time.Second, StaleWhileRevalidate: 24 * time.Hour}
	resilient = larder.Policy{MaxAge: time.Second, StaleIfError: 24 * time.Hour}
)

type (
	query   = larder.Query[string, string]
	options = larder.Options[string, string]
	loader  = func(context.Context, string) (string, error)
)

// inBubble runs a subtest on synctest's clock.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func between[T int | time.Duration](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Fatalf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

// A node is a cache and its budget.
type node struct {
	*larder.Cache
	*budget.Budget
	t    *testing.T
	link *link
}

// newNode has no store if shared is nil.
func newNode(t *testing.T, shared *memstore.Store, config budget.Config) *node {
	t.Helper()
	n, settings := &node{t: t}, larder.Config{Memory: 16 << 20, Logger: slog.New(slog.DiscardHandler)}
	if shared != nil {
		n.link = &link{Shared: shared}
		settings.Store = n.link
	}
	var err error
	n.Cache, err = larder.New(settings)
	must(t, err)
	t.Cleanup(func() { _ = n.Close() })
	config.Name = "api"
	n.Budget, err = budget.New(n.Cache, config)
	must(t, err)
	return n
}

func (n *node) define(name string, policy larder.Policy, load loader) *query {
	return larder.Define(n.Cache, name, policy, load, options{Budget: n.Budget, RefreshInterval: -1})
}

// A link takes a millisecond to the store, unless it is down.
type link struct {
	store.Shared
	down atomic.Bool
}

func (l *link) cross() error {
	if time.Sleep(time.Millisecond); l.down.Load() {
		return errors.New("connection refused")
	}
	return nil
}

func (l *link) Sync(ctx context.Context, name string, request store.Request) (store.Update, error) {
	if err := l.cross(); err != nil {
		return store.Update{}, err
	}
	return l.Shared.Sync(ctx, name, request)
}

func (l *link) Lock(ctx context.Context, locks []store.Lock) ([]store.Locked, error) {
	if err := l.cross(); err != nil {
		return nil, err
	}
	return l.Shared.Lock(ctx, locks)
}

func (l *link) Write(ctx context.Context, writes []store.Write) error {
	if err := l.cross(); err != nil {
		return err
	}
	return l.Shared.Write(ctx, writes)
}

// calls is an origin that records when it was asked for what.
type calls struct {
	mu    sync.Mutex
	keys  []string
	times []time.Time
	err   error

	latency       time.Duration
	running, peak int
}

func (c *calls) load(_ context.Context, key string) (string, error) {
	c.mu.Lock()
	c.keys, c.times, c.running = append(c.keys, key), append(c.times, time.Now()), c.running+1
	c.peak = max(c.peak, c.running)
	err := c.err
	c.mu.Unlock()
	time.Sleep(c.latency)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running--
	return key, err
}

func (c *calls) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
}

// asked returns the keys from some call on.
func (c *calls) asked(from int) []string {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return append([]string(nil), c.keys[from:]...)
}

func (c *calls) count() int { return len(c.asked(0)) }

// busiest returns the most calls in any stretch of a period.
func (c *calls) busiest(period time.Duration) (most int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for first, last := 0, 0; last < len(c.times); last++ {
		for c.times[last].Sub(c.times[first]) >= period {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

// observing returns a loader that asks an HTTP origin with a client of its own.
func observing(origin http.Handler) loader {
	client := &http.Client{Transport: testorigin.Transport(origin)}
	return func(ctx context.Context, key string) (string, error) {
		response, err := client.Get("http://api.test/" + key)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		return key, budget.Observe(ctx, response)
	}
}

func numbered(prefix string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint(prefix, i))
	}
	return keys
}

// readAll reads the keys at once, and returns how many reads failed.
func readAll(ctx context.Context, q *query, keys []string) int {
	var failed atomic.Int64
	var readers sync.WaitGroup
	for _, key := range keys {
		readers.Go(func() {
			if _, err := q.Get(ctx, key); err != nil {
				failed.Add(1)
			}
		})
	}
	readers.Wait()
	return int(failed.Load())
}

func wantStale(t *testing.T, q *query, key string, cause error) {
	t.Helper()
	if got, _ := q.Get(t.Context(), key); got.Status != larder.Stale || !errors.Is(got.Cause, cause) {
		t.Fatalf("got %s, want stale for %q", got.Summary(), cause)
	}
}

func wantLimited(t *testing.T, err error, least, most time.Duration) {
	t.Helper()
	limited, ok := errors.AsType[*larder.RateLimitError](err)
	if !ok || !errors.Is(err, larder.ErrRateLimited) {
		t.Fatalf("got the error %v, want a RateLimitError", err)
	}
	between(t, "RetryAfter", limited.RetryAfter, least, most)
}
