package hitpath

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/hit"
)

// patience only keeps a failing test from hanging.
const patience = 30 * time.Second

var serverTLS, clientTLS *tls.Config

func TestMain(m *testing.M) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	serverTLS = &tls.Config{Certificates: donor.TLS.Certificates, NextProtos: []string{"h2", "http/1.1"}}
	clientTLS = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "example.com"}
	clientTLS.RootCAs.AddCert(donor.Certificate())
	// net/http lingers over a connection with unread input for longer than goleak waits.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("net/http.(*conn).closeWriteAndWait"))
}

type options struct {
	// plain leaves the hit path out.
	plain bool
	tls   bool
	// record keeps a description of each request, which allocates.
	record bool
	// listener replaces a TCP port.
	listener net.Listener
	// stored lists the paths that are in the cache, apart from /hit.
	stored []string

	header, idle, stall, shortWhile time.Duration
	// answer, if set, stands in for the middleware in the hit path.
	answer hit.Func
}

// A rig is a server, with or without the hit path, over the real middleware.
type rig struct {
	options
	t        *testing.T
	server   *http.Server
	listener *Listener
	socket   net.Listener

	// latest is the last connection that the hit path has accepted.
	latest atomic.Pointer[conn]
	// below and above count the requests that the hit path answered and that net/http did.
	below, above atomic.Int64
	// A request for /wait sends on waiting and then waits for release or its client's leaving.
	waiting, release, left chan struct{}

	mu   sync.Mutex
	seen []string
}

func newRig(t *testing.T, o options) *rig {
	t.Helper()
	r := &rig{options: o, t: t, socket: o.listener, waiting: make(chan struct{}, 1), release: make(chan struct{}), left: make(chan struct{})}
	cache, err := larder.New(larder.Config{Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	middleware, err := httpcache.New(cache, httpcache.Config{})
	must(t, err)
	cached := middleware.Handler(http.HandlerFunc(r.origin))
	for _, path := range append(o.stored, "/hit") {
		request := httptest.NewRequest(http.MethodGet, path, nil)
		if request.Host = "a"; o.tls {
			request.TLS = new(tls.ConnectionState)
		}
		cached.ServeHTTP(httptest.NewRecorder(), request)
	}

	r.server = &http.Server{
		Handler:           r.front(cached),
		ReadHeaderTimeout: cmp.Or(o.header, time.Hour),
		IdleTimeout:       cmp.Or(o.idle, time.Hour),
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelWarn),
		Protocols:         new(http.Protocols),
	}
	r.server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		switch c := c.(type) {
		case *conn:
			r.latest.Store(c)
		case tlsConn:
			r.latest.Store(c.conn)
		}
		return ctx
	}
	r.server.Protocols.SetHTTP1(true)
	r.server.Protocols.SetHTTP2(true)
	r.server.Protocols.SetUnencryptedHTTP2(true)
	if r.socket == nil {
		r.socket, err = net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
	}
	if o.tls {
		r.server.TLSConfig = serverTLS.Clone()
	}
	served, stop := r.socket, func() { _ = r.server.Close() }
	if !o.plain {
		r.listener = Listen(r.socket, r.server, cmp.Or(o.stall, time.Hour), r.answerer(hit.Of(middleware)), isQuery)
		r.listener.shortWhile = cmp.Or(o.shortWhile, r.listener.shortWhile)
		served, stop = r.listener, r.listener.Abort
	} else if o.tls {
		served = tls.NewListener(r.socket, serverTLS)
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = r.server.Serve(served) })
	t.Cleanup(func() {
		stop()
		serving.Wait()
		_ = cache.Close()
	})
	return r
}

func (r *rig) front(cached http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
		r.above.Add(1)
		r.note(q)
		if q.URL.Path == "/wait" && !r.record {
			r.waiting <- struct{}{}
			select {
			case <-r.release:
			case <-q.Context().Done():
				close(r.left)
			}
		}
		if isQuery(q) {
			r.query(w, q)
			return
		}
		// Whether net/http sees a half-close before the handler ends is a matter of timing.
		cached.ServeHTTP(w, q.WithContext(context.WithoutCancel(q.Context())))
	})
}

func (r *rig) answerer(answer hit.Func) func(string) hit.Func {
	if r.answer != nil {
		answer = r.answer
	}
	return func(string) hit.Func {
		return func(q *http.Request, dst []byte) (hit.Response, bool) {
			body, posted := q.Body.(*hit.Body)
			var response hit.Response
			ok := posted && bytes.HasPrefix(body.Bytes, []byte("hit"))
			if ok {
				response = hit.Response{Head: appendEchoHead(dst, len(body.Bytes)), Body: body.Bytes}
			} else if !posted {
				response, ok = answer(q, dst)
			}
			if ok {
				r.below.Add(1)
				r.note(q)
			}
			clear(q.Header) // an answerer may change it, and net/http must not see that
			return response, ok
		}
	}
}

// A query is answered with its own body: below net/http if that begins with "hit".
func isQuery(q *http.Request) bool { return q.Method == http.MethodPost && q.RequestURI == "/query" }

func query(body string, fields ...string) string {
	return "POST" + get("/query", append(fields, "Content-Length: "+strconv.Itoa(len(body)))...)[len("GET"):] + body
}

func appendEchoHead(dst []byte, length int) []byte {
	dst = append(dst, "HTTP/1.1 200 OK\r\nDate: now\r\nContent-Type: text/plain\r\nContent-Length: "...)
	return append(strconv.AppendInt(dst, int64(length), 10), "\r\n\r\n"...)
}

func (*rig) query(w http.ResponseWriter, q *http.Request) {
	body, err := io.ReadAll(q.Body)
	w.Header().Set("Date", "now")
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
	w.Write(body)
}

func (r *rig) note(q *http.Request) {
	if r.record {
		r.noteText(fmt.Sprintf("%s %q at %q, TLS %v, %q", q.Method, q.RequestURI, q.Host, q.TLS != nil, q.Header))
	}
}

func (r *rig) noteText(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = append(r.seen, text)
}

// bodyOf returns bytes whose every position is distinct, so that a slip in a partial write shows.
func bodyOf(size int) string {
	body := make([]byte, 0, size+20)
	for len(body) < size {
		body = append(strconv.AppendInt(body, int64(len(body)), 36), ' ')
	}
	return string(body[:size])
}

func (r *rig) origin(w http.ResponseWriter, q *http.Request) {
	body := "stored"
	w.Header().Set("Cache-Control", "max-age=86400")
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Etag", `"v1"`)
	w.Header()["Link"] = []string{"</a>", "</b>"}
	switch size, sized := strings.CutPrefix(q.URL.Path, "/bytes/"); {
	case sized && !r.record:
		n, _ := strconv.Atoi(size)
		body = bodyOf(n)
	case q.URL.Path == "/empty":
		w.WriteHeader(http.StatusNoContent)
		return
	case q.URL.Path == "/vary":
		w.Header().Set("Vary", "X-A")
	case q.URL.Path == "/tunnel" && !r.record:
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n")
		io.Copy(conn, buffered)
		return
	case q.URL.Path == "/pass" || q.URL.Path == "/wait":
		w.Header().Set("Cache-Control", "no-store")
		body = "passed"
	}
	if q.URL.Path != "/unread" && r.record {
		content, err := io.ReadAll(q.Body)
		r.noteText(fmt.Sprintf("origin read %q, failed %v, trailer %q", content, err != nil, q.Trailer))
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	io.WriteString(w, body)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func get(path string, fields ...string) string {
	return "GET " + path + " HTTP/1.1\r\n" + strings.Join(append([]string{"Host: a"}, fields...), "\r\n") + "\r\n\r\n"
}

// A client speaks HTTP/1.1 byte by byte.
type client struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (r *rig) dialSocket() net.Conn {
	r.t.Helper()
	if memory, ok := r.socket.(*memoryListener); ok {
		near, far := net.Pipe()
		r.t.Cleanup(func() { _ = near.Close() })
		memory.conns <- far
		return near
	}
	conn, err := net.Dial("tcp", r.socket.Addr().String())
	must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	conn.SetDeadline(time.Now().Add(patience))
	return conn
}

func (r *rig) dial() *client {
	r.t.Helper()
	conn := r.dialSocket()
	if r.tls {
		conn = tls.Client(conn, clientTLS)
	}
	return &client{Conn: conn, t: r.t, in: bufio.NewReader(conn)}
}

// open returns a connection that is past its first request, and so in the hit loop.
func (r *rig) open() *client {
	r.t.Helper()
	c := r.dial()
	c.ask(get("/hit"), "stored")
	return c
}

func (r *rig) expectCounts(below, above int64) {
	r.t.Helper()
	if b, a := r.below.Load(), r.above.Load(); b != below || a != above {
		r.t.Fatalf("%d requests were answered below net/http and %d by it; want %d and %d", b, a, below, above)
	}
}

func (c *client) send(text string) {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	must(c.t, err)
}

func (c *client) expect(body string) *http.Response {
	c.t.Helper()
	response, err := http.ReadResponse(c.in, nil)
	must(c.t, err)
	got, err := io.ReadAll(response.Body)
	must(c.t, err)
	if string(got) != body {
		c.t.Fatalf("got %s with %d bytes %.40q; want %d bytes %.40q", response.Status, len(got), got, len(body), body)
	}
	return response
}

func (c *client) ask(request, body string) {
	c.t.Helper()
	c.send(request)
	c.expect(body)
}

func (c *client) expectClosed() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.in); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got %.80q, %v; want the connection closed", rest, err)
	}
}

// A memoryListener accepts the connections that are sent to it.
type memoryListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newMemoryListener() *memoryListener {
	return &memoryListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*memoryListener) Addr() net.Addr { return new(net.TCPAddr) }

func overTCPAndTLS(t *testing.T, test func(t *testing.T, o options)) {
	t.Run("TCP", func(t *testing.T) { test(t, options{}) })
	t.Run("TLS", func(t *testing.T) { test(t, options{tls: true}) })
}
