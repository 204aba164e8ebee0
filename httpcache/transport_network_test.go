package httpcache_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

// overLoopback returns a Transport, and a real server that is its rig's origin.
func overLoopback(t *testing.T) (apiClient, *httptest.Server) {
	t.Helper()
	r := newRig(t, usual)
	server := httptest.NewServer(http.HandlerFunc(r.serveOrigin))
	t.Cleanup(server.Close)
	return r.apiClient(httpcache.TransportConfig{Base: server.Client().Transport}), server
}

// expect makes a GET, and checks that the request is as it was and that the answer is the one wanted.
func expect(t *testing.T, c *http.Client, url, label, body string, header ...string) *http.Response {
	t.Helper()
	q, _ := http.NewRequestWithContext(t.Context(), "GET", url, nil)
	addLines(q.Header, header)
	before := q.Header.Clone()
	response, err := c.Do(q)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	if err != nil || string(got) != body || response.Header.Get("X-Cache") != label {
		t.Errorf("got %s (%s), %v; want %s %s", brief(got), response.Header.Get("Cache-Status"), err, label, brief(body))
	}
	if c.Jar == nil && !reflect.DeepEqual(before, q.Header) {
		t.Errorf("the request's header became %v", q.Header)
	}
	return response
}

func TestTransportWithOAuth2(t *testing.T) {
	right, server := overLoopback(t)
	right.serve(func(w http.ResponseWriter, q *http.Request) { respond(w, 200, q.Header.Get("Authorization"), shared) })
	authorize := func(user string, base http.RoundTripper) http.RoundTripper {
		return &oauth2.Transport{Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: user}), Base: base}
	}
	users := lines("secret-a", "secret-b")
	for _, label := range lines("MISS", "HIT") {
		for _, user := range users {
			expect(t, &http.Client{Transport: authorize(user, right)}, server.URL, label, "Bearer "+user)
		}
	}
	if log := right.logged(); log != "" {
		t.Errorf("the log is %s", log)
	}

	current := make(chan string, 1)
	wrong := right.apiClient(httpcache.TransportConfig{Base: roundTripper(func(q *http.Request) (*http.Response, error) {
		return authorize(<-current, server.Client().Transport).RoundTrip(q)
	})})
	for _, user := range append(users, users...) {
		current <- user
		expect(t, wrong.Client(), server.URL, "BYPASS", "Bearer "+user)
	}
	if log := wrong.logged(); strings.Count(log, "the header Authorization") != 1 || strings.Contains(log, "secret") {
		t.Errorf("the log is %s", log)
	}
}

func TestTransportWithCookieJars(t *testing.T) {
	a, server := overLoopback(t)
	a.serve(func(w http.ResponseWriter, q *http.Request) {
		if user := q.URL.Query().Get("login"); user != "" {
			w.Header().Set("Set-Cookie", "user="+user)
		}
		respond(w, 200, q.Header.Get("Cookie"), likeGitHub)
	})
	for _, user := range lines("a", "b") {
		c := a.Client()
		c.Jar, _ = cookiejar.New(nil)
		expect(t, c, server.URL+"?login="+user, "BYPASS", "")
		expect(t, c, server.URL, "MISS", "user="+user)
		expect(t, c, server.URL, "HIT", "user="+user)
	}
}

func TestTransportWithGzip(t *testing.T) {
	a, server := overLoopback(t)
	zipped := encode(t, "gzip", page)
	a.answer(200, zipped, minute, plainText, "Content-Encoding: gzip", "Vary: Accept-Encoding")
	if response := expect(t, a.Client(), server.URL, "MISS", page); !response.Uncompressed {
		t.Error("the response does not say that it was uncompressed")
	}
	checkLines(t, "the hit", expect(t, a.Client(), server.URL, "HIT", page).Header, lines("Content-Encoding:"))

	response := expect(t, a.Client(), server.URL+"/own", "MISS", zipped, "Accept-Encoding: gzip")
	checkLines(t, "the response", response.Header, lines("Content-Encoding: gzip"))
	expect(t, a.Client(), server.URL+"/own", "HIT", page)
}

func TestTransportPassesTrailers(t *testing.T) {
	a, server := overLoopback(t)
	a.serve(func(w http.ResponseWriter, _ *http.Request) {
		respond(w, 200, "body", minute, "Trailer: Sum")
		w.Header().Set("Sum", "1")
	})
	checkLines(t, "the trailer", expect(t, a.Client(), server.URL, "BYPASS", "body").Trailer, lines("Sum: 1"))
}

func TestTransportPassesUpgrades(t *testing.T) {
	a, server := overLoopback(t)
	a.serve(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		io.Copy(conn, io.LimitReader(conn, 4))
	})
	q, _ := http.NewRequestWithContext(t.Context(), "GET", server.URL, nil)
	addLines(q.Header, lines("Connection: Upgrade", "Upgrade: echo"))
	response, err := a.RoundTrip(q)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	io.WriteString(response.Body.(io.Writer), "ping")
	if got, err := io.ReadAll(response.Body); string(got) != "ping" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTransportKeepsTheTypeOfAnError(t *testing.T) {
	a, server := overLoopback(t)
	server.Client().Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Err: errRefused}
	}
	q, _ := http.NewRequestWithContext(t.Context(), "GET", server.URL, nil)
	response, err := a.Client().Do(q)
	if _, ok := errors.AsType[*net.OpError](err); !ok {
		response.Body.Close()
		t.Errorf("the error is %v", err)
	}
}

type closeSpy struct {
	io.Reader
	closed chan struct{}
}

func (s closeSpy) Close() error {
	close(s.closed)
	return nil
}

func TestTransportClosesRequestBodies(t *testing.T) {
	a, server := overLoopback(t)
	a.serve(func(w http.ResponseWriter, q *http.Request) {
		n, _ := io.Copy(io.Discard, q.Body)
		respond(w, 200, length(int(n)), minute)
	})
	readOnly := httpcache.WithReadOnly(t.Context())
	ended, cancel := context.WithCancel(readOnly)
	cancel()
	for _, ctx := range []context.Context{t.Context(), readOnly, readOnly, ended, httpcache.WithPolicy(readOnly, larder.Policy{Private: true})} {
		for _, size := range []int{10, 300 << 10} {
			body := closeSpy{strings.NewReader(text("query", size)), make(chan struct{})}
			q, _ := http.NewRequestWithContext(ctx, "POST", server.URL, body)
			if response, err := a.RoundTrip(q); err == nil {
				if got, _ := io.ReadAll(response.Body); string(got) != length(size) {
					t.Errorf("the origin got %s, want %d", got, size)
				}
				response.Body.Close()
			}
			<-body.closed
		}
	}
}
