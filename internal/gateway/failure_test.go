package gateway_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func (g *rig) admin(path, body string, fields ...string) int {
	g.t.Helper()
	transport := new(http.Transport)
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(g.request("POST", g.AdminURL()+path, strings.NewReader(body), fields...))
	must(g.t, err)
	return readAnswer(g.t, response).StatusCode
}

func TestFailingOriginIsStoodInForOrReported(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		for failure, status := range map[string]int{"down": 502, "hangs up": 502, "slow": 504} {
			var failing atomic.Bool
			origin := serveOrigin(t, p, func(w http.ResponseWriter, r *http.Request) {
				switch {
				case !failing.Load():
					cacheable("old")(w, r)
				case failure == "slow":
					<-r.Context().Done()
				default:
					panic(http.ErrAbortHandler)
				}
			})
			timeout := map[bool]string{true: "1s", false: "1m"}[failure == "slow"]
			g := startGateway(t, http1, origin.URL, "--origin-timeout="+timeout)
			g.get("/stored").is("MISS", "old")
			if failing.Store(true); failure == "down" {
				origin.Close()
			}
			equal(t, "the status of an expiry", g.admin("/v1/expire", `{"all": true}`), 200)
			a := g.get("/stored")
			a.is("STALE", "old")
			if got := a.Header.Get("Cache-Status"); !strings.Contains(got, "detail=origin-unreachable") {
				t.Errorf("%s: Cache-Status is %q", failure, got)
			}

			equal(t, "the status of an invalidation", g.admin("/v1/invalidate", `{"all": true}`), 200)
			for _, method := range []string{"GET", "POST"} {
				a = g.do(g.request(method, "/stored?key=hunter2", nil))
				equal(t, failure+": the status of a "+method, a.StatusCode, status)
				equal(t, failure+": Cache-Control", a.Header.Get("Cache-Control"), "no-store")
				if text := a.text + g.log.String(); strings.Contains(text, "hunter2") {
					t.Errorf("%s: the query is shown in %q", failure, text)
				}
			}
		}
	}, http1, http2TLS)
}

func TestStandingInCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	var failing atomic.Bool
	g := startGateway(t, http1, serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		if failing.Swap(true) {
			panic(http.ErrAbortHandler)
		}
		cacheable("old")(w, r)
	}).URL, "--stale-if-unreachable=0")
	g.get("/").is("MISS", "old")
	g.admin("/v1/expire", `{"all": true}`)
	equal(t, "the status", g.get("/").StatusCode, 502)
}

func TestOriginWithAnotherNamesCertificateIsRefused(t *testing.T) {
	t.Parallel()
	origin, seen := serveRecorder(t, http1TLS)
	g := startGateway(t, http1, strings.Replace(origin, "127.0.0.1", "localhost", 1))
	equal(t, "the status", g.get("/").StatusCode, 502)
	equal(t, "the count of origin requests", len(seen), 0)
	if log := g.log.String(); !strings.Contains(log, "certificate") {
		t.Errorf("the log does not give the cause: %s", log)
	}
}

func TestOriginThatClosesIdleConnections(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		origin := serveOrigin(t, p, func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "ok") })
		g := startGateway(t, http1, origin.URL)
		for range 20 {
			g.get("/").is("BYPASS", "ok")
			origin.CloseClientConnections()
		}
	}, http1, http1TLS)
}

func TestWriteIsNotRepeatedAfterTheOriginHangsUp(t *testing.T) {
	t.Parallel()
	var writes atomic.Int32
	g := startGateway(t, http1, serveOrigin(t, http1, func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			writes.Add(1)
			panic(http.ErrAbortHandler)
		}
	}).URL)
	g.get("/") // leaves a connection to reuse
	equal(t, "the status", g.do(g.request("POST", "/", nil)).StatusCode, 502)
	equal(t, "the count of writes", writes.Load(), 1)
}

func TestBodyThatBreaksOffIsSeenToAndNotStored(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, client, origin protocol) {
		breakOff := make(chan bool, 1)
		g := startGateway(t, client, serveOrigin(t, origin, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/sized" {
				w.Header().Set("Content-Length", "10")
			}
			cacheable("first")(w, r)
			flush(w)
			if receive(t, breakOff) {
				panic(http.ErrAbortHandler)
			}
			io.WriteString(w, " last")
		}).URL)
		for _, path := range []string{"/sized", "/chunked"} {
			response := g.open(g.request("GET", path, nil))
			expectNext(t, response.Body, "first")
			breakOff <- true
			if _, err := io.ReadAll(response.Body); err == nil {
				t.Errorf("%s seems whole", path)
			}
			breakOff <- false
			g.get(path).is("MISS", "first last")
		}
	})
}
