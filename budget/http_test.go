package budget_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/testorigin"
)

func (n *node) client(origin http.Handler) *http.Client {
	transport, err := httpcache.NewTransport(n.Cache, httpcache.TransportConfig{Base: testorigin.Transport(origin), Budget: n.Budget})
	must(n.t, err)
	return transport.Client()
}

// fetch returns a response's X-Cache, or the error.
func fetch(ctx context.Context, client *http.Client, path string, header ...string) string {
	r, err := http.NewRequestWithContext(ctx, "GET", "http://api.test"+path, nil)
	if err != nil {
		return err.Error()
	}
	if len(header) > 0 {
		r.Header.Set(header[0], header[1])
	}
	response, err := client.Do(r)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	io.Copy(io.Discard, response.Body)
	return response.Header.Get("X-Cache")
}

func wantOutcome(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// saying returns an origin whose every answer is fresh for three seconds, and has the headers.
func saying(status int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "max-age=3")
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
	}
}

func TestPacedResponses(t *testing.T) {
	inBubble(t, "are not aged by their wait", func(t *testing.T) {
		client := newNode(t, nil, budget.Config{Requests: 1, Per: 5 * time.Second}).client(saying(200))
		fetch(t.Context(), client, "/a")
		wantOutcome(t, fetch(t.Context(), client, "/b"), "MISS")
		wantOutcome(t, fetch(t.Context(), client, "/b"), "HIT")
	})

	inBubble(t, "are not fetched for callers who have left", func(t *testing.T) {
		client := newNode(t, nil, budget.Config{Requests: 1, Per: time.Second}).client(saying(200))
		hasty, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		for _, path := range numbered("/", 20) {
			go fetch(hasty, client, path)
		}
		pass(200 * time.Millisecond)
		between(t, "the next request", timed(func() { wantOutcome(t, fetch(t.Context(), client, "/patient"), "MISS") }), 0, time.Second)
	})

	for _, name := range []string{"Cookie", "X-Figma-Token", "Ocp-Apim-Subscription-Key"} {
		inBubble(t, "are held back for one credential only, in "+name, func(t *testing.T) {
			client := newNode(t, nil, budget.Config{}).client(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get(name) == "ann" {
					saying(429, "Retry-After", "600")(w, r)
				} else {
					saying(200)(w, r)
				}
			}))
			fetch(t.Context(), client, "/a", name, "ann")
			wantOutcome(t, fetch(t.Context(), client, "/b", name, "ann"), `Get "http://api.test/b": rate limited for 10m0s`)
			wantOutcome(t, fetch(t.Context(), client, "/b", name, "bob"), "MISS")
		})
	}

	inBubble(t, "wait for Retry-After rather than the quota's reset", func(t *testing.T) {
		client := newNode(t, nil, budget.Config{}).client(saying(429, "Retry-After", "1", "Ratelimit", "limit=5, remaining=0, reset=600"))
		fetch(t.Context(), client, "/a")
		between(t, "the next request", timed(func() { wantOutcome(t, fetch(t.Context(), client, "/b"), "BYPASS") }), time.Second, time.Second)
	})

	inBubble(t, "are revalidated though others have used most of the quota", func(t *testing.T) {
		client := newNode(t, nil, budget.Config{}).client(saying(200, "Ratelimit", "limit=5000, remaining=1000, reset=3000"))
		fetch(t.Context(), client, "/a")
		pass(5 * time.Second)
		wantOutcome(t, fetch(t.Context(), client, "/a"), "MISS")
	})

	inBubble(t, "refuse no visitor for waiting with one who is over a limit", func(t *testing.T) {
		n := newNode(t, nil, budget.Config{Visitors: true})
		middleware, err := httpcache.New(n.Cache, httpcache.Config{})
		must(t, err)
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "api.test"})
		proxy.Transport = n.Transport(testorigin.Transport(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if time.Sleep(time.Second); r.Header.Get("X-Forwarded-For") == "192.0.2.1" {
				saying(429, "Retry-After", "30")(w, r)
			}
		})))
		visit := func(host int) int {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), "GET", "/p", nil)
			r.RemoteAddr = fmt.Sprintf("192.0.2.%d:1234", host)
			middleware.Handler(proxy).ServeHTTP(w, r)
			return w.Code
		}
		first := make(chan int, 1)
		go func() { first <- visit(1) }()
		pass(100 * time.Millisecond)
		between(t, "the second visitor's status", visit(2), 200, 200)
		between(t, "the first one's", <-first, 429, 429)
	})
}

func TestAReadOnlyPOSTIsNoWrite(t *testing.T) {
	inBubble(t, "so its stale value is served without a wait", func(t *testing.T) {
		n := newNode(t, nil, budget.Config{Requests: 1, Per: 10 * time.Second})
		client := &http.Client{Transport: n.Transport(testorigin.Transport(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))}
		q := larder.Define(n.Cache, "q", resilient, func(ctx context.Context, _ string) (string, error) {
			request, _ := http.NewRequestWithContext(httpcache.WithReadOnly(ctx), "POST", "http://api.invalid/graphql", nil)
			response, err := client.Do(request)
			if err != nil {
				return "", err
			}
			return "", response.Body.Close()
		})
		between(t, "failures", readAll(t.Context(), q, []string{"k"}), 0, 0)
		pass(2 * time.Second)
		if got, _ := q.Get(t.Context(), "k"); got.Status != larder.Stale || got.Age != 2*time.Second {
			t.Fatalf("got %s", got.Summary())
		}
	})
}
