package httpcache_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

var anHour = larder.Policy{MaxAge: time.Hour}

type rule = httpcache.Rule

func ruled(rules ...rule) setup {
	s := usual
	s.Rules = rules
	return s
}

func (s setup) inApplication() setup {
	s.pages = true
	return s
}

// echo makes the origin answer with its URL, then the headers that are named.
func (r *rig) echo(names ...string) {
	r.serve(func(w http.ResponseWriter, q *http.Request) {
		io.WriteString(w, q.RequestURI)
		for _, name := range names {
			io.WriteString(w, "|"+strings.Join(q.Header.Values(name), ","))
		}
	})
}

func TestRuleLifetime(t *testing.T) {
	s := ruled(rule{Path: "/p/{id}", Scope: httpcache.ScopePublic, Policy: larder.Policy{MaxAge: time.Hour, NotFoundMaxAge: time.Minute}})
	for header, stored := range map[string]bool{
		"X-None: 1": true, "Cache-Control: no-cache": true, "Cache-Control: max-age=1": true, "Age: 7200": true, "Vary: Cookie, User-Agent": true,
		"Cache-Control: no-store": false, "Cache-Control: private": false, "Set-Cookie: a=1": false, "Vary: *": false,
	} {
		s.sub(t, header, func(r *rig) {
			r.answer(200, "v1", header)
			r.get("/p/1", "Cookie: a=0")
			advance(59 * time.Minute)
			if got := r.get("/p/1", "User-Agent: other").complete().header.Get("X-Cache"); (got == "HIT") != stored {
				r.Errorf("the second request is a %s", got)
			}
			advance(time.Minute)
			r.get("/p/1")
			r.asked(map[bool]int{true: 2, false: 3}[stored])
		})
	}
	for status, want := range map[int]string{301: "HIT", 404: "HIT", 202: "BYPASS", 302: "BYPASS", 403: "BYPASS", 500: "BYPASS"} {
		s.sub(t, fmt.Sprint(status), func(r *rig) {
			r.answer(status, "text")
			r.get("/p/1")
			r.get("/p/1").is(want, status, "text")
		})
	}
	s.sub(t, "a 304 is judged by the origin's header, not by the one that was sent on", func(r *rig) {
		r.store("/p/1", "v1", `Etag: "1"`, "Vary: Accept-Language")
		advance(time.Hour)
		r.answer(304, "")
		r.get("/p/1").is("MISS", 200, "v1")
		r.get("/p/1").is("HIT", 200, "v1").has("Cache-Control: private, no-cache", "Vary: Accept-Language, Accept, Origin")
	})
	ruled(rule{Path: "/", Policy: larder.NoStore}).sub(t, "no_store", func(r *rig) {
		r.answer(200, "v1", shared, "CDN-Cache-Control: max-age=60")
		r.get("/a?b&a", "Cookie: a=1").is("BYPASS", 200, "v1").says("detail=rule").has("Cache-Control: private, no-store", "CDN-Cache-Control:")
		if q := r.originSaw("Cookie: a=1"); q.RequestURI != "/a?b&a" {
			r.Errorf("the origin was asked for %s", q.RequestURI)
		}
	})
}

func TestRulesMatchInOrder(t *testing.T) {
	origin := func(name string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) { io.WriteString(w, name+q.Header.Get("Authorization")) })
	}
	token := map[string]string{"authorization": " with a token"}
	ruled(
		rule{Host: "api.test", Origin: origin("api")},
		rule{Path: "GET /a/{id}", Origin: origin("read")},
		rule{Path: "/a/", Origin: origin("a"), OriginHeaders: token},
		rule{Path: "/a/b/c", Origin: origin("unreachable")},
	).run(t, func(r *rig) {
		r.answer(200, "wrapped")
		for request, want := range map[string]string{
			"GET http://API.test:81/a/1": "api", "GET /a/1": "read", "POST /a/1": "a with a token", "GET /a/b/c": "a with a token",
			"GET /%61/1": "read", "TRACE /a/1": "amine", "GET /a": "wrapped", "GET /a%2F1": "wrapped", `GET /a%2F1"`: "wrapped",
			"GET /a/../admin": "wrapped", "GET /a/%2e%2e%2fadmin": "wrapped", "GET /a/..;/admin": "wrapped",
		} {
			method, target, _ := strings.Cut(request, " ")
			if got := string(r.do(method, target, "Authorization: mine").complete().body); got != want && got != want+"mine" {
				r.Errorf("%s was answered by %q, want %q", request, got, want)
			}
		}
	})
}

func TestWhatTheLayersAreTold(t *testing.T) {
	public := rule{Path: "/", Scope: httpcache.ScopePublic, Policy: anHour}
	with := func(r rule, change func(*rule)) rule { change(&r); return r }
	edge := with(public, func(r *rule) { r.EdgeMaxAge = time.Minute })
	varied := with(edge, func(r *rule) { r.Vary.Cookies = []string{"currency"} })
	for name, c := range map[string]struct {
		rule         rule
		obeysVary    bool
		origin, want string
	}{
		"no lifetime":         {rule: public, want: "public, max-age=0, must-revalidate"},
		"the origin's own":    {rule: public, origin: minute, want: "max-age=60"},
		"edge":                {rule: edge, origin: "Cache-Control: no-cache, no-transform", want: "public, max-age=0, no-transform, s-maxage=60"},
		"browser":             {rule: with(public, func(r *rule) { r.BrowserMaxAge = time.Minute }), want: "public, s-maxage=0, max-age=60"},
		"a keyed cookie":      {rule: varied, want: "private, no-cache"},
		"a CDN that knows it": {rule: varied, obeysVary: true, want: "public, max-age=0, s-maxage=60"},
		"a bypass cookie":     {rule: with(edge, func(r *rule) { r.BypassCookies = []string{"cart"} }), want: "private, no-cache"},
		"languages":           {rule: with(edge, func(r *rule) { r.Languages = []string{"en"} }), want: "private, no-cache"},
		"the origin's Vary":   {rule: edge, origin: "Vary: Accept-Language", want: "private, no-cache"},
		"a mirrored Origin":   {rule: edge, origin: "Access-Control-Allow-Origin: https://a.test", want: "private, no-cache"},
		"auto":                {rule: with(public, func(r *rule) { r.Scope = "" }), origin: "Cache-Control: public, s-maxage=9, max-age=5", want: "private, max-age=5"},
		"user":                {rule: with(public, func(r *rule) { r.Scope, r.BrowserMaxAge = "user", time.Minute }), origin: "CDN-Cache-Control: max-age=9", want: "private, max-age=60"},
	} {
		s := ruled(c.rule)
		s.EdgeObeysVary = c.obeysVary
		s.sub(t, name, func(r *rig) {
			r.answer(200, "v1", cmp.Or(c.origin, "X-None: 1"))
			for _, label := range []string{"MISS", "HIT"} {
				r.get("/", "Authorization: a").is(label, 200, "v1").has("Cache-Control: "+c.want, "CDN-Cache-Control:")
			}
		})
	}
	ruled(with(public, func(r *rule) { r.BrowserMaxAge = time.Minute })).sub(t, "Age does not use up the browser's time", func(r *rig) {
		r.store("/", "v1")
		advance(30 * time.Minute)
		r.get("/").has("Age: 1800", "Cache-Control: public, s-maxage=0, max-age=1860")
		advance(29*time.Minute + 30*time.Second)
		r.get("/").has("Age: 3570", "Cache-Control: public, s-maxage=0, max-age=3600")
	})
}

func TestQueryUnderARule(t *testing.T) {
	s := ruled(
		rule{Path: "/only", Policy: anHour, Vary: httpcache.Vary{Query: []string{"page", "f_*"}}},
		rule{Path: "/none", Policy: anHour, Vary: httpcache.Vary{Query: []string{}}},
		rule{Path: "/exact", Policy: anHour, ExactQuery: true},
		rule{Path: "/", Policy: anHour, IgnoreQuery: []string{"ref"}},
	)
	s.run(t, func(r *rig) {
		r.echo()
		r.get("/?b=2&utm_source=x&a=1").is("MISS", 200, "/?a=1&b=2")
		r.get("/?gclid=1&a=1&&ref=z&b=2").is("HIT", 200, "/?a=1&b=2")
		r.get("/?a=2&a=1").is("MISS", 200, "/?a=2&a=1")
		r.get("/?a=1&a=2").is("MISS", 200, "/?a=1&a=2")
		r.get("/?utm_medium=1").is("MISS", 200, "/")
		r.get("/?").is("HIT", 200, "/")
		r.get("/only?x=1&page=2&f_size=m").is("MISS", 200, "/only?f_size=m&page=2")
		r.get("/none?x=1").is("MISS", 200, "/none")
		r.get("/exact?b&utm_x&a").is("MISS", 200, "/exact?b&utm_x&a")
	})
	s.sub(t, "a URL is invalidated in any of its spellings, and no other is", func(r *rig) {
		r.echo()
		for _, invalidate := range []func(){
			func() { r.do("POST", "/only?junk=1&page=2") },
			func() {
				tags, err := r.middleware.URLTags("https://any.test/only?junk=1&page=2")
				if err != nil {
					r.Fatal(err)
				}
				r.invalidate(tags...)
			},
			func() { r.invalidate(r.urlTag("/only?utm_x=1&page=2")) },
		} {
			r.get("/only?page=2&other=1")
			r.get("/only?page=3")
			invalidate()
			r.get("/only?page=2").is("MISS", 200, "/only?page=2")
			r.get("/only?page=3").is("HIT", 200, "/only?page=3")
		}
	})
}

func TestLanguages(t *testing.T) {
	ruled(rule{Path: "/", Policy: anHour, Languages: []string{"en", "de", "pt-BR", "zh-Hans", "zh-Hant"}}).run(t, func(r *rig) {
		r.echo("Accept-Language")
		for asked, want := range map[string]string{
			"": "en", "*": "en", "ja": "en", ";;;": "en", "DE": "de", "de-CH, en;q=0.9": "de", "en;q=0.5, de": "de", "fr, de;q=0.1": "de",
			"de;q=0": "en", "pt-PT": "pt-BR", "zh-TW": "zh-Hant", "zh-CN": "zh-Hans", "??, de": "de", "hi, de;q=0.5": "de",
			"de," + strings.Repeat("x-y,", 5000): "de",
		} {
			if got := string(r.get("/", "Accept-Language: "+asked).complete().body); got != "/|"+want {
				r.Errorf("for %s the page is %q, want it in %s", brief(asked), got, want)
			}
		}
		r.asked(5)
	})
}

func TestTagsFromPathValues(t *testing.T) {
	ruled(rule{Path: "/s/{shop}/p/{rest...}", Policy: anHour, Tags: []string{"product:{shop}:{rest}", "products"}}).run(t, func(r *rig) {
		r.echo()
		r.get("/s/a%20b/p/1/2")
		r.get("/s/c/p/1/2")
		r.invalidate("product:a b:1/2")
		r.get("/s/a%20b/p/1/2").is("MISS", 200, "/s/a%20b/p/1/2")
		r.get("/s/c/p/1/2").is("HIT", 200, "/s/c/p/1/2")
		r.invalidate("products")
		r.get("/s/c/p/1/2").is("MISS", 200, "/s/c/p/1/2")
	})
}

func TestBypassCookies(t *testing.T) {
	s := ruled(rule{Path: "/p", Scope: httpcache.ScopePublic, Policy: anHour, BypassCookies: []string{"cart"}})
	s.BypassCookies = []string{"login_*"}
	s.run(t, func(r *rig) {
		r.serve(func(w http.ResponseWriter, q *http.Request) { respond(w, 200, "for "+q.Header.Get("Cookie"), shared) })
		r.get("/p", "Cookie: a=1; cart=7").is("BYPASS", 200, "for a=1; cart=7").says("detail=cookie").has("Cache-Control: private, max-age=60")
		r.get("/p", "Cookie: carton=1").is("MISS", 200, "for ")
		r.get("/p", "Cookie: a=1", "Cookie: login_9=x").is("BYPASS", 200, "for a=1")
		r.get("/other").is("MISS", 200, "for ")
		r.get("/other", "Cookie: login_9=x").is("BYPASS", 200, "for login_9=x")
		r.get("/other", "Cookie: cart=7").is("HIT", 200, "for ")
	})
}

func TestBypassCookiesWithoutAScopeAreKeptFromTheEdge(t *testing.T) {
	s := usual
	s.BypassCookies = []string{"cart"}
	s.run(t, func(r *rig) {
		r.store("/", "v1", "Cache-Control: public, s-maxage=600, max-age=5")
		r.get("/").is("HIT", 200, "v1").has("Cache-Control: private, max-age=5", "Vary: Cookie").says("ttl=600")
	})
}

func TestCDNThatObeysVaryIsAlwaysToldOfTheKey(t *testing.T) {
	s := ruled(rule{Path: "/page", Scope: "public", Policy: anHour, ESI: true}, rule{Path: "/", Scope: "public", Vary: httpcache.Vary{Headers: []string{"X-Tenant"}}})
	s.EdgeObeysVary = true
	s.run(t, func(r *rig) {
		r.answer(200, "v1", shared, "Set-Cookie: s=new")
		r.get("/", "Cookie: s=1").is("BYPASS", 200, "v1").has(shared, "Vary: Accept, Accept-Language, Origin, X-Tenant")
		r.answer(200, include("/part"), shared)
		r.get("/page").complete().has("Cache-Control: private, no-cache")
	})
}

func TestWriteUnderNoStoreInvalidatesNothing(t *testing.T) {
	ruled(rule{Path: "/cart", Policy: larder.NoStore}).run(t, func(r *rig) {
		r.store("/p", "v1", minute)
		r.answer(303, "", "Location: /p")
		r.do("POST", "/cart")
		r.get("/p").is("HIT", 200, "v1")
	})
}

func TestRefresh(t *testing.T) {
	s := ruled(rule{Path: "/me", Scope: httpcache.ScopeUser, Policy: anHour, Refresh: true}, rule{Path: "/", Policy: anHour})
	const ann, bob = "Authorization: ann", "Authorization: bob"
	s.sub(t, "it reloads one key, now and then", func(r *rig) {
		r.answer(200, "v1", `Etag: "1"`)
		r.get("/me", ann)
		r.get("/me", bob)
		r.answer(200, "v2")
		r.get("/me?refresh=1", ann).is("MISS", 200, "v2").says("fwd=request")
		if q := r.originSaw("If-None-Match:"); q.RequestURI != "/me" {
			r.Errorf("the origin was asked for %s", q.RequestURI)
		}
		r.answer(200, "v3")
		r.get("/me", ann).is("HIT", 200, "v2")
		r.get("/me", bob).is("HIT", 200, "v1")
		r.get("/me", ann, "Larder-Refresh: 1").is("HIT", 200, "v2")
		advance(10 * time.Second)
		r.get("/me?refresh=0", ann).is("HIT", 200, "v2")
		r.get("/me", ann, "Larder-Refresh: true").is("MISS", 200, "v3")
		r.originSaw("Larder-Refresh:")
	})
	s.sub(t, "it is off by default", func(r *rig) {
		r.store("/p", "v1")
		r.get("/p", "Larder-Refresh: 1").is("HIT", 200, "v1")
	})
	s.sub(t, "one that fails leaves the old response", func(r *rig) {
		r.answer(200, "v1")
		r.get("/me", ann)
		r.answer(500, "broken")
		r.get("/me?refresh=1", ann).is("BYPASS", 500, "broken")
		r.get("/me", ann).is("HIT", 200, "v1")
	})
	s.inFleet(t, "one that finds the page gone, or asks for a range, reaches other nodes", func(a, b *rig, _ *fleetStore) {
		a.answer(200, "v1")
		a.get("/me", ann)
		b.get("/me", ann).is("HIT", 200, "v1")
		a.answer(200, "v2")
		advance(3 * time.Second)
		a.get("/me?refresh=1", ann, "Range: bytes=1-").is("MISS", 206, "2")
		a.originSaw("Range:")
		b.get("/me", ann).is("HIT", 200, "v2")
		advance(10 * time.Second)
		a.answer(404, "gone")
		b.answer(404, "gone")
		a.get("/me?refresh=1", ann).is("BYPASS", 404, "gone")
		b.get("/me", ann).is("BYPASS", 404, "gone")
	})
	s.sub(t, "an older load does not overwrite it", func(r *rig) {
		r.get("/me", ann)
		older := r.turn()
		reload := r.get("/me?refresh=1", ann)
		r.turn().answer(200, "new")
		reload.is("MISS", 200, "new")
		older.answer(200, "old")
		r.get("/me", ann).is("HIT", 200, "new")
	})
	s.Refresh = httpcache.Refresh{Parameter: "fresh", Header: "x-bypass", Interval: time.Second}
	s.inFleet(t, "under other names, it reaches other nodes", func(a, b *rig, _ *fleetStore) {
		a.answer(200, "v1")
		a.get("/me", ann)
		b.get("/me", ann).is("HIT", 200, "v1")
		for i, ask := range [][]string{{"/me?fresh=1"}, {"/me", "X-Bypass: 1"}} {
			advance(3 * time.Second)
			a.answer(200, fmt.Sprint(i))
			a.get(ask[0], append(ask[1:], ann)...).is("MISS", 200, fmt.Sprint(i))
			b.get("/me", ann).is("HIT", 200, fmt.Sprint(i))
		}
	})
}

func TestWarmingWaitsForAFreshResponse(t *testing.T) {
	ruled(rule{Path: "/", Policy: larder.Long}).run(t, func(r *rig) {
		r.store("/", "v1")
		r.get("/", "Larder-Warm: 1").is("HIT", 200, "v1")
		advance(2 * time.Hour)
		r.answer(502, "")
		r.get("/", "Larder-Warm: 1").is("STALE", 200, "v1").says("detail=origin-unreachable")
		r.answer(200, "v2")
		r.get("/", "Larder-Warm: 1").is("MISS", 200, "v2")
		r.originSaw("Larder-Warm:")
	})
}
