package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// An upstream is the stand-in, with a count of its GraphQL and leaderboard calls and a way to make it fail.
type upstream struct {
	*standIn
	calls   atomic.Int64
	latency time.Duration
	// status, unless it is zero, answers the calls whose paths start with failing.
	status  atomic.Int64
	failing atomic.Value
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if time.Sleep(u.latency); r.URL.Path != "/user" {
		u.calls.Add(1)
	}
	if status := u.status.Load(); status != 0 && strings.HasPrefix(r.URL.Path, u.failing.Load().(string)) {
		w.WriteHeader(int(status))
		return
	}
	u.standIn.ServeHTTP(w, r)
}

func (u *upstream) fail(path string, status int64) {
	u.failing.Store(path)
	u.status.Store(status)
}

func (u *upstream) change(f func(*standIn)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	f(u.standIn)
}

// A node is one running devmetrics. Its HTTP, in and out, is on an in-memory network.
type node struct {
	*server
	t   *testing.T
	web *httptest.Server
}

var usual = config{
	api: standInAPI, members: standInLogins, webhookSecret: "hook-secret", rebuildToken: "rebuild-token",
	storeTimeout: 10 * time.Second, // or a busy machine would turn hits into misses
}

func start(t *testing.T, c config, u *upstream) *node {
	t.Helper()
	s, err := newServer(t.Context(), c, httptest.NewTestServer(t, u).Client().Transport)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.close)
	return &node{s, t, httptest.NewTestServer(t, s.routes())}
}

// alone runs a test on one node without a store, in simulated time.
func alone(t *testing.T, test func(*node, *upstream)) {
	synctest.Test(t, func(t *testing.T) {
		u := &upstream{standIn: newStandIn()}
		test(start(t, usual, u), u)
	})
}

type reply struct {
	t *testing.T
	*http.Response
	body string
}

func (n *node) do(method, path, token, body string, headers ...string) reply {
	n.t.Helper()
	request, err := http.NewRequest(method, "http://devmetrics.invalid"+path, strings.NewReader(body))
	if err != nil {
		n.t.Fatal(err)
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := n.web.Client().Do(request)
	if err != nil {
		n.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		n.t.Fatal(err)
	}
	return reply{n.t, response, string(text)}
}

func (n *node) get(path, token string, headers ...string) reply {
	n.t.Helper()
	return n.do("GET", path, token, "", headers...)
}

func (n *node) rebuildWith(token string) reply {
	n.t.Helper()
	return n.do("POST", "/leaderboard/rebuild", token, "")
}

func (n *node) deliverPush(secret string, sender int) reply {
	n.t.Helper()
	payload := fmt.Sprintf(`{"sender":{"id":%d}}`, sender)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(payload))
	return n.do("POST", "/hooks/github", "", payload,
		"Content-Type: application/json", "X-GitHub-Event: push", fmt.Sprintf("X-Hub-Signature-256: sha256=%x", mac.Sum(nil)))
}

// is requires a 200 with that X-Cache.
func (r reply) is(label string) reply {
	r.t.Helper()
	return r.status(200).has("X-Cache: " + label)
}

func (r reply) status(want int) reply {
	r.t.Helper()
	if r.StatusCode != want {
		r.t.Fatalf("%s: got %d %s, want %d", r.Request.URL, r.StatusCode, r.body, want)
	}
	return r
}

func (r reply) has(headers ...string) reply {
	r.t.Helper()
	for _, header := range headers {
		if name, want, _ := strings.Cut(header, ": "); r.Header.Get(name) != want {
			r.t.Fatalf("%s: %s is %q, want %q", r.Request.URL, name, r.Header.Get(name), want)
		}
	}
	return r
}

func (r reply) says(text string) reply {
	r.t.Helper()
	if !strings.Contains(r.body, text) {
		r.t.Fatalf("%s: got %s, want it to hold %s", r.Request.URL, r.body, text)
	}
	return r
}

func (n *node) wantCalls(u *upstream, want int64) {
	n.t.Helper()
	if got := u.calls.Load(); got != want {
		n.t.Fatalf("GitHub had %d calls, want %d", got, want)
	}
}
