package edge_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const loadTimeout = 30 * time.Second

var errDown = errors.New("it is down")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pass lets time go by in a bubble.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// A cdn keeps whatever is not private, for ever, until it is purged.
type cdn struct {
	edge.CDN

	mu    sync.Mutex
	held  map[string]http.Header
	calls []call
	err   error
	delay time.Duration
}

type call struct {
	at    time.Time
	items []string
	soft  bool
}

func newCDN() *cdn {
	c := &cdn{held: map[string]http.Header{}}
	c.CDN = edge.CDN{
		Name: "model", Purge: c.purge, Limits: edge.Limits{Batch: 100},
		Headers: edge.Headers{Tags: "Edge-Tags", Separator: ",", MaxTags: 50, Control: "Edge-Cache-Control"},
	}
	return c
}

func (c *cdn) purge(ctx context.Context, items []string, soft bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	c.calls = append(c.calls, call{time.Now(), items, soft})
	for target, h := range c.held {
		if slices.ContainsFunc(items, func(item string) bool {
			prefix, wild := strings.CutSuffix(item, "*")
			return slices.Contains(strings.Split(h.Get("Edge-Tags"), ","), item) || item == target || (wild && strings.HasPrefix(target, prefix))
		}) {
			delete(c.held, target)
		}
	}
	delay := c.delay
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
	return nil
}

func (c *cdn) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
}

func (c *cdn) keep(target string, h http.Header) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !strings.Contains(h.Get("Cache-Control"), "private") {
		c.held[target] = h
	}
}

// fill fetches targets through the CDN, which must then hold them.
func (c *cdn) fill(n *node, targets ...string) {
	n.t.Helper()
	for _, target := range targets {
		h := n.get(target)
		if c.keep(target, h); !slices.Contains(c.holding(), target) {
			n.t.Fatalf("%s was not given to the CDN: %v", target, h)
		}
	}
}

func (c *cdn) holding() (targets []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for target := range c.held {
		targets = append(targets, target)
	}
	slices.Sort(targets)
	return targets
}

func (c *cdn) expect(t *testing.T, when string, targets ...string) {
	t.Helper()
	if got := c.holding(); !slices.Equal(got, targets) {
		t.Fatalf("%s the CDN holds %q, want %q", when, got, targets)
	}
}

// takeCalls returns the calls since it was last called.
func (c *cdn) takeCalls() (calls []call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	calls, c.calls = c.calls, nil
	return calls
}

// A site is how a node is set up.
type site struct {
	cache   larder.Config
	pages   httpcache.Config
	handler http.HandlerFunc
}

// A node serves /p/{id} with the tag p:{id}, unless its site has rules.
type node struct {
	*larder.Cache
	t       *testing.T
	edge    *edge.Edge
	handler http.Handler
	dead    atomic.Bool
}

var edgeRule = httpcache.Rule{
	Path: "/p/{id}", Scope: httpcache.ScopePublic, Tags: []string{"p:{id}"},
	Policy: larder.Policy{MaxAge: time.Hour}, EdgeMaxAge: time.Hour,
}

func start(t *testing.T, s site, cdns ...*cdn) *node {
	t.Helper()
	n := &node{t: t}
	if shared, ok := s.cache.Store.(*memstore.Store); ok {
		s.cache.Store = &mortalStore{shared, &n.dead}
	}
	s.cache.LoadTimeout, s.cache.Logger = loadTimeout, slog.New(slog.DiscardHandler)
	if s.cache.Deploy == "" {
		s.cache.Deploy = "first"
	}
	var err error
	n.Cache, err = larder.New(s.cache)
	must(t, err)
	t.Cleanup(func() { _ = n.Close() })
	if len(cdns) == 0 {
		return n
	}

	var described []edge.CDN
	for _, c := range cdns {
		mortal := c.CDN
		mortal.Purge = func(ctx context.Context, items []string, soft bool) error {
			if n.dead.Load() {
				return errDown
			}
			return c.Purge(ctx, items, soft)
		}
		described = append(described, mortal)
	}
	n.edge, err = edge.New(n.Cache, described...)
	must(t, err)
	if s.pages.Edge = n.edge; s.pages.Rules == nil {
		s.pages.Rules = []httpcache.Rule{edgeRule}
	}
	if s.handler == nil {
		s.handler = func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "page") }
	}
	pages, err := httpcache.New(n.Cache, s.pages)
	must(t, err)
	n.handler = pages.Handler(s.handler)
	synctest.Wait()
	return n
}

// get takes header lines, as in "Cookie: a=b".
func (n *node) get(target string, header ...string) http.Header {
	return n.do(http.MethodGet, target, header...).Header
}

func (n *node) do(method, target string, header ...string) *http.Response {
	r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	addLines(r.Header, header...)
	n.handler.ServeHTTP(w, r)
	return w.Result()
}

func addLines(h http.Header, lines ...string) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		h.Add(name, value)
	}
}

func (n *node) invalidate(tags ...string) {
	n.t.Helper()
	must(n.t, n.Invalidate(n.t.Context(), tags...))
}

func (n *node) stats() larder.EdgeStats { return n.Stats().Edges[0] }

func numbered(format string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf(format, i))
	}
	return names
}

// A mortalStore is one node's link to a store, which ends when the node is killed.
type mortalStore struct {
	*memstore.Store
	dead *atomic.Bool
}

func (s *mortalStore) ctx(ctx context.Context) context.Context {
	if !s.dead.Load() {
		return ctx
	}
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}

func (s *mortalStore) GetMany(ctx context.Context, keys []string) ([][]byte, error) {
	return s.Store.GetMany(s.ctx(ctx), keys)
}

func (s *mortalStore) Lock(ctx context.Context, locks []store.Lock) ([]store.Locked, error) {
	return s.Store.Lock(s.ctx(ctx), locks)
}

func (s *mortalStore) Write(ctx context.Context, writes []store.Write) error {
	return s.Store.Write(s.ctx(ctx), writes)
}

func (s *mortalStore) Sync(ctx context.Context, name string, request store.Request) (store.Update, error) {
	if s.dead.Load() {
		return store.Update{}, errDown
	}
	return s.Store.Sync(ctx, name, request)
}

func (s *mortalStore) Listen(ctx context.Context, name string, ring func(store.Update)) error {
	return s.Store.Listen(ctx, name, func(u store.Update) {
		if !s.dead.Load() {
			ring(u)
		}
	})
}
