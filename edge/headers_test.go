package edge_test

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/memstore"
)

func expectHeader(t *testing.T, h http.Header, lines ...string) {
	t.Helper()
	for _, line := range lines {
		name, want, _ := strings.Cut(line, ":")
		if got := strings.Join(h.Values(name), " | "); got != strings.TrimSpace(want) {
			t.Errorf("%s is %q, want %q", name, got, strings.TrimSpace(want))
		}
	}
}

func expectWithheld(t *testing.T, h http.Header) {
	t.Helper()
	if !strings.HasPrefix(h.Get("Cache-Control"), "private") {
		t.Errorf("Cache-Control is %q, want private", h.Get("Cache-Control"))
	}
	expectHeader(t, h, "Edge-Cache-Control:", "Cdn-Cache-Control:", "Surrogate-Control:", "Cache-Tag:", "Surrogate-Key:", "Xkey:")
}

func answering(lines ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		addLines(w.Header(), lines...)
		io.WriteString(w, "page")
	}
}

func withRule(change func(*httpcache.Rule)) httpcache.Config {
	rule := edgeRule
	change(&rule)
	return httpcache.Config{Rules: []httpcache.Rule{rule}}
}

func TestEachCDNIsToldInItsOwnHeader(t *testing.T) {
	const windows = "stale-while-revalidate=30, stale-if-error=86400"
	rule := func(browser time.Duration) httpcache.Config {
		return withRule(func(r *httpcache.Rule) {
			r.Policy.StaleWhileRevalidate, r.Policy.StaleIfError, r.EdgeMaxAge, r.BrowserMaxAge = 30*time.Second, 24*time.Hour, time.Minute, browser
		})
	}
	unruled := httpcache.Config{Rules: []httpcache.Rule{}}
	for name, c := range map[string]struct {
		pages          httpcache.Config
		origin         []string
		own, targeted  string // Cache-Control beside a header of the CDN's own, and that header
		inCacheControl string // for a CDN that has none
	}{
		"a rule": {
			rule(0), nil, "public, max-age=0", "max-age=60, " + windows,
			"public, max-age=0, must-revalidate, s-maxage=60, " + windows,
		},
		"a rule for browsers too": {
			rule(5 * time.Second), []string{"Cache-Control: max-age=1, no-transform"}, "public, no-transform, max-age=5", "max-age=60, " + windows,
			"public, no-transform, must-revalidate, max-age=5, s-maxage=60, " + windows,
		},
		"s-maxage": {
			unruled, []string{"Cache-Control: public, s-maxage=60, " + windows}, "public, " + windows + ", max-age=0", "max-age=60, " + windows,
			"public, max-age=0, s-maxage=60, " + windows,
		},
		"a static file": {
			unruled, []string{"Cache-Control: max-age=600, immutable"}, "max-age=600, immutable", "max-age=600, stale-while-revalidate=0, stale-if-error=0",
			"max-age=600, immutable, s-maxage=600, stale-while-revalidate=0, stale-if-error=0",
		},
		"CDN-Cache-Control": {
			unruled, []string{"Cache-Control: max-age=5", "CDN-Cache-Control: max-age=60, " + windows}, "max-age=5", "max-age=60, " + windows,
			"max-age=5, must-revalidate, s-maxage=60, " + windows,
		},
		"Expires": {
			unruled, []string{"Expires: Sat, 01 Jan 2000 00:01:00 GMT"}, "max-age=60", "max-age=60, stale-while-revalidate=0, stale-if-error=0",
			"max-age=60, s-maxage=60, stale-while-revalidate=0, stale-if-error=0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				targeted, plain := newCDN(), newCDN()
				plain.Headers.Control = ""
				s := site{pages: c.pages, handler: answering(c.origin...)}
				first, second := start(t, s, targeted), start(t, s, plain)
				for _, status := range []string{"MISS", "HIT"} {
					expectHeader(t, first.get("/p/1"), "X-Cache: "+status, "Cache-Control: "+c.own, "Edge-Cache-Control: "+c.targeted, "Cdn-Cache-Control:", "Expires:")
					expectHeader(t, second.get("/p/1"), "X-Cache: "+status, "Cache-Control: "+c.inCacheControl, "Cdn-Cache-Control:")
				}
			})
		})
	}
}

func TestTimeInLarderCountsAgainstTheEdgeLifetime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counting, ignoring := newCDN(), newCDN()
		ignoring.Name, ignoring.Headers.Control, ignoring.Headers.IgnoresAge = "other", "Other-Cache-Control", true
		n := start(t, site{pages: withRule(func(r *httpcache.Rule) { r.Policy.MaxAge, r.EdgeMaxAge = 150*time.Second, time.Minute })}, counting, ignoring)
		began := time.Now()
		for _, step := range []struct{ age, left int }{{0, 60}, {20, 40}, {59, 1}, {60, 60}, {100, 20}, {130, 20}, {149, 1}} {
			pass(time.Until(began.Add(time.Duration(step.age) * time.Second)))
			const windows = ", stale-while-revalidate=0, stale-if-error=0"
			expectHeader(t, n.get("/p/1"), "Age: "+strconv.Itoa(step.age),
				"Edge-Cache-Control: max-age="+strconv.Itoa(step.age+step.left)+windows, "Other-Cache-Control: max-age="+strconv.Itoa(step.left)+windows)
		}
	})
}

func TestWhatACDNMustNotKeepIsPrivate(t *testing.T) {
	const shared, tagged = "Cache-Control: public, max-age=60", "Cache-Tag: secret"
	unruled := httpcache.Config{Rules: []httpcache.Rule{}, Proxy: true}
	for name, c := range map[string]struct {
		pages           httpcache.Config
		origin, request []string
	}{
		"no edge lifetime":     {withRule(func(r *httpcache.Rule) { r.EdgeMaxAge = 0 }), nil, nil},
		"only a browser's":     {withRule(func(r *httpcache.Rule) { r.EdgeMaxAge, r.BrowserMaxAge = 0, time.Minute }), []string{shared}, nil},
		"scope auto":           {withRule(func(r *httpcache.Rule) { r.Scope = httpcache.ScopeAuto }), nil, nil},
		"scope user":           {withRule(func(r *httpcache.Rule) { r.Scope, r.EdgeMaxAge = httpcache.ScopeUser, 0 }), []string{shared}, []string{"Authorization: a"}},
		"keyed on a header":    {withRule(func(r *httpcache.Rule) { r.Vary.Headers = []string{"X-Store"} }), nil, nil},
		"a bypass cookie":      {withRule(func(r *httpcache.Rule) { r.BypassCookies = []string{"s"} }), []string{shared}, []string{"Cookie: s=1"}},
		"a page with ESI":      {withRule(func(r *httpcache.Rule) { r.ESI = true }), []string{"Content-Type: text/html"}, nil},
		"Vary":                 {unruled, []string{shared, "Vary: Cookie"}, nil},
		"Set-Cookie":           {unruled, []string{shared, "Set-Cookie: a=b", "Edge-Cache-Control: max-age=60"}, nil},
		"no-store":             {unruled, []string{"Cache-Control: no-store", "Surrogate-Control: max-age=60"}, nil},
		"nothing said":         {unruled, nil, nil},
		"only a validator":     {unruled, []string{"Last-Modified: Sat, 01 Jan 1994 00:00:00 GMT"}, nil},
		"not for this CDN":     {unruled, []string{shared, "Edge-Cache-Control: no-store"}, nil},
		"a request's no-store": {unruled, []string{shared}, []string{"Cache-Control: no-store"}},
		"Larder's own error":   {unruled, nil, []string{"Cache-Control: only-if-cached"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := start(t, site{pages: c.pages, handler: func(w http.ResponseWriter, _ *http.Request) {
					addLines(w.Header(), append(c.origin, tagged, "Surrogate-Key: secret", "xkey: secret")...)
					io.WriteString(w, "<esi:remove>page</esi:remove>")
				}}, newCDN())
				expectWithheld(t, n.get("/p/1", c.request...))
				expectWithheld(t, n.get("/p/1", c.request...))
			})
		})
	}
}

func TestVaryIsGrantedToAnEdgeThatObeysIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCDN()
		pages := httpcache.Config{Rules: []httpcache.Rule{}, EdgeObeysVary: true}
		c.fill(start(t, site{pages: pages, handler: answering("Cache-Control: public, max-age=60", "Vary: Accept-Language")}, c), "/p/1")
	})
}

func TestAPageThatReadsAUsersDataIsPrivate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cart *larder.Query[string, string]
		n := start(t, site{handler: func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusOK)
			if r.URL.Path == "/p/slow" {
				io.WriteString(w, "head")
				time.Sleep(time.Second)
			}
			result, _ := cart.Get(larder.WithUser(r.Context(), "ann"), "")
			io.WriteString(w, result.Value)
		}}, newCDN())
		cart = larder.Define(n.Cache, "cart", larder.Policy{MaxAge: time.Hour, Private: true}, func(context.Context, string) (string, error) { return "ann's", nil })
		expectWithheld(t, n.get("/p/1"))
		expectWithheld(t, n.get("/p/slow"))
	})
}

func TestOuterMiddlewareCanKeepAResponseFromTheCDN(t *testing.T) {
	for _, line := range []string{"Cache-Control: private", "Set-Cookie: session=new"} {
		for _, proxy := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				n := start(t, site{pages: httpcache.Config{Proxy: proxy}}, newCDN())
				n.get("/p/1")
				cached := n.handler
				n.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					addLines(w.Header(), line)
					cached.ServeHTTP(w, r)
				})
				expectWithheld(t, n.get("/p/1"))
			})
		}
	}
}

func TestAnAnswerThatAPurgeMayHaveOvertakenIsPrivate(t *testing.T) {
	for name, streamed := range map[string]bool{"whole": false, "streamed": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCDN()
				n := start(t, site{pages: httpcache.Config{Proxy: true}, handler: func(w http.ResponseWriter, _ *http.Request) {
					time.Sleep(time.Second)
					if io.WriteString(w, "old"); streamed {
						time.Sleep(time.Second)
					}
				}}, c)
				time.AfterFunc(time.Second/2, func() { n.invalidate("p:1") })
				expectWithheld(t, n.get("/p/1"))
				c.fill(n, "/p/1")
			})
		})
	}
}

func TestAStaleAnswerIsPrivate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCDN()
		n := start(t, site{
			cache: larder.Config{Store: memstore.New(100)},
			pages: withRule(func(r *httpcache.Rule) { r.Policy.StaleWhileRevalidate = time.Hour }),
		}, c)
		for cause, makeStale := range map[string]func(){
			"aged":    func() { pass(time.Hour) },
			"expired": func() { must(t, n.Expire(t.Context(), "p:1")) },
		} {
			c.fill(n, "/p/1")
			makeStale()
			h := n.get("/p/1")
			if expectWithheld(t, h); !strings.HasSuffix(h.Get("Cache-Status"), cause) {
				t.Errorf("Cache-Status is %q, want %s", h.Get("Cache-Status"), cause)
			}
			pass(time.Second)
		}
		n.dead.Store(true)
		pass(3 * time.Second)
		h := n.get("/p/1")
		expectWithheld(t, h)
		expectHeader(t, h, "X-Cache: STALE")
	})
}

func TestAnyTagIsValidAndNoneIsShown(t *testing.T) {
	odd := []string{"Product:1", "product:1", "a b,c", "größe\n", strings.Repeat("long", 2000)}
	synctest.Test(t, func(t *testing.T) {
		c := newCDN()
		n := start(t, site{handler: func(w http.ResponseWriter, r *http.Request) {
			i, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/p/"))
			larder.Tag(r.Context(), odd[i])
			w.Header().Set("Cache-Tag", "named")
		}}, c)
		pages := numbered("/p/%d", len(odd))
		c.fill(n, pages...)
		for i, tag := range odd {
			h := n.get(pages[i])
			if expectHeader(t, h, "Cache-Tag:"); !regexp.MustCompile(`^[0-9a-f]{16}(,[0-9a-f]{16})*$`).MatchString(h.Get("Edge-Tags")) {
				t.Errorf("the tags are %q", h.Get("Edge-Tags"))
			}
			n.invalidate(tag)
			must(t, n.edge.Flush(t.Context()))
			c.expect(t, "after one tag", pages[i+1:]...)
		}
	})
}

func TestTooManyTagsArePurgedByAnyOfThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCDN()
		n := start(t, site{handler: func(_ http.ResponseWriter, r *http.Request) {
			count, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/p/"))
			larder.Tag(r.Context(), numbered(r.URL.Path+"/%d", count)...)
		}}, c)
		c.fill(n, "/p/0")
		for count := 40; count < 55; count++ {
			page := "/p/" + strconv.Itoa(count)
			for _, tag := range numbered(page+"/%d", count) {
				if c.fill(n, page); strings.Count(n.get(page).Get("Edge-Tags"), ",") >= c.Headers.MaxTags {
					t.Fatalf("%s has too many tags", page)
				}
				n.invalidate(tag)
				must(t, n.edge.Flush(t.Context()))
				c.expect(t, "after "+tag, "/p/0")
			}
		}
	})
}

func TestAPageHasTheTagsOfWhatItRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCDN()
		c.Headers.MaxTags = 500
		var prices *larder.Query[int, int]
		n := start(t, site{handler: func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/p/list" {
				_, _ = prices.GetMany(r.Context(), []int{1, 2})
			}
		}}, c)
		prices = larder.Define(n.Cache, "price", larder.Long, nil, larder.Options[int, int]{
			LoadMany: func(ctx context.Context, keys []int, found func(int, int, ...string)) error {
				larder.Tag(ctx, numbered("batch:%d", 100)...) // enough to be kept once for the batch
				for _, key := range keys {
					found(key, key)
				}
				return nil
			},
		})
		for name, change := range map[string]func() error{
			"Set":           func() error { return prices.Set(t.Context(), 1, 5) },
			"Delete":        func() error { return prices.Delete(t.Context(), 2) },
			"Clear":         func() error { return prices.Clear(t.Context()) },
			"a batch's tag": func() error { return n.Invalidate(t.Context(), "batch:99") },
			"a POST":        func() error { return n.do(http.MethodPost, "/p/list").Body.Close() },
		} {
			must(t, prices.Clear(t.Context()))
			must(t, n.edge.Flush(t.Context()))
			c.fill(n, "/p/list", "/p/other")
			must(t, change())
			must(t, n.edge.Flush(t.Context()))
			c.expect(t, "after "+name, "/p/other")
		}
	})
}

func TestADownloadThatLarderDoesNotKeepIsGranted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCDN()
		n := start(t, site{pages: httpcache.Config{MaxObjectSize: 100}, handler: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Tag", "film")
			http.ServeContent(w, r, "film.mp4", time.Time{}, strings.NewReader(strings.Repeat("x", 1000)))
		}}, c)
		for _, header := range [][]string{nil, nil, {"Range: bytes=0-9"}} {
			h := n.get("/p/film", header...)
			expectHeader(t, h, "X-Cache: BYPASS", "Cache-Tag:", "Edge-Cache-Control: max-age=3600, stale-while-revalidate=0, stale-if-error=0")
			c.keep("/p/film", h)
			c.expect(t, "before", "/p/film")
			n.invalidate("film")
			must(t, n.edge.Flush(t.Context()))
			c.expect(t, "after its tag")
		}
		c.fill(n, "/p/film")
		n.do(http.MethodPut, "/p/film")
		must(t, n.edge.Flush(t.Context()))
		c.expect(t, "after a write to its URL")
	})
}

func TestAnotherNodeAndA304GiveTheSameGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, s := newCDN(), site{cache: larder.Config{Store: memstore.New(100)}, handler: answering("Cache-Tag: a, b")}
		first, second := start(t, s, c), start(t, s, c)
		miss := first.get("/p/1")
		synctest.Wait()
		notModified := second.do(http.MethodGet, "/p/1", "If-None-Match: "+miss.Get("Etag"))
		if notModified.StatusCode != http.StatusNotModified || miss.Get("Edge-Tags") == "" {
			t.Fatalf("got %d after %v", notModified.StatusCode, miss)
		}
		expectHeader(t, notModified.Header, "X-Cache: HIT", "Edge-Tags: "+miss.Get("Edge-Tags"), "Edge-Cache-Control: "+miss.Get("Edge-Cache-Control"))
	})
}

func TestCachesThatShareACDNDoNotPurgeEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCDN()
		shop, blog := start(t, site{cache: larder.Config{Name: "shop"}}, c), start(t, site{cache: larder.Config{Name: "blog"}}, c)
		c.fill(shop, "/p/shop")
		c.fill(blog, "/p/blog")
		shop.invalidate(larder.Everything)
		must(t, shop.edge.Flush(t.Context()))
		c.expect(t, "after everything of one cache's", "/p/blog")
	})
}

func TestWrongSettingsAreRefused(t *testing.T) {
	cache, err := larder.New(larder.Config{})
	must(t, err)
	defer cache.Close()
	byPath := func(tag string, paths ...string) func(*edge.CDN) {
		return func(c *edge.CDN) { c.Headers.Tags, c.Paths = "", map[string][]string{tag: paths} }
	}
	for want, change := range map[string]func(*edge.CDN){
		"needs a name":             func(c *edge.CDN) { c.Name = "" },
		"given twice":              func(c *edge.CDN) { c.Name = "model" },
		"no Purge":                 func(c *edge.CDN) { c.Purge = nil },
		"at least one item":        func(c *edge.CDN) { c.Limits.Batch = 0 },
		"a rate needs":             func(c *edge.CDN) { c.Limits.Calls = []edge.Rate{{N: 1}} },
		"must not be negative":     func(c *edge.CDN) { c.Limits.Echo = -1 },
		"Surrogate-Control":        func(c *edge.CDN) { c.Headers.Control = "X-Ttl" },
		"a tag header or paths":    func(c *edge.CDN) { c.Headers.Tags = "" },
		"not a header's name":      func(c *edge.CDN) { c.Headers.Tags = "a\r\nb" },
		"not a comma or a space":   func(c *edge.CDN) { c.Headers.Separator = "\n" },
		"another separator":        func(c *edge.CDN) { c.Headers.Separator = " " },
		"room for 3":               func(c *edge.CDN) { c.Headers.MaxTags = 2 },
		"with at least one path":   byPath("p:{id}"),
		`"/p/{name}" must start`:   byPath("p:{id}", "/p/{name}"),
		`"/*/a" must start`:        byPath("p", "/*/a"),
		`"p:{id" must be a tag su`: byPath("p:{id", "/"),
	} {
		second := newCDN().CDN
		second.Name = "second"
		change(&second)
		if _, err := edge.New(cache, newCDN().CDN, second); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	other, err := larder.New(larder.Config{})
	must(t, err)
	foreign, err := edge.New(other, newCDN().CDN)
	must(t, err)
	if _, err := httpcache.New(cache, httpcache.Config{Edge: foreign}); err == nil {
		t.Error("another cache's Edge was taken")
	}
	must(t, other.Close())
	if _, err := edge.New(other, newCDN().CDN); err == nil {
		t.Error("a closed cache was taken")
	}
}

func TestAVisitorsForwardingHeaderDoesNotReachTheCDN(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := start(t, site{pages: httpcache.Config{EdgeSets: []string{"x-forwarded-prefix"}}, handler: func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/p/moved" {
				http.Redirect(w, r, "https://example.com/p/moved", http.StatusMovedPermanently)
			}
		}}, newCDN())
		for line, granted := range map[string]bool{
			"X-Forwarded-Host: evil.example": false, "X-Original-Url: /admin": false, "X-Forwarded-Port: 1337": false,
			"Forwarded: for=192.0.2.1;host=evil.example": false, "X-Forwarded-Proto: evil": false,
			"X-Forwarded-Host: example.com": true, "X-Forwarded-Proto: https": true, "X-Forwarded-Proto: http": true,
			"Forwarded: for=192.0.2.1;proto=https": true, "X-Forwarded-Prefix: /shop": true,
		} {
			for range 2 {
				if h := n.get("/p/1", line); (h.Get("Edge-Tags") != "") != granted || strings.HasPrefix(h.Get("Cache-Control"), "private") == granted {
					t.Errorf("with %s: %v", line, h)
				}
			}
		}
		expectWithheld(t, n.get("/p/moved", "X-Forwarded-Proto: http"))
	})
}

func TestA304ThatIsNotGrantedEndsTheCDNsLifetime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := start(t, site{
			pages:   withRule(func(r *httpcache.Rule) { r.Policy.StaleWhileRevalidate = time.Hour }),
			handler: answering(`Etag: "1"`, "Edge-Tags: own"),
		}, newCDN())
		if h := n.get("/p/1"); len(h.Values("Edge-Tags")) != 1 || h.Get("Edge-Tags") == "own" {
			t.Errorf("the tags are %q", h.Values("Edge-Tags"))
		}
		expectWithheld(t, n.get("/p/1", "Range: bytes=99-"))
		pass(time.Hour)
		expectHeader(t, n.get("/p/1", `If-None-Match: "1"`), "X-Cache: STALE", "Edge-Cache-Control: no-store, max-age=0", "Edge-Tags:")

		n = start(t, site{handler: answering(`Etag: "1"`, "Cache-Control: private")}, newCDN())
		expectHeader(t, n.get("/p/1", `If-None-Match: "1"`), "X-Cache: BYPASS", "Edge-Cache-Control: no-store, max-age=0")
	})
}
