package httpcache_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/engine"
)

// change does what a webhook with reloading does, and lets the reloads end.
func (r *rig) change(tags ...string) {
	r.Helper()
	r.invalidate(tags...)
	engine.Of(r.cache).ReloadSoon(tags)
	advance(time.Second)
}

// asGateway keeps recipes as the gateway does.
func (r *rig) asGateway() {
	engine.Of(r.cache).KeepRecipes()
	engine.Of(r.cache).DeclareBareContexts()
}

// edition makes the origin answer with a version, and the request's language.
func (r *rig) edition(version string, header ...string) {
	r.serve(func(w http.ResponseWriter, q *http.Request) {
		respond(w, 200, version+q.Header.Get("Accept-Language"), append(header, "Cache-Tag: t")...)
	})
}

func underRule(pages bool, rule httpcache.Rule) setup {
	rule.Path, rule.Policy = "/", larder.Policy{MaxAge: time.Hour}
	return setup{memory: usual.memory, pages: pages, Rules: []httpcache.Rule{rule}}
}

func TestPagesAreReloaded(t *testing.T) {
	public := httpcache.Rule{Scope: httpcache.ScopePublic, Vary: httpcache.Vary{Headers: []string{"X-Store"}}}
	underRule(false, public).sub(t, "each variant, without anything of its visitor's", func(r *rig) {
		r.asGateway()
		r.edition("v1")
		visitor := []string{"Accept-Language: de", "X-Store: 7", "X-Forwarded-Proto: https", "Forwarded: for=192.0.2.7;host=shop.test"}
		r.get("/p?b=1&utm_source=mail", append(visitor, "Cookie: session=ann", "Authorization: Bearer ann", "Traceparent: 00-1")...).is("MISS", 200, "v1de")
		for _, version := range []string{"v2", "v3"} {
			r.edition(version)
			r.change("t")
			if q := r.originSaw("Cookie:", "Authorization:", "Traceparent:", "X-Store: 7", "Forwarded: host=shop.test", "Larder-Warm:"); q.RequestURI != "/p?b=1" {
				r.Errorf("the origin was asked for %s", q.RequestURI)
			}
			r.get("/p?b=1", visitor...).is("HIT", 200, version+"de")
		}
		r.asked(3)
	})
	usual.sub(t, "with no rule, by the response's Vary", func(r *rig) {
		r.asGateway()
		r.edition("v1", minute, "Vary: Accept-Language")
		r.get("/p", "Accept-Language: de")
		r.get("/p", "Accept-Language: fr", "Cookie: _ga=1")
		r.edition("v2", minute, "Vary: Accept-Language")
		r.change("t")
		r.get("/p", "Accept-Language: de").is("HIT", 200, "v2de")
		r.get("/p", "Accept-Language: fr").is("HIT", 200, "v2fr")
	})
	usual.sub(t, "an answer that has become an endless stream is left", func(r *rig) {
		r.asGateway()
		r.edition("v1", minute)
		r.get("/p")
		r.serve(nil)
		r.change("t")
		r.turn().head(200, "Content-Type: text/event-stream").write("data").cancelled(true).end()
	})
	inFleet(t, "a copy from the store", func(a, b *rig, _ *fleetStore) {
		b.asGateway()
		a.edition("v1", minute)
		a.get("/p").is("MISS", 200, "v1")
		b.get("/p").is("HIT", 200, "v1")
		b.edition("v2", minute)
		b.change("t")
		a.get("/p").is("HIT", 200, "v2")
	})
}

func TestPagesThatMayBeAUsersAreNotReloaded(t *testing.T) {
	public := func(vary httpcache.Vary) setup {
		return underRule(false, httpcache.Rule{Scope: httpcache.ScopePublic, Vary: vary})
	}
	for name, c := range map[string]struct {
		setup
		request, vary string
	}{
		"a credential":            {usual, "Authorization: Bearer ann", ""},
		"a cookie":                {usual, "Cookie: session=ann", "Cookie"},
		"an unknown header":       {usual, "X-Tenant: ann", ""},
		"a header that is lost":   {usual, "Referer: http://shop.test/", "Referer"},
		"an automatic scope":      {underRule(false, httpcache.Rule{}), "Cookie: session=ann", ""},
		"a user's scope":          {underRule(false, httpcache.Rule{Scope: httpcache.ScopeUser}), "Authorization: Bearer ann", ""},
		"a keyed cookie":          {public(httpcache.Vary{Cookies: []string{"currency"}}), "Cookie: currency=EUR", ""},
		"a keyed token":           {public(httpcache.Vary{Headers: []string{"X-Shop-Token"}}), "X-Shop-Token: ann", ""},
		"a key function's result": {underRule(false, httpcache.Rule{Scope: httpcache.ScopePublic, Key: func(r *http.Request) string { return r.Referer() }}), "Referer: a", ""},
	} {
		c.sub(t, name, func(r *rig) {
			r.asGateway()
			r.edition("v1", shared, "Vary: "+c.vary)
			r.get("/p", c.request).is("MISS", 200, "v1")
			r.get("/p", c.request).is("HIT", 200, "v1")
			r.change("t")
			r.asked(1)
		})
	}
}

func TestReloadInsideAnApplication(t *testing.T) {
	type tenantKey struct{}
	withTenant := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), tenantKey{}, "acme")))
		})
	}
	pages, public := setup{memory: usual.memory, pages: true}, underRule(true, httpcache.Rule{Scope: httpcache.ScopePublic})
	inMux := func(cached http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/shop/{id}", http.StripPrefix("/shop", cached))
		return withTenant(mux)
	}
	inChi := func(cached http.Handler) http.Handler {
		router := chi.NewRouter()
		router.With(withTenant).Handle("/shop/{id}", cached)
		return router
	}
	for name, c := range map[string]struct {
		setup
		around      func(http.Handler) http.Handler
		label, page string
	}{
		"as the server's handler":         {pages, func(h http.Handler) http.Handler { return h }, "HIT", "2 /shop/42   <nil>"},
		"behind other middleware":         {pages, withTenant, "MISS", "2 /shop/42   acme"},
		"as a proxy behind it":            {underRule(false, httpcache.Rule{Scope: httpcache.ScopePublic}), withTenant, "MISS", "2 /shop/42   acme"},
		"public, in a ServeMux":           {public, inMux, "HIT", "2 /42 42  <nil>"},
		"public, in chi with path values": {public, inChi, "HIT", "2 /shop/42 42 42 <nil>"},
	} {
		c.sub(t, name, func(r *rig) {
			engine.Of(r.cache).KeepRecipes()
			var version atomic.Int64
			r.serve(func(w http.ResponseWriter, q *http.Request) {
				respond(w, 200, fmt.Sprintf("%d %s %s %s %v", version.Add(1), q.URL.Path, q.PathValue("id"), chi.URLParam(q, "id"), q.Context().Value(tenantKey{})), shared)
			})
			server := &http.Server{Handler: c.around(r.handler)}
			r.handler = http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
				server.Handler.ServeHTTP(w, q.WithContext(context.WithValue(q.Context(), http.ServerContextKey, server)))
			})
			r.get("/shop/42?utm_source=mail")
			r.change(larder.Everything)
			r.get("/shop/42?utm_source=mail").is(c.label, 200, c.page)
		})
	}
}
