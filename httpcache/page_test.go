package httpcache_test

import (
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/memstore"
)

var application = usual.inApplication()

func (r *rig) render(policy larder.Policy, body func(*http.Request) string) {
	r.serve(func(w http.ResponseWriter, q *http.Request) {
		larder.SetPolicy(q.Context(), policy)
		io.WriteString(w, body(q))
	})
}

func always(body string) func(*http.Request) string {
	return func(*http.Request) string { return body }
}

// cartOf defines a per-user query, and returns a reader of it for the user in a request's cookie.
func (r *rig) cartOf() func(*http.Request) string {
	cart := larder.Define(r.cache, "cart", larder.Policy{Private: true, MaxAge: time.Hour}, func(_ context.Context, user string) (string, error) {
		return "cart of " + user, nil
	})
	return func(q *http.Request) string {
		res, _ := cart.Get(larder.WithUser(q.Context(), q.Header.Get("Cookie")), q.Header.Get("Cookie"))
		return res.Value
	}
}

func TestPagePolicy(t *testing.T) {
	application.sub(t, "a page has its policy and the tags of what it read", func(r *rig) {
		price := "1"
		product := larder.Define(r.cache, "product", larder.Long, func(ctx context.Context, id string) (string, error) {
			larder.Tag(ctx, "product:"+id)
			return price, nil
		})
		r.render(larder.Long, func(q *http.Request) string {
			res, _ := product.Get(q.Context(), "42")
			return res.Value
		})
		r.get("/a", "Cookie: s=ann").is("MISS", 200, "1").has("Cache-Control: public, max-age=0, must-revalidate")
		r.get("/b").is("MISS", 200, "1")
		advance(59 * time.Minute)
		price = "2"
		r.get("/a", "Cookie: s=bob").is("HIT", 200, "1")
		r.invalidate("product:42")
		r.get("/a").is("MISS", 200, "2")
		r.get("/b").is("MISS", 200, "2")
		advance(2 * time.Hour)
		r.get("/a").is("STALE", 200, "2")
	})
	application.sub(t, "NoStore", func(r *rig) {
		r.render(larder.NoStore, always("v1"))
		r.get("/")
		r.get("/").is("BYPASS", 200, "v1").says("detail=no-store").has("Cache-Control: private, no-store")
	})
	application.sub(t, "one that contradicts itself is reported", func(r *rig) {
		r.render(larder.Policy{MaxAge: -1}, always("v1"))
		if r.get("/").is("BYPASS", 200, "v1"); !strings.Contains(r.logged(), "MaxAge is negative") {
			r.Errorf("the log is %q", r.logged())
		}
	})
	ruled(rule{Path: "/", Policy: larder.Long}).inApplication().sub(t, "it beats a rule's", func(r *rig) {
		r.render(larder.Policy{MaxAge: time.Minute}, always("v1"))
		r.get("/").says("ttl=60")
	})
}

func TestPrivatePage(t *testing.T) {
	private := larder.Policy{Private: true, MaxAge: time.Minute}
	application.sub(t, "it is kept for each user", func(r *rig) {
		r.render(private, r.cartOf())
		for _, label := range []string{"MISS", "HIT"} {
			for _, user := range []string{"s=ann", "s=bob"} {
				r.get("/", "Cookie: "+user).is(label, 200, "cart of "+user).has("Cache-Control: private, no-cache", "Vary: Authorization, Cookie")
			}
			r.get("/").is("BYPASS", 200, "").has("Cache-Control: private, no-cache")
		}
		r.invalidate(larder.UserTag("s=ann"))
		r.get("/", "Cookie: s=ann").is("MISS", 200, "cart of s=ann")
		if r.get("/", "Cookie: s=bob").is("HIT", 200, "cart of s=bob"); strings.Contains(r.logged(), "WARN") {
			r.Errorf("the log is %q", r.logged())
		}
	})
	application.sub(t, "users who miss together each get their own, once", func(r *rig) {
		clients := []*client{r.get("/", "Cookie: s=ann"), r.get("/", "Cookie: s=bob"), r.get("/", "Cookie: s=bob"), r.get("/", "Cookie: s=ann")}
		for range 2 {
			turn := r.turn()
			turn.do(func() { larder.SetPolicy(turn.Context(), private) }).answer(200, turn.Header.Get("Cookie"))
		}
		for _, c := range clients {
			if want := c.request.Header.Get("Cookie"); string(c.complete().body) != want {
				r.Errorf("%s got %s", want, c.body)
			}
		}
		r.asked(2)
	})
	application.sub(t, "a 304 does not make it everyone's", func(r *rig) {
		policy := private
		r.serve(func(w http.ResponseWriter, q *http.Request) {
			if larder.SetPolicy(q.Context(), policy); !httpcache.NotModified(w, q, "1") {
				io.WriteString(w, map[bool]string{true: q.Header.Get("Cookie"), false: "shared"}[policy.Private])
			}
		})
		r.get("/", "Cookie: s=ann").is("MISS", 200, "s=ann")
		advance(time.Minute)
		policy = larder.Long
		r.get("/", "Cookie: s=ann").is("MISS", 200, "shared")
		r.get("/", "Cookie: s=bob").is("HIT", 200, "shared")
	})
}

func TestWhoIsNotAnonymous(t *testing.T) {
	application.sub(t, "one user's Private page does not let another's unmarked one be shared", func(r *rig) {
		r.render(larder.Policy{Private: true}, always("ann's"))
		r.get("/", "Cookie: s=ann")
		r.answer(200, "bob's", minute)
		r.get("/", "Cookie: s=bob").is("BYPASS", 200, "bob's").says("detail=credentials")
	})
	application.sub(t, "a user in the context is a credential", func(r *rig) {
		r.answer(200, "ann's", minute)
		r.getAs("ann", "/").is("BYPASS", 200, "ann's").has("Cache-Control: private, max-age=60")
		r.answer(200, "nobody's", minute)
		r.get("/").is("MISS", 200, "nobody's")
		r.getAs("ann", "/").is("BYPASS", 200, "nobody's")
	})
	ruled(rule{Path: "/", Scope: httpcache.ScopeUser, Policy: anHour, OriginHeaders: map[string]string{"Authorization": "fixed"}}).sub(t,
		"a credential that the rule replaces still tells users apart", func(r *rig) {
			r.echo("Authorization")
			r.get("/", "Authorization: ann").is("MISS", 200, "/|fixed")
			r.get("/", "Authorization: bob").is("MISS", 200, "/|fixed")
		})
	for name, c := range map[string]struct {
		setup
		origin func(*rig)
		cookie []string
	}{
		"Short":   {application, func(r *rig) { r.answer(200, "v1") }, nil},
		"max-age": {application, func(r *rig) { r.answer(200, "v1", minute) }, nil},
		"Private": {application, func(r *rig) { r.render(larder.Policy{Private: true}, always("v1")) }, lines("Cookie: consent=yes")},
		"auto":    {ruled(rule{Path: "/", Policy: anHour}).inApplication(), func(r *rig) { r.answer(200, "v1") }, lines("Cookie: consent=yes")},
		"user":    {ruled(rule{Path: "/", Policy: anHour, Scope: "user"}).inApplication(), func(r *rig) { r.answer(200, "v1") }, lines("Cookie: consent=yes")},
	} {
		c.sub(t, name+": outer middleware starts a session", func(r *rig) {
			setting := func(cookie string) *client {
				visitor := r.client("GET", "/", c.cookie...)
				visitor.live.Set("Set-Cookie", cookie+"; Path=/")
				return r.send(visitor)
			}
			c.origin(r)
			setting("s=1").is("BYPASS", 200, "v1")
			r.get("/", c.cookie...).is("MISS", 200, "v1")
			if setting("s=2").is("BYPASS", 200, "v1"); c.cookie != nil {
				setting("consent=yes").is("HIT", 200, "v1")
			}
		})
	}
	for name, s := range map[string]setup{"no rule": application, "public": ruled(rule{Path: "/", Scope: "public"}).inApplication()} {
		s.sub(t, name+": a template that lacked a user", func(r *rig) {
			name := larder.Define(r.cache, "name", larder.Policy{Private: true}, func(context.Context, int) (string, error) { return "ann", nil })
			r.serve(func(w http.ResponseWriter, q *http.Request) {
				larder.SetPolicy(q.Context(), larder.Long)
				io.WriteString(w, "hello ")
				res, _ := name.Get(q.Context(), 0)
				io.WriteString(w, res.Value)
			})
			r.get("/").is("MISS", 200, "hello ")
			r.getAs("ann", "/").is("BYPASS", 200, "hello ann")
			r.get("/").is("HIT", 200, "hello ")
		})
	}
	ruled(rule{Path: "/", Scope: "public", Policy: anHour}).inApplication().sub(t, "under a public scope the context has only what is carried", func(r *rig) {
		type key string
		cache, _ := larder.New(larder.Config{Memory: 1 << 20, Carry: func(caller, clean context.Context) context.Context {
			return context.WithValue(clean, key("trace"), caller.Value(key("trace")))
		}})
		defer cache.Close()
		middleware, _ := httpcache.New(cache, httpcache.Config{Rules: []rule{{Path: "/", Scope: "public", Policy: anHour}}})
		r.handler = middleware.Handler(http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
			fmt.Fprintln(w, q.Context().Value(key("user")), q.Context().Value(key("trace")))
		}))
		c := r.client("GET", "/")
		c.request = c.request.WithContext(context.WithValue(context.WithValue(c.request.Context(), key("user"), "ann"), key("trace"), 7))
		r.send(c).is("MISS", 200, "<nil> 7\n")
	})
	application.sub(t, "a policy does not loosen outer middleware's header", func(r *rig) {
		r.render(larder.Long, always("v1"))
		for line, want := range map[string]string{"Cache-Control: no-store": "no-store", "Set-Cookie: a=1": "private, max-age=0, must-revalidate"} {
			c := r.client("GET", "/")
			addLines(c.live, []string{line})
			r.send(c).complete().has("Cache-Control: " + want)
		}
	})
	application.sub(t, "a shared page that lacked a user is not given to one", func(r *rig) {
		r.render(larder.Long, r.cartOf())
		r.get("/").is("MISS", 200, "")
		r.get("/", "Cookie: s=ann").is("BYPASS", 200, "cart of s=ann")
		r.get("/").is("HIT", 200, "")
	})
	for _, header := range []string{"X-Forwarded-For: 198.51.100.7", "User-Agent: Mozilla/5.0", "Referer: https://a.test/reset?token=secret", "Referer: https://a.test/reset/ANN123?a&b"} {
		application.sub(t, "a page that sets nothing and shows "+header, func(r *rig) {
			first, second := r.get("/", header), r.get("/")
			r.turn().stream("you are ").write(html.EscapeString(header)).end()
			r.turn().answer(200, "nobody")
			first.complete()
			second.is("MISS", 200, "nobody")
		})
	}
}

func TestDeadlinesWithoutAClient(t *testing.T) {
	application.run(t, func(r *rig) {
		r.store("/", "v1")
		advance(2 * time.Second)
		r.serve(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, http.NewResponseController(w).SetWriteDeadline(time.Now()))
		})
		r.get("/").is("STALE", 200, "v1")
		r.get("/").is("HIT", 200, "<nil>")
	})
}

func TestHijackAfterTheHeader(t *testing.T) {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	middleware, _ := httpcache.New(cache, httpcache.Config{})
	server := httptest.NewServer(middleware.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "3")
		w.WriteHeader(200)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			io.WriteString(conn, "raw")
			conn.Close()
		}
	})))
	defer server.Close()
	response, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); string(body) != "raw" {
		t.Errorf("the body is %q", body)
	}
}

func TestPageThatSetsNothing(t *testing.T) {
	application.sub(t, "it gets Short if it is anonymous", func(r *rig) {
		r.echo("Accept-Language")
		r.get("/", browser...).is("MISS", 200, "/|").has("Cache-Control: no-cache")
		r.get("/", append(browser, "Cookie: _ga=1")...).is("HIT", 200, "/|")
		r.get("/", append(browser, "Accept-Language: de")...).is("MISS", 200, "/|de")
		advance(9 * time.Second)
		r.get("/", browser...).is("STALE", 200, "/|")
		advance(10 * time.Second)
		r.get("/", browser...).is("MISS", 200, "/|")
	})
	for _, header := range []string{"Cookie", "Authorization", "X-User-Id"} {
		application.sub(t, "a request with "+header+" neither uses nor fills it", func(r *rig) {
			r.echo(header)
			r.get("/", header+": a=1").is("BYPASS", 200, "/|a=1")
			r.get("/").is("MISS", 200, "/|")
			r.get("/", header+": a=1").is("BYPASS", 200, "/|a=1")
			r.getAs("ann", "/").is("BYPASS", 200, "/|")
			r.get("/").is("HIT", 200, "/|")
		})
	}
	usual.sub(t, "behind a proxy it is not stored", func(r *rig) {
		r.echo()
		r.get("/").is("BYPASS", 200, "/").has("Cache-Control:")
	})
}

func TestSharedPageThatReadsUserData(t *testing.T) {
	routers := map[string]func(*httpcache.Middleware, http.HandlerFunc) http.Handler{
		"ServeMux": func(m *httpcache.Middleware, page http.HandlerFunc) http.Handler {
			mux := http.NewServeMux()
			mux.Handle("/p/{id}", page)
			return m.Handler(mux)
		},
		"around chi": func(m *httpcache.Middleware, page http.HandlerFunc) http.Handler {
			router := chi.NewRouter()
			router.Get("/p/{id}", page)
			return m.Handler(router)
		},
		"inside chi": func(m *httpcache.Middleware, page http.HandlerFunc) http.Handler {
			router := chi.NewRouter()
			router.Use(m.Handler)
			router.Get("/p/{id}", page)
			return router
		},
	}
	for name, route := range routers {
		application.sub(t, name, func(r *rig) {
			r.handler = route(r.middleware, r.serveOrigin)
			r.render(larder.Long, r.cartOf())
			for i, user := range []string{"s=ann", "s=bob", "s=ann"} {
				r.get(fmt.Sprint("/p/", i/2), "Cookie: "+user).is("BYPASS", 200, "cart of "+user).has("Cache-Control: private, no-cache")
			}
			if log := r.logged(); strings.Count(log, "WARN") != 1 || !strings.Contains(log, "route=/p/{id} query=cart") {
				r.Errorf("the log is %q", log)
			}
		})
	}
	application.sub(t, "a header that leaves before the handler has ended says private", func(r *rig) {
		c := r.get("/")
		turn := r.turn().stream("begun", shared, "CDN-Cache-Control: max-age=60")
		c.received("begun").has("Cache-Control: private, max-age=60", "CDN-Cache-Control:")
		turn.end()
		r.get("/").is("HIT", 200, "begun").has(shared)
	})
	application.sub(t, "so does that of a request that skips the cache", func(r *rig) {
		cart := r.cartOf()
		r.serve(func(w http.ResponseWriter, q *http.Request) { respond(w, 200, cart(q), shared, length(13)) })
		r.get("/", "Cookie: s=ann", "Cache-Control: no-store").is("BYPASS", 200, "cart of s=ann").has("Cache-Control: private, no-cache")
	})
}

func TestInsideChi(t *testing.T) {
	application.run(t, func(r *rig) {
		var pattern string
		release, router, shop := make(chan struct{}), chi.NewRouter(), chi.NewRouter()
		router.Use(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
				next.ServeHTTP(w, q)
				pattern = chi.RouteContext(q.Context()).RoutePattern()
			})
		})
		router.With(r.middleware.Handler).Mount("/shop", shop)
		shop.Get("/{id}", func(w http.ResponseWriter, q *http.Request) {
			if q.Header.Get("Referer") != "" {
				<-release
			}
			io.WriteString(w, chi.URLParam(q, "id"))
		})
		r.handler = router
		if r.get("/shop/1").is("MISS", 200, "1"); pattern != "/shop/{id}" {
			r.Errorf("outer middleware sees the pattern %q", pattern)
		}
		advance(2 * time.Second)
		// Its refresh outlasts it, and the requests that follow are given its recycled state.
		r.get("/shop/1", "Referer: slow").is("STALE", 200, "1")
		for i := 2; i < 20; i++ {
			r.get(fmt.Sprint("/shop/", i)).is("MISS", 200, fmt.Sprint(i))
		}
		close(release)
		synctest.Wait()
		r.get("/shop/1").is("HIT", 200, "1")
		r.do("HEAD", "/shop/cold").is("MISS", 200, "")
		r.get("/shop/cold").is("HIT", 200, "cold")
	})
}

func TestNotModified(t *testing.T) {
	application.run(t, func(r *rig) {
		version, renders := "1", 0
		r.serve(func(w http.ResponseWriter, q *http.Request) {
			if httpcache.NotModified(w, q, version) {
				return
			}
			renders++
			larder.SetPolicy(q.Context(), anHour)
			io.WriteString(w, "page "+version)
		})
		etag := r.get("/").is("MISS", 200, "page 1").header.Get("Etag")
		advance(time.Hour)
		r.get("/").is("MISS", 200, "page 1").says("fwd-status=304", "ttl=3600")
		r.get("/", "If-None-Match: "+etag).is("HIT", 304, "")
		version = "2\n\"x"
		advance(time.Hour)
		if r.get("/").is("MISS", 200, "page "+version); renders != 2 {
			r.Errorf("it was rendered %d times, want 2", renders)
		}

		version, r.handler = "1", http.HandlerFunc(r.serveOrigin)
		r.get("/", `If-None-Match: "0", `+etag).is("", 304, "")
		r.do("POST", "/", "If-None-Match: "+etag).is("", 200, "page 1")
	})
}

func TestSetCacheControl(t *testing.T) {
	for policy, want := range map[larder.Policy][]string{
		{}: {"Cache-Control: public, max-age=1, stale-while-revalidate=9", "Vary: Origin"},
		{MaxAge: time.Minute, StaleIfError: time.Hour}: {"Cache-Control: public, max-age=60, stale-if-error=3600"},
		{MaxAge: time.Minute, Private: true}:           {"Cache-Control: private, max-age=60", "Vary: Origin, Authorization, Cookie"},
		{NoStore: true}:                                {"Cache-Control: private, no-store"},
		{MaxAge: -1}:                                   {"Cache-Control: private, no-store"},
	} {
		h := httptest.NewRecorder().Header()
		addLines(h, []string{"Vary: Origin", "CDN-Cache-Control: max-age=9"})
		httpcache.SetCacheControl(h, policy)
		checkLines(t, policy.String(), h, append(want, "CDN-Cache-Control:"))
	}
}

func TestDeploy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := memstore.New(1000)
		node := func(deploy string, lifetime time.Duration) *rig {
			s := ruled(rule{Path: "/kept", Policy: anHour, AcrossDeploys: true}, rule{Path: "/ruled", Policy: larder.Policy{MaxAge: lifetime}}).inApplication()
			s.Deploy = deploy
			r := newNode(t, s, shared)
			r.render(anHour, always(deploy))
			return r
		}
		old := node("1", time.Hour)
		for _, path := range []string{"/kept", "/ruled", "/plain"} {
			old.get(path).is("MISS", 200, "1")
			node("1", time.Hour).get(path).is("HIT", 200, "1")
		}
		next := node("2", time.Hour)
		next.get("/kept").is("HIT", 200, "1")
		next.get("/ruled").is("MISS", 200, "2")
		next.get("/plain").is("MISS", 200, "2")
		node("1", time.Minute).get("/ruled").is("MISS", 200, "1") // the rule has changed

		// Without a deploy, an application's pages are its build's: a proxy's name for them is another.
		node("", time.Hour).get("/plain").is("MISS", 200, "")
		node("", time.Hour).get("/plain").is("HIT", 200, "")
		newNode(t, usual, shared).store("/plain", "proxy", minute)
	})
}
