package httpcache_test

import (
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/explain"
)

// meteredSite sets a cookie under /login, and varies on Cookie under /varied. ask takes header names and values in turn.
func meteredSite(t *testing.T, scope httpcache.Scope) (cache *larder.Cache, ask func(method, target string, header ...string)) {
	cache, err := larder.New(larder.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cache.Close() })
	pages, err := httpcache.New(cache, httpcache.Config{Proxy: true, Rules: []httpcache.Rule{
		{Path: "/p/{id}", Scope: scope, Policy: larder.Policy{MaxAge: time.Hour}, Tags: []string{"p"}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	handler := pages.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch w.Header().Set("Cache-Control", "max-age=600"); r.URL.Path {
		case "/login":
			w.Header().Set("Set-Cookie", "a=b")
		case "/varied":
			w.Header().Set("Vary", "Cookie")
		}
	}))
	return cache, func(method, target string, header ...string) {
		r := httptest.NewRequest(method, target, nil)
		for i := 0; i < len(header); i += 2 {
			r.Header.Add(header[i], header[i+1])
		}
		handler.ServeHTTP(httptest.NewRecorder(), r)
	}
}

func TestStatsAreByRouteAndReason(t *testing.T) {
	cache, ask := meteredSite(t, httpcache.ScopePublic)
	for _, target := range []string{"/p/1", "/p/1", "/p/2", "/login", "/login"} {
		ask("GET", target)
	}
	ask("POST", "/form")
	_ = cache.Invalidate(t.Context(), "p")
	ask("GET", "/p/1")

	stats := cache.Stats()
	ruled, plain := stats.Routes["/p/{id}"], stats.Routes[larder.NoRule]
	if ruled.Hits != 1 || !maps.Equal(ruled.Reasons, map[string]int64{"cold": 2, "invalidated": 1}) ||
		!maps.Equal(plain.Reasons, map[string]int64{"set-cookie": 2, "method": 1}) || plain.Passes != 1 || plain.Loads != 2 || len(stats.Routes) != 2 {
		t.Errorf("routes: %+v", stats.Routes)
	}
	var waits int64
	for _, n := range stats.Queries["http"].Waits.Buckets {
		waits += n
	}
	if waits != 6 {
		t.Errorf("%d waits were timed, want all but the hit", waits)
	}
}

func TestAdviceNamesWhatSplitsAKey(t *testing.T) {
	for name, c := range map[string]struct {
		scope  httpcache.Scope
		target string
		header func(n string) []string
		want   string
	}{
		"a cookie":         {httpcache.ScopeAuto, "/p/1", func(n string) []string { return []string{"Cookie", "theme=dark; visit=secret" + n} }, "the cookie visit"},
		"a header":         {httpcache.ScopeAuto, "/p/1", func(n string) []string { return []string{"X-Nonce", "secret" + n, "X-Same", "1"} }, "the header X-Nonce"},
		"Vary":             {httpcache.ScopeAuto, "/varied", func(n string) []string { return []string{"Cookie", "visit=secret" + n} }, "the cookie visit"},
		"one user's nonce": {httpcache.ScopeUser, "/p/1", func(n string) []string { return []string{"Authorization", "a", "X-Nonce", n} }, "the header X-Nonce"},
		"many users":       {httpcache.ScopeUser, "/p/1", func(n string) []string { return []string{"Authorization", n} }, ""},
		"left out":         {httpcache.ScopePublic, "/p/1", func(n string) []string { return []string{"Cookie", "visit=" + n} }, ""},
		"many URLs":        {httpcache.ScopeAuto, "/p/", func(n string) []string { return []string{"Cookie", "visit=" + n} }, ""},
		"a nameless one":   {httpcache.ScopeAuto, "/p/1", func(n string) []string { return []string{"Cookie", "secret" + n} }, "another value of the cookie " + explain.NameOf("secret")},
	} {
		t.Run(name, func(t *testing.T) {
			cache, ask := meteredSite(t, c.scope)
			for i := range 100 {
				target := c.target
				if strings.HasSuffix(target, "/") {
					target += strconv.Itoa(i)
				}
				ask("GET", target, c.header(strconv.Itoa(i))...)
			}
			advice := cache.Stats().Advice
			if (len(advice) == 0) != (c.want == "") || (c.want != "" && (!strings.Contains(advice[0].Text, c.want+".") || strings.Contains(advice[0].Text, "secret"))) {
				t.Errorf("advice: %+v, want %q", advice, c.want)
			}
		})
	}
}
