package httpcache_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/hit"
)

var shop = func() setup {
	s := ruled(
		rule{Host: "reviews.test", Policy: anHour},
		rule{Path: "/second/", Origin: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "second") }), OriginURL: "http://second.test"},
		rule{Path: "/cart", Scope: httpcache.ScopeUser, Policy: anHour},
		rule{Path: "/plain/", Scope: httpcache.ScopePublic, Policy: larder.Policy{MaxAge: time.Minute, StaleIfError: time.Hour}, Tags: []string{"plain"}},
		rule{Path: "/", Scope: httpcache.ScopePublic, Policy: anHour, ESI: true, BypassCookies: []string{"preview"}},
	)
	s.OriginURL, s.MaxObjectSize = "http://origin.test:3000/v1", 1<<20
	return s
}()

func include(src string, attributes ...string) string {
	return fmt.Sprintf(`<esi:include src="%s" %s/>`, src, strings.Join(attributes, " "))
}

// site makes the origin serve pages by host and URL or by URL, with its request's cookies for "$".
func (r *rig) site(pages map[string]string) {
	r.serve(func(w http.ResponseWriter, q *http.Request) {
		body, ok := pages[q.Host+q.URL.RequestURI()]
		if !ok {
			body, ok = pages[q.URL.RequestURI()]
		}
		switch {
		case body == "panic":
			panic("broken")
		case !ok:
			respond(w, 404, "not found")
		default:
			respond(w, 200, strings.ReplaceAll(body, "$", q.Header.Get("Cookie")), "Content-Type: text/html", "Last-Modified: "+date(0))
		}
	})
}

func TestAssembly(t *testing.T) {
	pages := map[string]string{
		"/p/1": "<h1>" + include("/plain/a") + "<esi:remove>none</esi:remove><!--esi " + include("nested?b&amp;a") + "-->" + include("/cart"),
		"/p/2": include("/plain/a"), "/p/nested?a&b": "(" + include("/plain/b") + ")",
		"/plain/a": "a", "/plain/b": include("/cart"), "/cart": "cart $",
	}
	want := "<h1>a (" + include("/cart") + ")cart "
	for name, s := range map[string]setup{"proxy": shop, "application": shop.inApplication()} {
		s.sub(t, name+": each part has its own policy", func(r *rig) {
			r.site(pages)
			r.get("/p/1", "Cookie: s=ann").is("MISS", 200, want+"s=ann").has("Cache-Control: private, no-cache", "Last-Modified:")
			r.get("/p/1", "Cookie: s=bob").is("HIT", 200, want+"s=bob")
			r.get("/p/1", "Cookie: s=ann").is("HIT", 200, want+"s=ann")
			r.asked(6)
			r.get("/p/1").is("HIT", 200, want).has("Cache-Control: private, no-cache")
			r.get("/p/2", "Cookie: s=ann").is("MISS", 200, "a").has("Cache-Control: private, no-cache")
			r.originSaw(`Surrogate-Capability: larder="ESI/1.0"`, "Cookie:")
			r.get("/p/2", "Cookie: preview=1").is("BYPASS", 200, "a")
			r.do("POST", "/p/2").is("BYPASS", 200, "a")
		})
	}
	ruled(rule{Path: "/", Scope: httpcache.ScopePublic, Policy: anHour, ESI: true}).sub(t, "its ETag follows its parts", func(r *rig) {
		pages := map[string]string{"/": include("/a"), "/a": "1"}
		r.site(pages)
		etag := r.get("/").has("Cache-Control: public, max-age=0, must-revalidate").header.Get("Etag")
		r.get("/", "If-None-Match: "+etag).is("HIT", 304, "")
		r.get("/", "If-Modified-Since: "+date(0), "Range: bytes=5-").is("HIT", 200, "1")
		r.do("HEAD", "/").is("HIT", 200, "").has(length(1))
		pages["/a"] = "2"
		r.invalidate(r.urlTag("/a"))
		r.get("/", "If-None-Match: "+etag).is("HIT", 200, "2")
	})
	shop.sub(t, "fragments are fetched at the same time", func(r *rig) {
		c := r.get("/")
		r.turn().answer(200, include("/plain/a")+include("/plain/b"))
		first, second := r.turn(), r.turn()
		second.answer(200, second.URL.Path)
		first.stream(first.URL.Path).end()
		c.is("MISS", 200, "/plain/a/plain/b")
	})
	shop.sub(t, "a page says that a fragment has failed, whatever else it says", func(r *rig) {
		r.site(map[string]string{"/alt": include("/absent", `alt="/plain/a"`), "/skip": include("/absent", `onerror="continue"`), "/plain/a": "a"})
		r.get("/alt").is("MISS", 200, "a").says("degraded")
		r.get("/skip", "Cookie: preview=1").is("BYPASS", 200, "").says("degraded", "detail=cookie")
	})
	shop.sub(t, "a stale fragment makes a stale page", func(r *rig) {
		r.site(pages)
		r.get("/p/2")
		advance(2 * time.Minute)
		r.answer(503, "")
		r.get("/p/2").is("STALE", 200, "a").says("detail=origin-error").has("Age: 120")
	})
	shop.sub(t, "a response without ESI is served as under any rule", func(r *rig) {
		r.answer(200, include("/a"), "Content-Type: image/png")
		r.get("/image").is("MISS", 200, include("/a"))
		r.get("/image", "Range: bytes=0-3").is("HIT", 206, "<esi")
		r.serve(nil)
		c := r.get("/events")
		turn := r.turn().head(200, "Content-Type: text/event-stream").write("data: 1").flush()
		c.received("data: 1")
		turn.end()
	})
}

func TestWhatIsNotATemplate(t *testing.T) {
	serveContent := func(contentType, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, q *http.Request) {
			addLines(w.Header(), []string{"Content-Type: " + contentType, "Cache-Control: no-store", `Etag: "1"`})
			http.ServeContent(w, q, "", bubbleStart, strings.NewReader(map[bool]string{true: "a", false: body}[q.URL.Path == "/plain/a"]))
		}
	}
	shop.sub(t, "a write keeps its conditions", func(r *rig) {
		r.serve(serveContent("text/html", "page"))
		r.do("PUT", "/", "If-None-Match: *").is("BYPASS", 412, "")
	})
	shop.sub(t, "a download keeps its range and conditions", func(r *rig) {
		r.serve(serveContent("text/javascript", include("/plain/a")))
		r.get("/", "Range: bytes=0-3").is("BYPASS", 206, "<esi")
		r.get("/", `If-None-Match: "1"`).is("BYPASS", 304, "")
		r.do("HEAD", "/").is("BYPASS", 200, "")
		r.asked(3)
	})
	shop.sub(t, "a template that is not stored does not", func(r *rig) {
		r.serve(serveContent("text/html", include("/plain/a")))
		r.get("/", "Range: bytes=0-3").is("BYPASS", 200, "a")
		r.get("/", "Range: bytes=0-0,1-").is("BYPASS", 200, "a")
		r.get("/", "If-Modified-Since: "+date(0)).is("BYPASS", 200, "a")
		r.do("HEAD", "/").is("BYPASS", 200, "").has(length(1))
	})
	shop.sub(t, "a text that is too large passes, unless it has ESI", func(r *rig) {
		long := text("a line", 2<<20)
		r.serve(serveContent("text/plain", long))
		r.get("/").is("BYPASS", 200, long)
		for _, split := range []int{0, 3} { // the handler writes 32 KiB at a time
			r.serve(serveContent("text/plain", long[split:]+"<esi:remove>secret</esi:remove>"))
			if c := r.get("/").broken(); strings.Contains(string(c.body), "secret") {
				r.Error("what was to be removed has been sent")
			}
		}
	})
}

func TestAssembledBytes(t *testing.T) {
	for _, size := range []int{0, 1000, 200 << 10} {
		shop.sub(t, fmt.Sprint(size), func(r *rig) {
			layout := text("layout", size)
			r.site(map[string]string{"/": layout + include("/cart") + include("/plain/empty") + layout, "/cart": "cart $", "/plain/empty": ""})
			for _, user := range []string{"s=ann", "s=bob", "s=ann"} {
				header := []string{"Cookie: " + user, "Accept-Encoding: br, gzip"}
				c := r.get("/", header...).complete().has("Content-Encoding: gzip")
				unzipped, err := gzip.NewReader(bytes.NewReader(c.has(length(len(c.body))).body))
				if err != nil {
					r.Fatal(err)
				}
				if plain, err := io.ReadAll(unzipped); err != nil || string(plain) != layout+"cart "+user+layout {
					r.Errorf("the page is %s (%v)", brief(plain), err)
				}
				raw, ok := hit.Of(r.middleware)(rawRequest("GET", "/", header...), nil)
				if !ok || !bytes.Equal(raw.Body, c.body) || !strings.Contains(string(raw.Head), c.header.Get("Etag")) {
					r.Fatalf("the raw hit is %v: %s", ok, raw.Head)
				}
				raw.Done()
			}
			r.invalidate("plain")
			if _, ok := hit.Of(r.middleware)(rawRequest("GET", "/", "Cookie: s=ann"), nil); ok {
				r.Error("it is a raw hit without one of its fragments")
			}
		})
	}
}

func TestIncludesThatFail(t *testing.T) {
	const skip = `onerror="continue"`
	for page, want := range map[string]string{
		include("/absent", `alt="/plain/a"`):             "a",
		include("/panic", `alt="/absent"`, skip) + ".":   ".",
		include("http://example.com/plain/a"):            "a",
		include("http://origin.test:3000/v1/plain/a"):    "a",
		include("//reviews.test/r"):                      "reviews for ",
		include("http://other.test/plain/a", skip) + ".": ".",
		include("/absent"):                               "the fragment /absent: its status is 404",
		include("/panic"):                                "broke off",
		include("http://other.test/a?key=secret"):        "the fragment /a: its host is not",
		include("http://origin.test:3000/plain/a"):       "its host is not",
		include("http://second.test/second/a"):           "second",
		include("http://second.test/plain/a"):            "its host is not",
		include("file:///etc/passwd"):                    "not valid",
		include("/", skip):                               "include each other",
		strings.Repeat(include("/wide", skip), 20):       "more than 256 includes",
		strings.Repeat(include("/plain/large", skip), 3): "larger than",
		strings.Repeat(include("/cart?large", skip), 3):  "larger than",
		"\n<esi:choose>secret</esi:choose>":              "line 2: <esi:choose> is not supported",
		"<esi:remove>secret" + include("/plain/a", skip): "has no end tag",
	} {
		shop.sub(t, brief(page), func(r *rig) {
			r.site(map[string]string{
				"/": page, "/plain/a": "a", "/panic": "panic", "reviews.test/r": "reviews for $",
				"/wide": strings.Repeat(include("/plain/a"), 20), "/plain/large": text("large", 400<<10), "/cart?large": text("large", 400<<10),
			})
			header := []string{"Cookie: s=ann"}
			if strings.Contains(page, "/cart") {
				header = nil // so that it is not stored
			}
			for range 2 {
				c := r.get("/", header...).complete()
				if c.status == 200 && string(c.body) == want {
					continue
				}
				if c.is("MISS", 502, "Bad Gateway\n").says("detail=fragment-failed"); !strings.Contains(r.logged(), want) || strings.Contains(r.logged(), "secret") {
					r.Errorf("the log is %q, want it to say %q", r.logged(), want)
				}
			}
		})
	}
}

func TestFragmentsPassAnApplicationsOuterMiddleware(t *testing.T) {
	shop.inApplication().run(t, func(r *rig) {
		r.site(map[string]string{
			"/page": include("/plain/admin", `onerror="continue"`) + include("/nested"), "/nested": "(" + include("/cart") + ")",
			"/plain/admin": "secret", "/cart": "cart $", "/loop": include("/loop"),
		})
		mux := http.NewServeMux()
		mux.Handle("/", r.handler)
		mux.Handle("/plain/admin", http.NotFoundHandler())
		r.handler = http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
			mux.ServeHTTP(w, q.WithContext(context.WithValue(q.Context(), http.ServerContextKey, &http.Server{Handler: mux})))
		})
		r.get("/page", "Cookie: s=ann").is("MISS", 200, "(cart s=ann)").says("degraded")
		r.get("/page", "Cookie: s=bob").is("HIT", 200, "(cart s=bob)").has("Cache-Control: private, no-cache")
		r.get("/loop").is("MISS", 502, "Bad Gateway\n")
	})
}
