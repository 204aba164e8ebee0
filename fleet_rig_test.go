package larder_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/store"
)

const (
	// trip is the time that a link takes each way.
	trip = time.Millisecond
	// storeTimeout is memstore's own.
	storeTimeout = 50 * time.Millisecond
)

// A fleet is caches on one store, in front of one origin.
type fleet struct {
	*testing.T
	*origin
	shared *memstore.Store
	policy larder.Policy
}

// inFleet runs a subtest on synctest's clock.
func inFleet(t *testing.T, name string, policy larder.Policy, test func(*fleet)) {
	t.Helper()
	inBubble(t, name, func(t *testing.T) { test(&fleet{t, newOrigin(), memstore.New(5000), policy}) })
}

// A node is a cache with the query "q", and its link to the store.
type node struct {
	*larder.Cache
	*link
	f *fleet
	q *textQuery
}

func (f *fleet) join(options ...textOptions) *node { return f.joinWith(larder.Config{}, options...) }

func (f *fleet) joinWith(config larder.Config, options ...textOptions) *node {
	f.Helper()
	n := &node{f: f, link: newLink(f.shared)}
	config.Store = n.link
	n.Cache, n.q = f.node(f.T, config, f.policy, options...)
	f.Cleanup(n.heal)
	return n
}

// reads checks a read of "k", and lets what follows from it reach the store.
func (n *node) reads(status larder.Status, value string) larder.Result[string] {
	n.f.Helper()
	got := want(n.f, get(n.f.Context(), n.q, "k"), status, value)
	pass(4 * trip)
	return got
}

func (n *node) readsUnconfirmed(value string) {
	n.f.Helper()
	wantError(n.f, n.reads(larder.Stale, value).Cause, larder.ErrUnconfirmed)
}

func (n *node) invalidate(tags ...string) time.Duration {
	n.f.Helper()
	return timed(func() { noError(n.f, n.Invalidate(n.f.Context(), tags...)) })
}

func (n *node) state() string { return n.Stats().Ledger.State }

func (f *fleet) loads(want int) {
	f.Helper()
	synctest.Wait()
	same(f, "loads", f.count(), want)
}

func within(t testing.TB, what string, got, least, most time.Duration) {
	t.Helper()
	if got < least || got > most {
		t.Fatalf("%s took %v, want %v to %v", what, got, least, most)
	}
}

// A fault is what is wrong with a link.
type fault uint8

const (
	healthy fault = iota
	refused       // calls fail at once
	frozen        // calls never arrive
	deaf          // calls arrive, and nothing comes back
	silent        // only the doorbell is broken
)

var errRefused = errors.New("connection refused")

// A link is one node's way to the store.
type link struct {
	store.Shared
	mu    sync.Mutex
	fault fault
	calls map[string]int
}

func newLink(to store.Shared) *link { return &link{Shared: to, calls: map[string]int{}} }

func (l *link) cut(how fault)          { assign(&l.mu, &l.fault, how) }
func (l *link) heal()                  { l.cut(healthy) }
func (l *link) broken() fault          { return locked(&l.mu, func() fault { return l.fault }) }
func (l *link) made(method string) int { return locked(&l.mu, func() int { return l.calls[method] }) }

func over[T any](ctx context.Context, l *link, method string, call func() (T, error)) (answer T, err error) {
	locked(&l.mu, func() int { l.calls[method]++; return 0 })
	time.Sleep(trip)
	switch l.broken() {
	case refused:
		return answer, errRefused
	case frozen:
	default:
		answer, err = call()
		if time.Sleep(trip); l.broken() != deaf {
			return answer, err
		}
	}
	<-ctx.Done()
	var none T
	return none, ctx.Err()
}

func (l *link) Sync(ctx context.Context, name string, request store.Request) (store.Update, error) {
	return over(ctx, l, "Sync", func() (store.Update, error) { return l.Shared.Sync(ctx, name, request) })
}

func (l *link) Find(ctx context.Context, name string, tags []store.Tag) (store.Update, error) {
	return over(ctx, l, "Find", func() (store.Update, error) { return l.Shared.Find(ctx, name, tags) })
}

func (l *link) GetMany(ctx context.Context, keys []string) ([][]byte, error) {
	return over(ctx, l, "GetMany", func() ([][]byte, error) { return l.Shared.GetMany(ctx, keys) })
}

func (l *link) Lock(ctx context.Context, locks []store.Lock) ([]store.Locked, error) {
	return over(ctx, l, "Lock", func() ([]store.Locked, error) { return l.Shared.Lock(ctx, locks) })
}

func (l *link) Renew(ctx context.Context, locks []store.Lock) error {
	_, err := over(ctx, l, "Renew", func() (any, error) { return nil, l.Shared.Renew(ctx, locks) })
	return err
}

func (l *link) Write(ctx context.Context, writes []store.Write) error {
	_, err := over(ctx, l, "Write", func() (any, error) { return nil, l.Shared.Write(ctx, writes) })
	return err
}

func (l *link) Listen(ctx context.Context, name string, ring func(store.Update)) error {
	return l.Shared.Listen(ctx, name, func(update store.Update) {
		time.AfterFunc(trip, func() {
			if l.broken() == healthy && ctx.Err() == nil {
				ring(update)
			}
		})
	})
}
