package httpcache_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/httpcache"
)

func TestEachURLHasItsOwnEntry(t *testing.T) {
	targets := []string{
		"/a", "/A", "/a/", "//a", "/b/../a", "/%61", "/a?", "/a?x=1&y=2", "/a?y=2&x=1", "/a?x=1&y=2&utm_source=z", "/a%2Fb", "/a/b",
		"http://one.test/a", "https://one.test/a", "http://one.test:8080/a", "http://two.test/a", "/" + strings.Repeat("long", 500),
	}
	usual.run(t, func(r *rig) {
		r.serve(func(w http.ResponseWriter, q *http.Request) { respond(w, 200, q.RequestURI, minute) })
		for _, label := range []string{"MISS", "HIT"} {
			for _, target := range targets {
				r.get(target).is(label, 200, target)
			}
		}
	})
}

func TestRoutingHeadersAreInTheKey(t *testing.T) {
	for _, header := range []string{
		"X-Forwarded-Host: other.test", "X-Forwarded-Proto: https", "X-Forwarded-Prefix: /x", "X-Original-Url: /admin",
		"Forwarded: for=192.0.2.1;host=other.test",
		// A parser that knows nothing of quotes finds a host in this.
		`Forwarded: for="x;host=other.test;y="`,
	} {
		usual.sub(t, header, func(r *rig) {
			r.answer(200, "routed", minute)
			r.get("/", header).is("MISS", 200, "routed")
			r.answer(200, "plain", minute)
			r.get("/").is("MISS", 200, "plain")
			r.get("/", "Forwarded: for=192.0.2.1").is("MISS", 200, "plain")
			r.get("/", header).is("HIT", 200, "routed")
		})
	}
}

func TestClientAddressIsNotInTheKey(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, "v1", minute)
		r.get("/", "Forwarded: for=192.0.2.1;proto=https", "X-Forwarded-For: 192.0.2.1").is("MISS", 200, "v1")
		r.get("/", `Forwarded: For="[2001:db8::1]:80";proto=https`, "X-Forwarded-For: 192.0.2.2").is("HIT", 200, "v1")
	})
}

func TestURLRewrittenByOuterMiddlewareIsInTheKey(t *testing.T) {
	usual.run(t, func(r *rig) {
		cached := r.handler
		r.handler = http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
			q.URL.Path = "/" + q.Header.Get("Tenant") + q.URL.Path
			cached.ServeHTTP(w, q)
		})
		r.serve(func(w http.ResponseWriter, q *http.Request) { respond(w, 200, q.URL.Path, minute) })
		r.get("/home", "Tenant: a").is("MISS", 200, "/a/home")
		r.get("/home", "Tenant: b").is("MISS", 200, "/b/home")
		r.get("/home", "Tenant: a").is("HIT", 200, "/a/home")
	})
}

func TestHandlerThatChangesItsRequestDoesNotMoveTheEntry(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.serve(func(w http.ResponseWriter, q *http.Request) {
			q.URL.Path, q.URL.RawQuery, q.Host, q.RequestURI = "/index.html", "", "backend", ""
			q.Header.Set("X-Forwarded-Host", "inner.test")
			q.Header.Del("Accept")
			respond(w, 200, "page", minute, "Vary: Accept")
		})
		r.get("/app?x=1", "Accept: a").is("MISS", 200, "page")
		r.get("/app?x=1", "Accept: a").is("HIT", 200, "page")
		r.do("POST", "/app?x=1").is("BYPASS", 200, "page")
		r.get("/app?x=1", "Accept: a").is("MISS", 200, "page")
	})
}

func TestMiddlewaresShareTagsButNotEntries(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "first", minute, "Cache-Tag: t")
		other, err := httpcache.New(r.cache, httpcache.Config{})
		if err != nil {
			r.Fatal(err)
		}
		r.handler = other.Handler(http.HandlerFunc(r.serveOrigin))
		r.store("/", "second", minute, "Cache-Tag: t")
		r.invalidate("t")
		r.store("/", "third", minute)
	})
}

func TestClientCannotForceATripToTheOrigin(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v1", minute)
		advance(time.Second)
		for _, header := range []string{
			"Cache-Control: no-cache", "Cache-Control: max-age=0", "Cache-Control: min-fresh=600", "Cache-Control: no-store", "Pragma: no-cache",
		} {
			r.get("/", header).is("HIT", 200, "v1")
		}
		r.asked(1)
	})
}

func TestRequestNoStoreStoresNothing(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, "v1", "Cache-Control: max-age=60, stale-while-revalidate=60")
		r.get("/", "Cache-Control: no-store").is("BYPASS", 200, "v1").says("fwd=request", "detail=request-no-store")
		r.get("/").is("MISS", 200, "v1")
		advance(time.Minute)
		r.get("/", "Cache-Control: no-store").is("STALE", 200, "v1")
		r.asked(2)
	})
}

func TestOnlyIfCached(t *testing.T) {
	usual.run(t, func(r *rig) {
		const only = "Cache-Control: only-if-cached"
		r.get("/", only).is("MISS", 504, "Gateway Timeout\n").has("Cache-Status: larder; detail=only-if-cached", "Cache-Control: no-store")
		r.store("/", "v1", minute)
		r.get("/", only).is("HIT", 200, "v1")
		advance(time.Minute)
		r.get("/", only).is("MISS", 504, "Gateway Timeout\n")
		r.asked(1)
	})
}

func TestRequestsThatSkipTheCache(t *testing.T) {
	for _, test := range []struct {
		method string
		header []string
		status string
	}{
		{"OPTIONS", nil, "fwd=method"},
		{"TRACE", nil, "fwd=method"},
		{"QUERY", nil, "fwd=method"},
		{"GET", lines("X-HTTP-Method-Override: DELETE"), "fwd=method"},
		{"GET", lines(`If-Match: "a"`), "fwd=request; detail=precondition"},
		{"GET", lines("If-Unmodified-Since: " + date(0)), "fwd=request; detail=precondition"},
		{"GET", lines("Connection: close, Accept-Language"), "fwd=request; detail=connection-header"},
		{"GET", lines("Connection: keep-alive, Upgrade", "Upgrade: websocket"), "fwd=request; detail=upgrade"},
	} {
		usual.sub(t, fmt.Sprint(test.method, test.header), func(r *rig) {
			r.store("/", "stored", minute)
			r.answer(200, "passed", minute)
			r.do(test.method, "/", test.header...).is("BYPASS", 200, "passed").has("Cache-Status: larder; " + test.status)
			r.originSaw(test.header...)
			r.get("/").is("HIT", 200, "stored")
		})
	}
}

func TestGetWithABodySkipsTheCache(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, "depends on the body", minute)
		for _, size := range []int64{5, -1} {
			c := r.client("GET", "/")
			c.request.ContentLength = size
			r.send(c).is("BYPASS", 200, "depends on the body").says("detail=request-body")
		}
		r.store("/", "plain", minute)
	})
}

func TestOfferOfCleartextHTTP2IsIgnored(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, "v1", minute)
		offer := lines("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
		r.get("/", offer...).is("MISS", 200, "v1")
		r.originSaw("Upgrade:")
		r.get("/", offer...).is("HIT", 200, "v1")
	})
}

func TestHead(t *testing.T) {
	usual.sub(t, "a miss fills the entry for GET", func(r *rig) {
		r.answer(200, "hello", minute, plainText)
		r.do("HEAD", "/", "Range: bytes=0-1").is("MISS", 200, "").has(length(5), plainText)
		if method := r.originSaw("Range:").Method; method != "GET" {
			r.Errorf("the origin was asked with %s", method)
		}
		r.get("/").is("HIT", 200, "hello")
		r.do("HEAD", "/").is("HIT", 200, "").has(length(5), plainText)
	})
	usual.sub(t, "a slow body does not delay the head", func(r *rig) {
		c := r.do("HEAD", "/")
		o := r.turn().stream("hel", minute, length(5))
		c.has(length(5), "X-Cache: MISS")
		o.write("lo").end()
		c.is("MISS", 200, "")
		r.get("/").is("HIT", 200, "hello")
	})
	usual.sub(t, "an unstorable body is not read to its end", func(r *rig) {
		c := r.do("HEAD", "/")
		r.turn().head(200, "Cache-Control: no-store").write(text("a", 100<<10)).cancelled(true).panic(http.ErrAbortHandler)
		c.is("BYPASS", 200, "")
	})
	usual.sub(t, "the empty body of a forwarded HEAD is never stored", func(r *rig) {
		r.answer(200, "hello", "Cache-Control: no-store")
		r.get("/")
		r.answer(200, "", minute)
		r.do("HEAD", "/").is("BYPASS", 200, "").says("detail=head")
		if method := r.originSaw().Method; method != "HEAD" {
			r.Errorf("the origin was asked with %s", method)
		}
		r.store("/", "hello", minute)
	})
}
