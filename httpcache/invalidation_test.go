package httpcache_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

const tagged = "Cache-Tag: t"

func (r *rig) urlTag(url string) string {
	r.Helper()
	tag, err := httpcache.URLTag(url)
	if err != nil {
		r.Fatal(err)
	}
	return tag
}

func TestTagsFromHeaders(t *testing.T) {
	for header, tags := range map[string][]string{
		"Cache-Tag: a,b , c":    {"a", "b", "c"},
		"Cache-Tag: red shoes":  {"red shoes", "red", "shoes"},
		"Surrogate-Key: a  b,c": {"a", "b,c"},
		"xkey: a b, c":          {"a", "b", "c"},
		"X-Untagged: a":         {larder.Everything},
	} {
		usual.sub(t, header, func(r *rig) {
			r.store("/", "v", minute, header)
			r.invalidate("unrelated")
			r.get("/").is("HIT", 200, "v").has(header)
			for _, tag := range tags {
				r.invalidate(tag)
				r.store("/", "v", minute, header)
			}
		})
	}
}

func TestTagsFromTheHandlersContext(t *testing.T) {
	usual.run(t, func(r *rig) {
		price := larder.Define(r.cache, "price", larder.Long, func(ctx context.Context, id string) (string, error) {
			larder.Tag(ctx, "price:"+id)
			return "9", nil
		})
		r.serve(func(w http.ResponseWriter, q *http.Request) {
			larder.Tag(q.Context(), "before")
			result, _ := price.Get(q.Context(), "42")
			respond(w, 200, result.Value, minute)
			larder.Tag(q.Context(), "after")
		})
		r.get("/")
		for _, tag := range []string{"before", "price:42", "after"} {
			r.get("/").is("HIT", 200, "9")
			r.invalidate(tag)
			r.get("/").is("MISS", 200, "9")
		}
	})
}

// pageQuery defines a query whose loader calls the cached handler, and returns a function that checks its value.
func (r *rig) pageQuery() func(want string) {
	page := larder.Define(r.cache, "page", larder.Long, func(ctx context.Context, target string) (string, error) {
		c := r.client("GET", target)
		c.request = c.request.WithContext(ctx)
		c.run(r.handler)
		return string(c.body), nil
	})
	return func(want string) {
		if got, err := page.Get(r.Context(), "/"); err != nil || got.Value != want {
			r.Errorf("the page is %q, %v; want %q", got.Value, err, want)
		}
	}
}

func TestTagsReachALoadThatCallsTheCachedHandler(t *testing.T) {
	// fragment begins the inner response and returns what ends it.
	for name, fragment := range map[string]func(*rig) func(){
		"miss": func(r *rig) func() {
			return func() { r.turn().tag("t").answer(200, "v1", minute) }
		},
		"unstorable": func(r *rig) func() {
			return func() { r.turn().tag("t").answer(200, "v1") }
		},
		"hit": func(r *rig) func() {
			r.store("/", "v1", minute, tagged)
			return func() {}
		},
		"waiter": func(r *rig) func() {
			r.get("/")
			return func() { r.turn().tag("t").answer(200, "v1", minute) }
		},
		"streaming waiter": func(r *rig) func() {
			r.get("/")
			return func() { r.turn().stream("v1", minute).tag("t").end() }
		},
	} {
		usual.sub(t, name, func(r *rig) {
			read := r.pageQuery()
			end := fragment(r)
			go read("v1")
			advance(0)
			end()
			r.answer(200, "v2", minute)
			r.invalidate("t")
			read("v2")
		})
	}
}

func TestTagsSurviveRevalidation(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.get("/")
		r.turn().tag("t").answer(200, "v1", minute, `Etag: "1"`)
		advance(time.Minute)
		r.answer(304, "")
		r.get("/").is("MISS", 200, "v1")
		r.invalidate("t")
		r.store("/", "v2", minute)
		r.originSaw("If-None-Match:")
	})
}

func TestURLTag(t *testing.T) {
	usual.run(t, func(r *rig) {
		spellings := []string{"http://one.test/caf%C3%A9?q=a%2Fb", "https://two.test/caf%c3%a9?q=a/b"}
		r.answer(200, "v", minute)
		r.get("/caf%C3%A9")
		for _, url := range []string{"/café?q=a/b", "https://any.test/caf%C3%A9?q=a%2fb#part"} {
			for _, target := range spellings {
				r.get(target)
			}
			r.invalidate(r.urlTag(url))
			for _, target := range spellings {
				r.get(target).is("MISS", 200, "v")
			}
		}
		r.get("/caf%C3%A9").is("HIT", 200, "v")

		r.get("/")
		r.invalidate(r.urlTag("https://any.test"))
		r.get("/").is("MISS", 200, "v")

		for _, url := range []string{"", "*", "secret", "ftp://host/secret", "http:///secret", "/%zz?secret"} {
			if _, err := httpcache.URLTag(url); err == nil || strings.Contains(err.Error(), "secret") {
				r.Errorf("URLTag(%q) gives the error %v, want one without the URL", url, err)
			}
		}
	})
}

func TestInvalidationDuringALoad(t *testing.T) {
	for name, mark := range map[string]func(*rig){
		"by tag":        func(r *rig) { r.invalidate("t") },
		"by URL":        func(r *rig) { r.invalidate(r.urlTag("/")) },
		"of everything": func(r *rig) { r.invalidate(larder.Everything) },
		"soft":          func(r *rig) { r.expire("t") },
		"by a PUT": func(r *rig) {
			r.answer(204, "")
			r.do("PUT", "/")
			r.serve(nil)
		},
	} {
		usual.sub(t, name+": the next read loads again", func(r *rig) {
			first := r.get("/")
			mark(r)
			r.turn().answer(200, "v1", minute, tagged)
			first.is("MISS", 200, "v1")
			r.store("/", "v2", minute)
		})
		usual.sub(t, name+": later requests do not share it", func(r *rig) {
			before := r.getMany(2, "/")
			mark(r)
			after := r.getMany(2, "/")
			r.turn().answer(200, "v1", minute, tagged)
			r.turn().answer(200, "v2", minute, tagged)
			for i := range 2 {
				before[i].is("MISS", 200, "v1")
				after[i].is("MISS", 200, "v2")
			}
		})
		usual.sub(t, name+": later requests do not join its stream", func(r *rig) {
			before := r.get("/")
			old := r.turn().stream("v", minute, tagged)
			mark(r)
			after := r.get("/")
			r.turn().answer(200, "v2", minute, tagged)
			after.is("MISS", 200, "v2")
			old.write("1").end()
			before.is("MISS", 200, "v1")
			r.get("/").is("HIT", 200, "v2")
		})
	}
}

func TestUnrelatedInvalidationDoesNotSplitALoad(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.get("/")
		r.invalidate("other")
		waiter := r.get("/")
		r.turn().answer(200, "v1", minute, tagged)
		waiter.is("MISS", 200, "v1")
		r.get("/").is("HIT", 200, "v1")
	})
}

func TestInvalidationDuringARefresh(t *testing.T) {
	for status, body := range map[int]string{200: "v1", 304: ""} {
		usual.sub(t, fmt.Sprint(status), func(r *rig) {
			r.store("/", "v1", revalidating, tagged, `Etag: "1"`)
			advance(time.Minute)
			r.get("/").is("STALE", 200, "v1")
			r.invalidate("t")
			after := r.get("/").waiting()
			r.turn().answer(status, body, revalidating, map[int]string{200: tagged, 304: "X-Untagged: 1"}[status])
			r.originSaw("If-None-Match:")
			r.turn().answer(200, "v2", minute)
			after.is("MISS", 200, "v2")
		})
	}
}

func TestTagThatArrivesAfterAWaiterHasJoinedTheStream(t *testing.T) {
	join := func(r *rig, sent string, header ...string) *client {
		r.get("/")
		old := r.turn().stream(sent, append(header, minute)...)
		r.invalidate("t")
		waiter := r.get("/")
		old.tag("t").end()
		return waiter
	}
	usual.sub(t, "an unchanged body is finished", func(r *rig) {
		waiter := join(r, "same")
		r.turn().answer(200, "same, and new", minute)
		waiter.is("MISS", 200, "same, and new")
	})
	usual.sub(t, "a changed body is broken off", func(r *rig) {
		waiter := join(r, "old")
		r.turn().head(200, minute).write("new").cancelled(true).end()
		waiter.broken()
	})
	usual.sub(t, "a declared length is never completed", func(r *rig) {
		waiter := join(r, "old", length(3)).received("ol")
		r.turn().answer(200, "new", minute, length(3))
		waiter.broken()
	})
	usual.sub(t, "a head that is the whole response is not sent", func(r *rig) {
		waiter := join(r, "", length(0), "X-Version: old").waiting()
		r.turn().answer(200, "", minute, length(0), "X-Version: new")
		waiter.is("MISS", 200, "").has("X-Version: new")
	})
}

func TestInvalidationAndThenAFailingOrigin(t *testing.T) {
	const lenient = "Cache-Control: max-age=60, stale-if-error=600"
	usual.sub(t, "hard gives the error", func(r *rig) {
		r.store("/", "v1", lenient+", stale-while-revalidate=600", tagged)
		r.invalidate("t")
		r.answer(502, "down")
		r.get("/").is("BYPASS", 502, "down")
	})
	usual.sub(t, "hard during the load gives the error", func(r *rig) {
		r.store("/", "v1", lenient, tagged)
		advance(time.Minute)
		first := r.get("/")
		r.invalidate("t")
		waiter := r.get("/")
		r.turn().answer(502, "down")
		first.is("BYPASS", 502, "down")
		waiter.is("MISS", 502, "Bad Gateway\n")
	})
	usual.sub(t, "soft gives stale for a window that starts then", func(r *rig) {
		r.store("/", "v1", lenient, tagged)
		r.expire("t")
		r.answer(500, "oops")
		advance(599 * time.Second)
		r.get("/").is("STALE", 200, "v1").says("fwd-status=500", "detail=origin-error")
		r.expire("t")
		advance(time.Second)
		r.get("/").is("BYPASS", 500, "oops")
	})
}

func TestExpiredResponseIsServedWhileItIsRevalidated(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v1", revalidating, tagged, `Etag: "1"`)
		r.expire("t")
		r.get("/").is("STALE", 200, "v1").says("detail=expired")
		r.turn().answer(304, "")
		r.get("/").is("HIT", 200, "v1")
	})
}

func TestUnsafeMethods(t *testing.T) {
	const own = "http://site.test/dir/a?q=1"
	for _, test := range []struct {
		method, target string
		status         int
		header         []string
		want           string
	}{
		{"POST", own, 200, nil, "MISS"},
		{"PUT", own, 204, nil, "MISS"},
		{"DELETE", own, 303, nil, "MISS"},
		{"M-SEARCH", own, 200, nil, "MISS"},
		{"POST", "https://SITE.test:443/dir/%61?q=1", 200, nil, "MISS"},
		{"POST", own, 400, nil, "HIT"},
		{"POST", own, 500, nil, "HIT"},
		{"POST", "http://site.test/dir/a", 200, nil, "HIT"},
		{"POST", "http://other.test/dir/a?q=1", 200, nil, "HIT"},
		{"POST", "http://site.test/dir/b", 201, lines("Location: a?q=1"), "MISS"},
		{"POST", "http://site.test/b", 303, lines("Location: " + own + "#part"), "MISS"},
		{"POST", "http://site.test/b", 200, lines("Content-Location: /dir/a?q=1"), "MISS"},
		{"POST", "http://site.test/b", 201, lines("Location: http://other.test/dir/a?q=1"), "HIT"},
		{"POST", "http://other.test/b", 201, lines("Location: " + own), "HIT"},
		{"POST", "http://site.test/b", 201, lines("Location: %zz"), "HIT"},
	} {
		usual.sub(t, fmt.Sprint(test), func(r *rig) {
			r.store(own, "v", minute)
			r.answer(test.status, "", append(test.header, minute)...)
			r.do(test.method, test.target).is("BYPASS", test.status, "")
			r.answer(200, "v", minute)
			r.get(own).is(test.want, 200, "v")
		})
	}
}

func TestUnsafeRequestInvalidatesBeforeItsClientHearsAndAfterItsWork(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v1", minute)
		r.do("POST", "/")
		write := r.turn().head(202)
		r.store("/", "v1", minute)
		write.end()
		r.store("/", "v2", minute)
	})
}

func TestUnsafeRequestMakesNoMarkForAURLThatWasNeverCacheable(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, "ok", "Cache-Control: no-store", "Location: /created")
		for i := range 100 {
			r.get(fmt.Sprint("/orders/", i))
			r.do("POST", fmt.Sprint("/orders/", i)).is("BYPASS", 200, "ok")
		}
		if n := r.cache.Stats().Invalidations; n != 0 {
			r.Errorf("%d marks were made", n)
		}
	})
}
