package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/admin"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/memstore"
)

// expect posts a body, and checks the status and a part of the answer.
func expect(t *testing.T, api http.Handler, verb, body string, status int, text string) {
	t.Helper()
	if w := call(api, "POST /v1/"+verb, body); w.Code != status || !strings.Contains(w.Body.String(), text) {
		t.Errorf("%s %s: got %d %s; want %d and %s", verb, body, w.Code, w.Body, status, text)
	}
}

func reads[K any](ctx context.Context, t *testing.T, q *larder.Query[K, int64], key K, status larder.Status, version int64) {
	t.Helper()
	if got, err := q.Get(ctx, key); err != nil || got.Status != status || got.Value != version {
		t.Errorf("%v: got %v, %v, %v; want %v, %v", key, got.Status, got.Value, err, status, version)
	}
}

// versioned returns a loader that fails while the version is negative.
func versioned[K any](version *atomic.Int64) func(context.Context, K) (int64, error) {
	return func(context.Context, K) (int64, error) {
		if version.Load() < 0 {
			return 0, errors.New("GET https://origin.test/?token=hunter2 is down")
		}
		return version.Load(), nil
	}
}

func TestInvalidateByUserAndQuery(t *testing.T) {
	cache, version := newCache(t), new(atomic.Int64)
	api := admin.Handler(cache, admin.Config{})
	cart := larder.Define(cache, "cart", larder.Policy{MaxAge: time.Hour, Private: true}, versioned[string](version))
	product := larder.Define(cache, "product", larder.Long, versioned[string](version))
	ann, bob := larder.WithUser(t.Context(), "ann"), larder.WithUser(t.Context(), "bob")
	reads(ann, t, cart, "", larder.Miss, 0)
	reads(bob, t, cart, "", larder.Miss, 0)
	reads(ann, t, product, "", larder.Miss, 0)
	expect(t, api, "invalidate", `{"users": ["ann"]}`, 200, `"users":1`)
	reads(ann, t, cart, "", larder.Miss, 0)
	reads(ann, t, product, "", larder.Hit, 0)
	expect(t, api, "expire", `{"queries": ["product"]}`, 200, `"queries":1`)
	reads(ann, t, product, "", larder.Stale, 0)
	reads(bob, t, cart, "", larder.Hit, 0)
	expect(t, api, "invalidate", `{"users": ["ann", ""]}`, 400, "users[1] is empty")
}

func TestRebuildAQueryOnEveryNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{ ID int64 }
		shared, version, ctx := memstore.New(1000), new(atomic.Int64), t.Context()
		node := func() (*larder.Cache, *larder.Query[key, int64]) {
			cache, err := larder.New(larder.Config{Store: shared, Logger: slog.New(slog.DiscardHandler)})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = cache.Close() })
			return cache, larder.Define(cache, "product", larder.Long, versioned[key](version))
		}
		cache, here := node()
		_, there := node()
		api, large := admin.Handler(cache, admin.Config{}), key{1<<53 + 1}
		reads(ctx, t, there, large, larder.Miss, 0)

		version.Store(1)
		expect(t, api, "rebuild", `{"query": "product", "keys": [{"ID": 9007199254740993}, {"ID": 2}, {"ID": 2}]}`, 200, `{"rebuilt":2,"failed":0}`)
		reads(ctx, t, there, large, larder.Hit, 1)
		reads(ctx, t, here, key{2}, larder.Hit, 1)

		version.Store(2)
		expect(t, api, "rebuild", `{"query": "product"}`, 200, `"rebuilt":2`)
		reads(ctx, t, there, large, larder.Hit, 2)

		version.Store(-1)
		expect(t, api, "rebuild", `{"query": "product", "keys": [{"ID": 2}]}`, 502, `"failed":1,"error":"keys[0]: GET https://origin.test/?*** is down"`)
		reads(ctx, t, there, key{2}, larder.Hit, 2)
	})
}

func TestRebuildExplainsWhatItCannotDo(t *testing.T) {
	cache, version := newCache(t), new(atomic.Int64)
	api := admin.Handler(cache, admin.Config{})
	menu := larder.Define(cache, "menu", larder.Long, versioned[struct{}](version))
	larder.Define(cache, "product", larder.Long, versioned[struct{ ID int }](version))
	larder.Define(cache, "cart", larder.Policy{MaxAge: time.Hour, Private: true}, versioned[string](version))
	expect(t, api, "rebuild", `{"query": "menu"}`, 200, `"rebuilt":1`)
	reads(t.Context(), t, menu, struct{}{}, larder.Hit, 0)
	expect(t, api, "rebuild", `{"query": "product"}`, 200, `"rebuilt":0`)
	expect(t, api, "rebuild", `{"query": "prodcut"}`, 404, "no query has that name")
	for body, want := range map[string]string{
		`{}`:                                "nothing is selected",
		`{"keys": [1]}`:                     "give either",
		`{"query": "menu", "urls": ["/"]}`:  "give either",
		`{"query": "menu", "key": [1]}`:     "unknown field",
		`{"query": "product", "keys": []}`:  "is empty",
		`{"query": "cart", "keys": ["a"]}`:  "per user",
		`{"urls": ["shop.test/"]}`:          "urls[0]: a URL must start",
		`{"urls": ["/a?b c"]}`:              "%20",
		`{"urls": ["https://shop.test/a"]}`: "no Site",

		`{"query": "product", "keys": [{"ID": 1}, "2"]}`: "keys[1] is not a key",
		`{"query": "product", "keys": [{"SKU": 1}]}`:     "unknown field",
		`{"query": "product", "keys": [null]}`:           "null",
	} {
		expect(t, api, "rebuild", body, 400, want)
	}
	if loads := cache.Stats().Queries["product"].Loads; loads != 0 {
		t.Errorf("a refused request made %d loads", loads)
	}
	if w := call(admin.Handler(cache, admin.Config{Token: "a"}), "POST /v1/rebuild", `{"query": "menu"}`); w.Code != 401 {
		t.Errorf("without the token: got %d", w.Code)
	}
}

func TestRebuildAnApplicationsPage(t *testing.T) {
	cache, version := newCache(t), new(atomic.Int64)
	middleware, err := httpcache.New(cache, httpcache.Config{})
	if err != nil {
		t.Fatal(err)
	}
	cached := middleware.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		larder.SetPolicy(r.Context(), larder.Long)
		fmt.Fprint(w, version.Add(1), r.Context().Value(version))
	}))
	site := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/account" {
			http.Error(w, "sign in", http.StatusUnauthorized)
			return
		}
		cached.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), version, " outer")))
	})
	api := admin.Handler(cache, admin.Config{Site: site})
	for _, want := range []string{"1 outer", "2 outer"} {
		expect(t, api, "rebuild", `{"urls": ["https://shop.test/p?a=1"]}`, 200, `"rebuilt":1`)
		w := httptest.NewRecorder()
		if site.ServeHTTP(w, httptest.NewRequest("GET", "https://shop.test/p?a=1", nil)); w.Body.String() != want || w.Header().Get("X-Cache") != "HIT" {
			t.Errorf("got %s %q; want a hit with %q", w.Header().Get("X-Cache"), w.Body, want)
		}
	}
	expect(t, api, "rebuild", `{"urls": ["https://shop.test/account"]}`, 502, "answered with 401 before it reached the cache")
	expect(t, api, "rebuild", `{"urls": ["/other"]}`, 400, "give the whole URL")
}
