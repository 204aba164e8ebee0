package larder_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/larder-cache/larder"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errDown = errors.New("the origin is down")

	minute    = larder.Policy{MaxAge: time.Minute}
	revalid   = larder.Policy{MaxAge: time.Minute, StaleWhileRevalidate: time.Hour}
	resilient = larder.Policy{MaxAge: time.Minute, StaleIfError: time.Hour}
	perUser   = larder.Policy{MaxAge: time.Minute, Private: true}
)

type (
	textQuery   = larder.Query[string, string]
	textOptions = larder.Options[string, string]
)

// inBubble runs a subtest on synctest's clock.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// pass moves a bubble's clock on, and lets everything that is then due finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// timed returns how far a bubble's clock moves during f.
func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func newCache(t testing.TB, config larder.Config) *larder.Cache {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.Memory == 0 {
		config.Memory = 16 << 20
	}
	cache, err := larder.New(config)
	noError(t, err)
	t.Cleanup(func() { cache.Close() })
	return cache
}

// newQuery returns a cache with the query "q", whose origin holds "v1".
func newQuery(t *testing.T, config larder.Config, policy larder.Policy, options ...textOptions) (*larder.Cache, *textQuery, *origin) {
	t.Helper()
	o := newOrigin()
	cache, q := o.node(t, config, policy, options...)
	return cache, q, o
}

// An origin has one value for every key. A load reads it first and is slow afterwards.
type origin struct {
	mu            sync.Mutex
	value         string
	err           error
	delay         time.Duration
	calls         int
	running, peak int
	batches       []string
}

func newOrigin() *origin { return &origin{value: "v1"} }

// node returns one more cache in front of the origin.
func (o *origin) node(t *testing.T, config larder.Config, policy larder.Policy, options ...textOptions) (*larder.Cache, *textQuery) {
	t.Helper()
	cache := newCache(t, config)
	q := larder.Define(cache, "q", policy, o.load, options...)
	noError(t, q.Err())
	return cache, q
}

func locked[T any](mu *sync.Mutex, f func() T) T {
	mu.Lock()
	defer mu.Unlock()
	return f()
}

func assign[T any](mu *sync.Mutex, field *T, value T) {
	mu.Lock()
	defer mu.Unlock()
	*field = value
}

func (o *origin) set(value string)     { assign(&o.mu, &o.value, value) }
func (o *origin) fail(err error)       { assign(&o.mu, &o.err, err) }
func (o *origin) slow(d time.Duration) { assign(&o.mu, &o.delay, d) }
func (o *origin) count() int           { return locked(&o.mu, func() int { return o.calls }) }
func (o *origin) mostAtOnce() int      { return locked(&o.mu, func() int { return o.peak }) }

// asked returns the keys of each call of loadMany, such as "a,b c".
func (o *origin) asked() string {
	return locked(&o.mu, func() string { return strings.Join(o.batches, " ") })
}

// load tags the value with "t" and with "t:" and its key.
func (o *origin) load(ctx context.Context, key string) (string, error) {
	larder.Tag(ctx, "t", "t:"+key)
	return o.read(ctx)
}

// loadMany finds every key but "none".
func (o *origin) loadMany(ctx context.Context, keys []string, found func(key, value string, tags ...string)) error {
	o.mu.Lock()
	o.batches = append(o.batches, strings.Join(keys, ","))
	o.mu.Unlock()
	larder.Tag(ctx, "t")
	value, err := o.read(ctx)
	for _, key := range keys {
		if key != "none" {
			found(key, value, "t:"+key)
		}
	}
	return err
}

func (o *origin) read(ctx context.Context) (string, error) {
	o.mu.Lock()
	o.calls++
	o.running++
	o.peak = max(o.peak, o.running)
	value, err, delay := o.value, o.err, o.delay
	o.mu.Unlock()
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.running--
	return value, err
}

// start begins a Get in a bubble, and returns once that has finished or is waiting.
func start[K, V any](ctx context.Context, q *larder.Query[K, V], key K) <-chan larder.Result[V] {
	answer := make(chan larder.Result[V], 1)
	go func() { answer <- get(ctx, q, key) }()
	synctest.Wait()
	return answer
}

func get[K, V any](ctx context.Context, q *larder.Query[K, V], key K) larder.Result[V] {
	return checked(q.Get(ctx, key))
}

func checked[V any](result larder.Result[V], err error) larder.Result[V] {
	if !errors.Is(err, result.Err) {
		panic(fmt.Sprintf("the error is %v, but Result.Err is %v", err, result.Err))
	}
	return result
}

func want[V comparable](t testing.TB, got larder.Result[V], status larder.Status, value V) larder.Result[V] {
	t.Helper()
	if got.Err != nil || got.Status != status || got.Value != value {
		t.Fatalf("got %v (%s), want %v (%v)", got.Value, got.Summary(), value, status)
	}
	if doubtful := status == larder.Stale || status == larder.Fallback; doubtful != (got.Cause != nil) {
		t.Fatalf("a %v has the cause %v", status, got.Cause)
	}
	return got
}

func wantStale[V comparable](t testing.TB, got larder.Result[V], value V, cause error) larder.Result[V] {
	t.Helper()
	wantError(t, want(t, got, larder.Stale, value).Cause, cause)
	return got
}

func wantFailure[V comparable](t testing.TB, got larder.Result[V], err error) {
	t.Helper()
	var zero V
	if !errors.Is(got.Err, err) || got.Value != zero {
		t.Fatalf("got %v (%s), want the error %q", got.Value, got.Summary(), err)
	}
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func wantMention(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one that mentions %q", err, text)
	}
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func numbered(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint("k", i)
	}
	return keys
}

// statusError is what an API client returns for an HTTP status.
type statusError int

func (e statusError) Error() string   { return fmt.Sprint("status ", int(e)) }
func (e statusError) StatusCode() int { return int(e) }

// A journal records what is logged, a line for each record.
type journal struct {
	level slog.LevelVar
	mu    sync.Mutex
	text  bytes.Buffer
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string { return locked(&j.mu, j.text.String) }

func (j *journal) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(j, &slog.HandlerOptions{Level: &j.level}))
}

// want checks how many lines have all of the parts.
func (j *journal) want(t testing.TB, lines int, parts ...string) {
	t.Helper()
	got := 0
	for line := range strings.Lines(j.String()) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			got++
		}
	}
	if got != lines {
		t.Fatalf("%d lines have %q, want %d:\n%s", got, parts, lines, j)
	}
}

// A shelf is a three-method store that can be made to misbehave.
type shelf struct {
	mu     sync.Mutex
	values map[string][]byte
	ttls   map[string]time.Duration
	calls  map[string]int
	fault  func(method string) error
}

func newShelf() *shelf {
	return &shelf{values: map[string][]byte{}, ttls: map[string]time.Duration{}, calls: map[string]int{}}
}

// misbehave has fault run in each call: after Get has read, and before Set and Delete write.
func (s *shelf) misbehave(fault func(method string) error) { assign(&s.mu, &s.fault, fault) }

// hang blocks the next call of a method until release is called.
func (s *shelf) hang(t *testing.T, method string) (release func()) {
	gate, first := make(chan struct{}), make(chan struct{}, 1)
	first <- struct{}{}
	s.misbehave(func(called string) error {
		if called == method {
			select {
			case <-first:
				<-gate
			default:
			}
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

// freeze blocks every call, whatever its context says, until thaw is called.
func (s *shelf) freeze(t *testing.T) (thaw func()) {
	gate := make(chan struct{})
	s.misbehave(func(string) error { <-gate; return nil })
	thaw = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(thaw)
	return thaw
}

func (s *shelf) enter(method string) error {
	fault := locked(&s.mu, func() func(string) error { s.calls[method]++; return s.fault })
	if fault == nil {
		return nil
	}
	return fault(method)
}

func (s *shelf) Get(_ context.Context, key string) ([]byte, bool, error) {
	value := s.value(key)
	return value, value != nil, s.enter("Get")
}

func (s *shelf) Set(_ context.Context, key string, value []byte, ttl time.Duration) error {
	if err := s.enter("Set"); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values[key], s.ttls[key] = value, ttl
	return nil
}

func (s *shelf) Delete(_ context.Context, key string) error {
	if err := s.enter("Delete"); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.values, key)
	return nil
}

func (s *shelf) put(key string, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values[key] = value
}

func (s *shelf) value(key string) []byte {
	return locked(&s.mu, func() []byte { return s.values[key] })
}

func (s *shelf) ttl(key string) time.Duration {
	return locked(&s.mu, func() time.Duration { return s.ttls[key] })
}

func (s *shelf) count(method string) int {
	return locked(&s.mu, func() int { return s.calls[method] })
}

// keys returns the keys once a bubble's writes have landed.
func (s *shelf) keys() []string {
	synctest.Wait()
	return locked(&s.mu, func() []string { return slices.Sorted(maps.Keys(s.values)) })
}

func (s *shelf) onlyKey(t *testing.T) string {
	t.Helper()
	keys := s.keys()
	if len(keys) != 1 {
		t.Fatalf("the store has the keys %q, want one", keys)
	}
	return keys[0]
}
