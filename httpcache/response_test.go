package httpcache_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/httpcache"
)

func TestHitEqualsMissByteForByte(t *testing.T) {
	usual.run(t, func(r *rig) {
		body, err := json.Marshal(strings.Split(text("é\x00<ü>", 125<<10), "\n"))
		if err != nil {
			r.Fatal(err)
		}
		header := lines(minute, "Content-Type: application/json", "Content-Language: en", "Link: </a>", "Link: </b>", "X-Empty:", "X-Colon: a: b")
		r.answer(200, string(body), header...)
		miss := r.get("/").is("MISS", 200, string(body))
		hit := r.get("/").is("HIT", 200, string(body)).has("Link: </a> | </b>", "X-Colon: a: b", length(len(body)))
		for _, name := range []string{"X-Cache", "Cache-Status"} {
			miss.header.Del(name)
			hit.header.Del(name)
		}
		if !reflect.DeepEqual(hit.header, miss.header) || len(hit.header["X-Empty"]) != 1 {
			r.Errorf("the hit has %v\nthe miss had %v", hit.header, miss.header)
		}
	})
}

func TestConnectionFieldsAreNotStored(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v1", minute, "Connection: x-hop", "X-Hop: 1", "Keep-Alive: timeout=5", "Proxy-Authenticate: Basic", "X-Kept: 1")
		r.get("/").is("HIT", 200, "v1").has("Connection:", "X-Hop:", "Keep-Alive:", "Proxy-Authenticate:", "X-Kept: 1")
	})
}

func TestLineBreakInAValueMakesNoHeader(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v1", minute, "X-Name: a\r\nX-Extra: 1", "Etag: \"a\"\nX-Extra: 2", "Bad Name: 3")
		r.get("/").is("HIT", 200, "v1").has("X-Name: a  X-Extra: 1", "X-Extra:", "Bad Name:")
	})
}

func TestContentTypeIsGuessedOnlyWhereNetHTTPWould(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/unset", "<html>", minute)
		r.get("/unset").has("Content-Type: text/html; charset=utf-8")

		r.serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Content-Type"] = nil
			respond(w, 200, "<html>", minute)
		})
		r.get("/suppressed")
		if values, set := r.get("/suppressed").is("HIT", 200, "<html>").header["Content-Type"]; !set || len(values) != 0 {
			r.Errorf("Content-Type is %q (set: %v), want it suppressed", values, set)
		}
	})
}

func TestOuterMiddlewaresHeadersAreKeptAndNotStored(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, "{}", minute, "Vary: Accept", "X-Frame-Options: DENY")
		for i, label := range []string{"MISS", "HIT"} {
			c, cookie := r.client("GET", "/"), fmt.Sprint("Set-Cookie: visit=", i)
			addLines(c.live, lines(cookie, "Vary: Origin", "X-Frame-Options: SAMEORIGIN", "Content-Type: application/json"))
			r.send(c).is(label, 200, "{}").has(cookie, "Vary: Origin | Accept", "X-Frame-Options: DENY", "Content-Type: application/json")
		}
		r.get("/").is("HIT", 200, "{}").has("Set-Cookie:", "Vary: Accept")
	})
}

func TestCacheStatus(t *testing.T) {
	usual.run(t, func(r *rig) {
		const upstream = "Cache-Status: edge; hit"
		first, second := r.get("/"), r.get("/")
		r.turn().answer(200, "v1", minute, `Etag: "1"`, "Vary: Accept", upstream, "X-Cache: from upstream")
		first.is("MISS", 200, "v1").has(upstream + ", larder; fwd=uri-miss; ttl=60; stored")
		second.is("MISS", 200, "v1").has(upstream + ", larder; fwd=uri-miss; ttl=60; collapsed")
		r.get("/").is("HIT", 200, "v1").has(upstream + ", larder; hit; ttl=60")

		r.answer(200, "v1", minute, "Vary: Accept")
		r.get("/", "Accept: a").has("Cache-Status: larder; fwd=vary-miss; ttl=60; stored")
		r.answer(200, "mine", "Cache-Control: private", upstream, "Age: 7")
		r.get("/", "Cookie: a=b").has(upstream+", larder; fwd=request; detail=private", "Age: 7")

		advance(65 * time.Second)
		r.answer(502, "")
		r.get("/").has(upstream + ", larder; fwd=stale; fwd-status=502; ttl=-5; detail=origin-unreachable")
		r.answer(304, "")
		r.get("/").has("Cache-Status: larder; fwd=stale; fwd-status=304; ttl=60; stored", "Age: 0")

		got := r.cache.Stats().Queries["http"]
		if got.Hits != 1 || got.Misses != 4 || got.Stale != 1 || got.Bypasses != 1 || got.Loads != 5 || got.LoadErrors != 1 {
			r.Errorf("the counts are %+v", got)
		}
	})
}

func TestInterimResponsesGoToTheirOwnClientOnly(t *testing.T) {
	usual.run(t, func(r *rig) {
		c := r.client("GET", "/")
		c.live.Set("X-Outer", "1")
		first, waiter := r.send(c), r.get("/")
		o := r.turn().head(103, "Link: </style.css>")
		if first.waiting(); len(first.interim) != 1 {
			r.Fatalf("the client got %d interim responses, want 1", len(first.interim))
		}
		checkLines(r.T, "the 103", first.interim[0], lines("Link: </style.css>"))
		o.do(func() { clear(o.w.Header()) }).answer(200, "v1", minute)
		first.is("MISS", 200, "v1").has("Link:", "X-Outer: 1")
		for _, other := range []*client{waiter.is("MISS", 200, "v1"), r.get("/").is("HIT", 200, "v1")} {
			if other.has("Link:"); len(other.interim) != 0 {
				r.Errorf("another client got the interim response %v", other.interim)
			}
		}
	})
}

func TestTrailersArePassedOn(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.serve(func(w http.ResponseWriter, _ *http.Request) {
			respond(w, 200, "body", minute, "Trailer: x-sum")
			w.Header().Set("X-Sum", "1")
			w.Header().Set(http.TrailerPrefix+"X-Late", "2")
		})
		c := r.get("/").is("BYPASS", 200, "body")
		if c.live.Get("X-Sum") != "1" || c.live.Get(http.TrailerPrefix+"X-Late") != "2" {
			r.Errorf("the trailers are missing from %v", c.live)
		}
	})
}

func TestHandlersThatUseTheWriterLoosely(t *testing.T) {
	usual.sub(t, "writes nothing", func(r *rig) {
		r.serve(func(w http.ResponseWriter, _ *http.Request) { addLines(w.Header(), lines(minute)) })
		r.get("/").is("MISS", 200, "")
		r.get("/").is("HIT", 200, "").has(length(0))
		r.do("POST", "/").is("BYPASS", 200, "")
	})
	usual.sub(t, "changes the head after writing it", func(r *rig) {
		r.serve(func(w http.ResponseWriter, _ *http.Request) {
			respond(w, 200, "a", minute)
			respond(w, 500, "b", "Set-Cookie: late=1")
		})
		r.get("/").is("MISS", 200, "ab").has("Set-Cookie:")
	})
	usual.sub(t, "reuses its buffer", func(r *rig) {
		r.serve(func(w http.ResponseWriter, _ *http.Request) {
			addLines(w.Header(), lines(minute))
			buffer := []byte("abc")
			w.Write(buffer)
			clear(buffer)
		})
		r.get("/").is("MISS", 200, "abc")
	})
	usual.sub(t, "writes more than it declared", func(r *rig) {
		r.answer(200, "too long", minute, length(3))
		r.get("/").broken()
		r.store("/", "v2", minute)
	})
	usual.sub(t, "answers after a hijack that failed", func(r *rig) {
		r.serve(func(w http.ResponseWriter, _ *http.Request) {
			if _, _, err := http.NewResponseController(w).Hijack(); err != nil {
				respond(w, 500, "cannot hijack", "X-Late: 1")
			}
		})
		r.get("/").is("BYPASS", 500, "cannot hijack").has("X-Late: 1")
	})
}

func TestHandlerSeesItsRequestsContextValues(t *testing.T) {
	type key struct{}
	usual.run(t, func(r *rig) {
		r.serve(func(w http.ResponseWriter, q *http.Request) {
			io.WriteString(w, q.Context().Value(key{}).(string))
		})
		c := r.client("GET", "/")
		c.request = c.request.WithContext(context.WithValue(c.request.Context(), key{}, "value"))
		r.send(c).is("BYPASS", 200, "value")
	})
}

func TestObjectLimitIsChecked(t *testing.T) {
	usual.run(t, func(r *rig) {
		for size, valid := range map[int64]bool{-1: false, 0: true, usual.memory / 4: true, usual.memory/4 + 1: false} {
			if _, err := httpcache.New(r.cache, httpcache.Config{MaxObjectSize: size}); (err == nil) != valid {
				r.Errorf("a limit of %d gives the error %v", size, err)
			}
		}
	})
}

func TestWriterOfARequestThatSkipsTheCache(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v1", minute)
		c := r.do("POST", "/")
		o := r.turn().head(103)
		o.do(func() { io.Copy(o.w, io.LimitReader(strings.NewReader("copied"), 99)) }).flush()
		c.received("copied")
		o.end()
		c.is("BYPASS", 200, "copied")
		r.store("/", "v2", minute)
	})
}
