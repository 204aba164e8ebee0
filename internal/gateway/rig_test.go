//go:debug x509usefallbackroots=1

package gateway_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"go.uber.org/goleak"

	"github.com/larder-cache/larder/internal/gateway"
)

// patience only keeps a failing test from hanging.
const patience = 20 * time.Second

// certificate is httptest's, which is good for 127.0.0.1. This process trusts it and no other.
var certificate tls.Certificate

func TestMain(m *testing.M) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	certificate = donor.TLS.Certificates[0]
	roots := x509.NewCertPool()
	roots.AddCert(donor.Certificate())
	x509.SetFallbackRoots(roots)
	// net/http lingers over a connection with unread input for longer than goleak waits.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("net/http.(*conn).closeWriteAndWait"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %.200q; want %.200q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("waited in vain")
	}
	return value
}

func keyPEM(t *testing.T) []byte {
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func tlsFlags(t *testing.T) []string {
	cert, key := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	must(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}), 0o600))
	must(t, os.WriteFile(key, keyPEM(t), 0o600))
	return []string{"--tls-cert=" + cert, "--tls-key=" + key}
}

// configure reads flags as the binary does, so that tests run with its defaults.
func configure(flags ...string) (config gateway.Config, err error) {
	_, err = kong.Must(&config).Parse(append([]string{"--listen=127.0.0.1:0", "--admin=127.0.0.1:0"}, flags...))
	return config, err
}

// configFlag writes a configuration file, and returns the flag that names it.
func configFlag(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "larder.yaml")
	must(t, os.WriteFile(name, []byte(content), 0o600))
	return "--config=" + name
}

// A protocol is a way to speak HTTP, to the gateway or to its origin.
type protocol struct {
	name    string
	tls, h2 bool
}

var (
	http1    = protocol{name: "HTTP1"}
	http1TLS = protocol{name: "HTTP1+TLS", tls: true}
	http2TLS = protocol{name: "HTTP2+TLS", tls: true, h2: true}
	h2c      = protocol{name: "h2c", h2: true}
)

func over(t *testing.T, test func(*testing.T, protocol), protocols ...protocol) {
	t.Parallel()
	for _, p := range protocols {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// overEveryRoute pairs the protocols so that each version meets each on the other side.
func overEveryRoute(t *testing.T, test func(t *testing.T, client, origin protocol)) {
	t.Parallel()
	for _, route := range [][2]protocol{{http1, http1}, {http1TLS, http2TLS}, {http2TLS, http2TLS}, {h2c, http1TLS}} {
		t.Run(route[0].name+" to "+route[1].name, func(t *testing.T) {
			t.Parallel()
			test(t, route[0], route[1])
		})
	}
}

func serveOrigin(t *testing.T, p protocol, handler http.HandlerFunc) *httptest.Server {
	origin := httptest.NewUnstartedServer(handler)
	origin.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelWarn)
	if origin.EnableHTTP2 = p.h2; p.tls {
		origin.StartTLS()
	} else {
		origin.Start()
	}
	t.Cleanup(origin.Close)
	return origin
}

// serveRecorder starts an origin that stores nothing and reports each request.
func serveRecorder(t *testing.T, p protocol) (url string, seen <-chan *http.Request) {
	requests := make(chan *http.Request, 100)
	return serveOrigin(t, p, func(w http.ResponseWriter, r *http.Request) {
		requests <- r.Clone(t.Context())
		w.Header().Set("Cache-Control", "no-store")
		io.Copy(io.Discard, r.Body)
	}).URL, requests
}

// A rig is a running gateway and a client for it.
type rig struct {
	*gateway.Gateway
	t      *testing.T
	client *http.Client
	drain  context.CancelFunc
	// stopped is closed once Serve has returned.
	stopped chan struct{}
	log     logBuffer
	// handled counts the requests that the hit path did not answer.
	handled *atomic.Int64
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func startGateway(t *testing.T, p protocol, origin string, flags ...string) *rig {
	t.Helper()
	if p.tls {
		flags = append(flags, tlsFlags(t)...)
	}
	config, err := configure(append([]string{"--origin=" + origin, "--drain-timeout=1ms"}, flags...)...)
	must(t, err)
	g := &rig{t: t, stopped: make(chan struct{})}
	g.Gateway, err = gateway.Listen(config, slog.New(slog.NewTextHandler(&g.log, nil)))
	must(t, err)
	g.handled = g.CountHandled()
	var ctx context.Context
	ctx, g.drain = context.WithCancel(t.Context())
	go func() {
		defer close(g.stopped)
		if err := g.Serve(ctx); err != nil {
			t.Errorf("Serve: %v", err)
		}
	}()

	transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true, ExpectContinueTimeout: patience}
	transport.Protocols.SetHTTP1(!p.h2)
	transport.Protocols.SetHTTP2(p.h2)
	transport.Protocols.SetUnencryptedHTTP2(p.h2)
	g.client = &http.Client{
		Transport: transport, Timeout: patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		<-g.stopped
		g.Gateway = nil // package testing keeps this function, and the cache's tables are megabytes
		if log := g.log.String(); strings.Contains(log, "panic") {
			t.Errorf("the gateway logged:\n%s", log)
		}
	})
	return g
}

func (g *rig) address() string {
	_, address, _ := strings.Cut(g.URL(), "://")
	return address
}

// request takes header fields as "Name: value".
func (g *rig) request(method, target string, body io.Reader, fields ...string) *http.Request {
	g.t.Helper()
	if strings.HasPrefix(target, "/") {
		target = g.URL() + target
	}
	r, err := http.NewRequest(method, target, body)
	must(g.t, err)
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		r.Header.Add(name, value)
	}
	return r
}

// open returns a response whose body is still to be read.
func (g *rig) open(r *http.Request) *http.Response {
	g.t.Helper()
	response, err := g.client.Do(r)
	must(g.t, err)
	g.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// An answer is a response that has been read to its end.
type answer struct {
	*http.Response
	t    *testing.T
	text string
}

func readAnswer(t *testing.T, response *http.Response) answer {
	t.Helper()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return answer{response, t, string(text)}
}

func (g *rig) do(r *http.Request) answer {
	g.t.Helper()
	return readAnswer(g.t, g.open(r))
}

func (g *rig) get(target string, fields ...string) answer {
	g.t.Helper()
	return g.do(g.request("GET", target, nil, fields...))
}

// is checks a 200's X-Cache and body.
func (a answer) is(outcome, text string) {
	a.t.Helper()
	equal(a.t, "the status", a.StatusCode, 200)
	equal(a.t, "X-Cache", a.Header.Get("X-Cache"), outcome)
	equal(a.t, "the body", a.text, text)
}

// A wire is an HTTP/1 connection that sends exactly what it is given.
type wire struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (g *rig) dial() *wire {
	g.t.Helper()
	conn, err := net.Dial("tcp", g.address())
	must(g.t, err)
	g.t.Cleanup(func() { _ = conn.Close() })
	conn.SetDeadline(time.Now().Add(patience))
	return &wire{conn, g.t, bufio.NewReader(conn)}
}

// head returns a request head for the host "shop.test".
func head(method, target string, fields ...string) string {
	return method + " " + target + " HTTP/1.1\r\n" + strings.Join(append([]string{"Host: shop.test"}, fields...), "\r\n") + "\r\n\r\n"
}

func (w *wire) ask(request string) answer {
	w.t.Helper()
	_, err := io.WriteString(w, request)
	must(w.t, err)
	response, err := http.ReadResponse(w.in, nil)
	must(w.t, err)
	return readAnswer(w.t, response)
}

func (w *wire) expectClosed() {
	w.t.Helper()
	if rest, err := io.ReadAll(w.in); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Errorf("got %.80q, %v; want the connection closed", rest, err)
	}
}

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }

func cacheable(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "max-age=3600")
		io.WriteString(w, text)
	}
}

// unavailable returns the URL of an origin that hangs up on every connection. A
// closed port would do, but another test could be given it.
func unavailable(t *testing.T) string {
	return serveOrigin(t, http1, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).URL
}
