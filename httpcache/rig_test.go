package httpcache_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	minute      = "Cache-Control: max-age=60"
	shared      = "Cache-Control: public, max-age=60"
	plainText   = "Content-Type: text/plain"
	loadTimeout = 30 * time.Second
	// streamDelay is how long a body may take before it is streamed.
	streamDelay = 10 * time.Millisecond
)

// bubbleStart is the time at which every synctest bubble begins.
var bubbleStart = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func date(sinceStart time.Duration) string {
	return bubbleStart.Add(sinceStart).Format(http.TimeFormat)
}

// advance moves the bubble's clock and lets everything that was due run.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// A rig is the middleware between scripted clients and a counting origin.
type rig struct {
	*testing.T
	cache      *larder.Cache
	middleware *httpcache.Middleware
	handler    http.Handler

	mu       sync.Mutex
	origin   http.HandlerFunc // if nil, the test answers each request by hand
	requests []*http.Request
	pending  []*turn
	log      bytes.Buffer
}

type setup struct {
	memory int64
	// pages is set for an application's middleware. Without it, the middleware is a proxy's.
	pages bool
	httpcache.Config
}

func newRig(t *testing.T, s setup) *rig {
	t.Helper()
	return newNode(t, s, nil)
}

func newNode(t *testing.T, s setup, shared store.Store) *rig {
	t.Helper()
	r := &rig{T: t}
	var err error
	r.cache, err = larder.New(larder.Config{
		Memory: s.memory, Store: shared, LoadTimeout: loadTimeout, Logger: slog.New(slog.NewTextHandler(logWriter{r}, nil)),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.cache.Close() })
	s.Proxy = !s.pages
	if r.middleware, err = httpcache.New(r.cache, s.Config); err != nil {
		t.Fatal(err)
	}
	r.handler = r.middleware.Handler(http.HandlerFunc(r.serveOrigin))
	return r
}

// run runs a test on a fake clock. The bubble fails it if a goroutine is left,
// and run fails it if a byte is left in flight.
func (s setup) run(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, s)
		test(r)
		synctest.Wait()
		if n := r.cache.Stats().InFlightBytes; n != 0 {
			t.Errorf("%d bytes are still in flight", n)
		}
	})
}

func (s setup) sub(t *testing.T, name string, test func(*rig)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { s.run(t, test) })
}

// usual keeps the cache's fixed tables small, since hundreds of tests make one.
var usual = setup{memory: 16 << 20}

type logWriter struct{ r *rig }

func (w logWriter) Write(p []byte) (int, error) {
	w.r.mu.Lock()
	defer w.r.mu.Unlock()
	return w.r.log.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) invalidate(tags ...string) {
	r.Helper()
	if err := r.cache.Invalidate(r.Context(), tags...); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) expire(tags ...string) {
	r.Helper()
	if err := r.cache.Expire(r.Context(), tags...); err != nil {
		r.Fatal(err)
	}
}

// addLines adds lines such as "Name: value" to a header.
func addLines(h http.Header, lines []string) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		h.Add(name, strings.TrimPrefix(value, " "))
	}
}

// checkLines compares a header with lines such as "Name: value", or "Name:" for a field that must be absent.
func checkLines(t *testing.T, whose string, h http.Header, lines []string) {
	t.Helper()
	for _, line := range lines {
		name, want, _ := strings.Cut(line, ":")
		if got := strings.Join(h.Values(name), " | "); got != strings.TrimPrefix(want, " ") {
			t.Errorf("%s has %s: %s\nwant %s", whose, name, got, line)
		}
	}
}

// The origin.

func (r *rig) serveOrigin(w http.ResponseWriter, q *http.Request) {
	r.mu.Lock()
	r.requests = append(r.requests, q.Clone(q.Context()))
	origin := r.origin
	if origin == nil {
		turn := &turn{t: r.T, Request: q, w: w, steps: make(chan func(), 64)}
		r.pending, origin = append(r.pending, turn), turn.serve
	}
	r.mu.Unlock()
	origin(w, q)
}

func (r *rig) serve(origin http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.origin = origin
}

// answer makes the origin give one response to every request.
func (r *rig) answer(status int, body string, header ...string) {
	r.serve(func(w http.ResponseWriter, _ *http.Request) { respond(w, status, body, header...) })
}

func respond(w http.ResponseWriter, status int, body string, header ...string) {
	addLines(w.Header(), header)
	w.WriteHeader(status)
	io.WriteString(w, body)
}

// store puts a 200 in the cache and leaves the origin to be answered by hand.
func (r *rig) store(target, body string, header ...string) {
	r.Helper()
	r.answer(200, body, header...)
	r.get(target).is("MISS", 200, body)
	r.serve(nil)
}

// asked checks how many requests have reached the origin.
func (r *rig) asked(want int) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.requests) != want {
		r.Fatalf("the origin was asked %d times, want %d", len(r.requests), want)
	}
}

// originSaw checks the header of the origin's latest request, and returns that request.
func (r *rig) originSaw(header ...string) *http.Request {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	q := r.requests[len(r.requests)-1]
	checkLines(r.T, "the origin's request", q.Header, header)
	return q
}

// A turn is a request at the origin that the test answers step by step.
type turn struct {
	t *testing.T
	*http.Request
	w     http.ResponseWriter
	steps chan func()
}

// turn returns the oldest request that the test has not begun to answer.
func (r *rig) turn() *turn {
	r.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.pending) == 0 {
		r.Fatal("no request is waiting at the origin")
	}
	next := r.pending[0]
	r.pending = r.pending[1:]
	return next
}

func (o *turn) serve(http.ResponseWriter, *http.Request) {
	for {
		select {
		case step := <-o.steps:
			if step == nil {
				return
			}
			step()
		case <-o.t.Context().Done():
			return
		}
	}
}

// do runs a step on the handler's goroutine, and waits until nothing more can happen.
func (o *turn) do(step func()) *turn {
	o.steps <- step
	synctest.Wait()
	return o
}

func (o *turn) head(status int, header ...string) *turn {
	return o.do(func() {
		addLines(o.w.Header(), header)
		o.w.WriteHeader(status)
	})
}

func (o *turn) write(text string) *turn { return o.do(func() { io.WriteString(o.w, text) }) }

func (o *turn) flush() *turn { return o.do(func() { o.w.(http.Flusher).Flush() }) }

func (o *turn) tag(tag string) *turn { return o.do(func() { larder.Tag(o.Context(), tag) }) }

func (o *turn) end() { o.do(nil) }

func (o *turn) panic(value any) { o.do(func() { panic(value) }) }

func (o *turn) answer(status int, body string, header ...string) {
	o.head(status, header...).write(body).end()
}

// stream begins a 200 and lets enough time pass for it to be streamed.
func (o *turn) stream(text string, header ...string) *turn {
	o.head(200, header...).write(text)
	advance(streamDelay)
	return o
}

func (o *turn) cancelled(want bool) *turn {
	o.t.Helper()
	synctest.Wait()
	if err := o.Context().Err(); (err != nil) != want {
		o.t.Errorf("the handler's context has error %v; cancelled should be %v", err, want)
	}
	return o
}

// The clients.

// A client is one request, and the ResponseWriter that receives its answer.
type client struct {
	t       *testing.T
	request *http.Request
	cancel  context.CancelFunc
	done    chan struct{}
	live    http.Header

	mu       sync.Mutex
	stalled  chan struct{} // writes block while it is open
	interim  []http.Header
	status   int
	header   http.Header
	body     []byte
	flushed  int
	panicked any
}

func (r *rig) client(method, target string, header ...string) *client {
	ctx, cancel := context.WithCancel(r.Context())
	c := &client{t: r.T, cancel: cancel, done: make(chan struct{}), live: http.Header{}}
	c.request = httptest.NewRequestWithContext(ctx, method, target, nil)
	addLines(c.request.Header, header)
	return c
}

// run is what net/http does with a request.
func (c *client) run(handler http.Handler) {
	defer close(c.done)
	defer c.cancel()
	defer func() {
		panicked := recover()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.panicked = panicked
	}()
	handler.ServeHTTP(c, c.request)
}

// send lets a request run as far as it can.
func (r *rig) send(c *client) *client {
	go c.run(r.handler)
	synctest.Wait()
	return c
}

func (r *rig) do(method, target string, header ...string) *client {
	return r.send(r.client(method, target, header...))
}

func (r *rig) get(target string, header ...string) *client { return r.do("GET", target, header...) }

func (r *rig) getMany(n int, target string, header ...string) (clients []*client) {
	for range n {
		clients = append(clients, r.get(target, header...))
	}
	return clients
}

// getStalled is get for a client that reads nothing until it is resumed.
func (r *rig) getStalled(target string, header ...string) *client {
	c := r.client("GET", target, header...)
	c.stalled = make(chan struct{})
	return r.send(c)
}

func (c *client) resume() *client {
	close(c.stalled)
	synctest.Wait()
	return c
}

func (c *client) leave() *client {
	c.cancel()
	synctest.Wait()
	return c
}

func (c *client) Header() http.Header { return c.live }

func (c *client) WriteHeader(status int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.status != 0:
	case status < 200 && status != http.StatusSwitchingProtocols:
		c.interim = append(c.interim, c.live.Clone())
	default:
		c.status, c.header = status, c.live.Clone()
	}
}

func (c *client) Write(p []byte) (int, error) {
	c.WriteHeader(200)
	if c.stalled != nil {
		select {
		case <-c.stalled:
		case <-c.request.Context().Done():
		}
	}
	if err := c.request.Context().Err(); err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.body = append(c.body, p...)
	return len(p), nil
}

func (c *client) Flush() {
	c.WriteHeader(200)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushed = len(c.body)
}

func (c *client) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func brief[T string | []byte](body T) string {
	if len(body) > 60 {
		return fmt.Sprintf("%q... (%d bytes)", body[:40], len(body))
	}
	return fmt.Sprintf("%q", body)
}

// complete checks that the request has ended without a break.
func (c *client) complete() *client {
	c.t.Helper()
	if !c.ended() {
		c.t.Fatal("the client is still waiting")
	}
	if c.panicked != nil {
		c.t.Fatalf("the client's connection was broken by: %v", c.panicked)
	}
	return c
}

// is checks a complete answer's X-Cache, status and body.
func (c *client) is(label string, status int, body string) *client {
	c.t.Helper()
	c.complete()
	if got := c.header.Get("X-Cache"); got != label || c.status != status || string(c.body) != body {
		c.t.Errorf("got %s %d %s (%s)\nwant %s %d %s", got, c.status, brief(c.body), c.header.Get("Cache-Status"), label, status, brief(body))
	}
	return c
}

func (c *client) has(header ...string) *client {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	checkLines(c.t, "the response", c.header, header)
	return c
}

// says checks that Cache-Status has each of the parameters.
func (c *client) says(parameters ...string) *client {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	got := c.header.Get("Cache-Status")
	for _, want := range parameters {
		if !slices.Contains(strings.Split(got, "; "), want) {
			c.t.Errorf("Cache-Status is %q, want it to have %s", got, want)
		}
	}
	return c
}

// waiting checks that nothing of the final response has been sent.
func (c *client) waiting() *client {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status != 0 || c.ended() {
		c.t.Errorf("the client should be waiting, but got %d %s", c.status, brief(c.body))
	}
	return c
}

// received checks what has been flushed of a response that is still open.
func (c *client) received(want string) *client {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if got := c.body[:c.flushed]; string(got) != want || c.ended() {
		c.t.Errorf("the client has %s (ended: %v), want %s and more to come", brief(got), c.ended(), brief(want))
	}
	return c
}

// brokenBy checks that the request ended in a panic, which makes net/http break the connection.
func (c *client) brokenBy(want any) *client {
	c.t.Helper()
	if !c.ended() {
		c.t.Fatal("the client is still waiting")
	}
	if c.panicked != want {
		c.t.Errorf("the request ended with %d %s and panic %v, want panic %v", c.status, brief(c.body), c.panicked, want)
	}
	return c
}

func (c *client) broken() *client {
	c.t.Helper()
	return c.brokenBy(http.ErrAbortHandler)
}

// text returns n compressible bytes in which no stretch repeats at another offset.
func text(label string, n int) string {
	var b []byte
	for len(b) < n {
		b = fmt.Appendf(b, "%s at offset %d\n", label, len(b))
	}
	return string(b[:n])
}

func length(n int) string { return fmt.Sprint("Content-Length: ", n) }
