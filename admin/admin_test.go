package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/admin"
)

func newCache(t *testing.T) *larder.Cache {
	cache, err := larder.New(larder.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cache.Close() })
	return cache
}

// call sends "METHOD /path" from this machine to localhost. The fields Host and Peer change that.
func call(api http.Handler, route, body string, fields ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(route, " ")
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Host, r.RemoteAddr = "localhost:8081", "127.0.0.1:50000"
	for _, field := range fields {
		switch name, value, _ := strings.Cut(field, ": "); name {
		case "Host":
			r.Host = value
		case "Peer":
			r.RemoteAddr = value
		default:
			r.Header.Set(name, value)
		}
	}
	w := httptest.NewRecorder()
	api.ServeHTTP(w, r)
	return w
}

func TestRoutes(t *testing.T) {
	api := admin.Handler(newCache(t), admin.Config{})
	for route, want := range map[string]int{
		"GET /healthz": 200, "HEAD /healthz": 200, "GET /v1/stats": 200, "POST /v1/invalidate": 200, "POST /v1/expire": 200,
		"POST /healthz": 405, "POST /v1/stats": 405, "GET /v1/invalidate": 405, "DELETE /v1/expire": 405, "GET /v1/other": 404,
	} {
		w := call(api, route, `{"all": true}`)
		if w.Code != want {
			t.Errorf("%s: got %d; want %d", route, w.Code, want)
		}
		if h := w.Header(); want == 200 && (!json.Valid(w.Body.Bytes()) || h.Get("Content-Type") != "application/json" || h.Get("Cache-Control") != "no-store") {
			t.Errorf("%s: got %v, %q", route, h, w.Body)
		}
	}
}

func TestStatsAreTheCaches(t *testing.T) {
	cache := newCache(t)
	query := larder.Define(cache, "echo", larder.Long, func(_ context.Context, key string) (string, error) { return key, nil })
	for range 3 {
		if _, err := query.Get(t.Context(), "a"); err != nil {
			t.Fatal(err)
		}
	}
	var got larder.Stats
	if err := json.Unmarshal(call(admin.Handler(cache, admin.Config{}), "GET /v1/stats", "").Body.Bytes(), &got); err != nil {
		t.Fatal(err)
	}
	if want := cache.Stats(); got.Hits != 2 || got.Queries["echo"].Misses != 1 || got.MemoryBudget != want.MemoryBudget || len(got.Queries) != len(want.Queries) {
		t.Errorf("got %+v; want %+v", got, want)
	}
}

func TestInvalidateIsHardAndExpireIsSoft(t *testing.T) {
	for _, c := range []struct {
		route, body string
		want        []string
	}{
		{"POST /v1/invalidate", `{"tags": ["a", "unused"]}`, []string{"gone", "fresh"}},
		{"POST /v1/invalidate", `{"all": true}`, []string{"gone", "gone"}},
		{"POST /v1/invalidate", `{"urls": ["/a"], "all": false}`, []string{"fresh", "fresh"}},
		{"POST /v1/expire", `{"tags": ["b"]}`, []string{"fresh", "stale"}},
		{"POST /v1/expire", `{"tags": [], "urls": null, "all": true}`, []string{"stale", "stale"}},
	} {
		cache := newCache(t)
		var failure error
		query := larder.Define(cache, "echo", larder.Policy{MaxAge: time.Hour, StaleIfError: time.Hour}, func(ctx context.Context, key string) (string, error) {
			larder.Tag(ctx, key)
			return key, failure
		})
		states := func() (states []string) {
			for _, key := range []string{"a", "b"} {
				switch result, err := query.Get(t.Context(), key); {
				case err != nil:
					states = append(states, "gone")
				case result.Status == larder.Stale:
					states = append(states, "stale")
				default:
					states = append(states, "fresh")
				}
			}
			return states
		}
		states()
		failure = errors.New("the origin is down")
		w := call(admin.Handler(cache, admin.Config{}), c.route, c.body)
		if got := states(); w.Code != 200 || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s %s: got %d and %v; want %v", c.route, c.body, w.Code, got, c.want)
		}
	}
}

func TestBadBodyIsExplainedAndChangesNothing(t *testing.T) {
	cache := newCache(t)
	api := admin.Handler(cache, admin.Config{})
	for body, want := range map[string]string{
		``:                                    "one JSON object",
		`tags=a`:                              "one JSON object",
		`["a"]`:                               "one JSON object",
		`{"tags": ["a"]`:                      "one JSON object",
		`{"tags": "a"}`:                       "one JSON object",
		`{"all": "true"}`:                     "one JSON object",
		`{"all": true}}`:                      "one JSON object",
		`{"tags": ["a"], "url": ["/b"]}`:      `unknown field "url"`,
		`{"tags": ["a"]} {"tags": ["b"]}`:     "more follows",
		`{"tags": ["a"], "tags": ["b"]}`:      `"tags" is given twice`,
		`{"all": true, "ALL": false}`:         `unknown field "ALL"`,
		`{}`:                                  "nothing is selected",
		`null`:                                "one JSON object",
		`{"tags": [], "all": false}`:          "nothing is selected",
		`{"tags": ["a", ""]}`:                 "tags[1] is empty",
		`{"tags": [null]}`:                    "tags[0] is empty",
		`{"urls": [""]}`:                      "urls[0]",
		`{"urls": ["/a", "shop.test/a"]}`:     "urls[1]",
		`{"urls": ["/%zz?key=hunter2"]}`:      "urls[0]",
		`{"all": true, "urls": ["ftp://a/"]}`: "urls[0]",
	} {
		w := call(api, "POST /v1/invalidate", body)
		var answer struct{ Error string }
		if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil || w.Code != 400 || !strings.Contains(answer.Error, want) || strings.Contains(answer.Error, "hunter2") {
			t.Errorf("%s: got %d %s; want 400 and %q", body, w.Code, w.Body, want)
		}
	}
	for _, body := range []string{`{"tags": ["` + strings.Repeat("a", 4<<20) + `"]}`, `{"all": true}` + strings.Repeat(" ", 4<<20)} {
		if w := call(api, "POST /v1/invalidate", body); w.Code != 413 {
			t.Errorf("a large body gets %d", w.Code)
		}
	}
	if n := cache.Stats().Invalidations; n != 0 {
		t.Errorf("%d invalidations were made", n)
	}
}

func TestFailedInvalidationIsNotASuccess(t *testing.T) {
	cache := newCache(t)
	api := admin.Handler(cache, admin.Config{})
	_ = cache.Close()
	if w := call(api, "POST /v1/invalidate", `{"all": true}`); w.Code != 503 {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestWhoIsLetIn(t *testing.T) {
	const token, bearer, remote = "hunter2", "Authorization: Bearer hunter2", "Peer: 192.0.2.1:50000"
	for _, c := range []struct {
		token  string
		fields []string
		want   int
	}{
		{"", nil, 200},
		{"", []string{"Host: 127.0.0.1:8081"}, 200},
		{"", []string{"Host: [::1]:8081", "Peer: [::1]:50000"}, 200},
		{"", []string{"Host: LOCALHOST", "Peer: [::ffff:127.0.0.1]:50000"}, 200},
		{"", []string{remote}, 403},
		{"", []string{remote, "Authorization: Bearer "}, 403},
		{" ", []string{remote, "Authorization: Bearer "}, 403},
		{"", []string{"Peer: @"}, 403},

		// DNS rebinding: the browser takes the API for the page's own site.
		{"", []string{"Host: rebound.test:8081", "Origin: http://rebound.test:8081", "Sec-Fetch-Site: same-origin"}, 403},
		{"", []string{"Host: localhost.rebound.test"}, 403},
		{"", []string{"Host: 127.0.0.1.rebound.test"}, 403},
		{"", []string{"Host: 0.0.0.0:8081"}, 403},
		{"", []string{"Host: "}, 403},

		// A proxy on this machine.
		{"", []string{"X-Forwarded-For: 192.0.2.1"}, 403},
		{"", []string{"Forwarded: for=192.0.2.1"}, 403},
		{"", []string{"Via: 1.1 larder"}, 403},
		{token, []string{bearer, "X-Forwarded-For: 192.0.2.1"}, 200},

		// Browsers.
		{"", []string{"Sec-Fetch-Site: none"}, 200},
		{"", []string{"Sec-Fetch-Site: same-origin", "Origin: http://localhost:8081"}, 200},
		{"", []string{"Sec-Fetch-Site: cross-site"}, 403},
		{"", []string{"Sec-Fetch-Site: same-site", "Origin: http://localhost:3000"}, 403},
		{"", []string{"Origin: https://elsewhere.test"}, 403},
		{"", []string{"Origin: null"}, 403},
		{token, []string{bearer, "Sec-Fetch-Site: cross-site"}, 403},

		{token, []string{bearer, remote, "Host: cache.internal"}, 200},
		{token, []string{"Authorization: bearer  hunter2"}, 200},
		{token + "\n", []string{bearer}, 200},
		{token, nil, 401},
		{token, []string{"Authorization: Bearer"}, 401},
		{token, []string{"Authorization: Bearer hunter"}, 401},
		{token, []string{"Authorization: Bearer hunter22"}, 401},
		{token, []string{"Authorization: Basic hunter2"}, 401},
		{token, []string{"Authorization: hunter2"}, 401},
	} {
		cache := newCache(t)
		api := admin.Handler(cache, admin.Config{Token: c.token})
		for _, route := range []string{"GET /v1/stats", "POST /v1/invalidate", "POST /v1/expire"} {
			w := call(api, route, `{"all": true}`, c.fields...)
			if challenged := w.Header().Get("WWW-Authenticate") == "Bearer"; w.Code != c.want || challenged != (c.want == 401) || strings.Contains(w.Body.String(), token) {
				t.Errorf("token %q, %s with %q: got %d %s; want %d", c.token, route, c.fields, w.Code, w.Body, c.want)
			}
		}
		if stats := cache.Stats(); c.want != 200 && stats.Invalidations+stats.Expirations != 0 {
			t.Errorf("token %q, %q: a refused request took effect", c.token, c.fields)
		}
		if w := call(api, "GET /healthz", "", c.fields...); w.Code != 200 {
			t.Errorf("token %q, %q: /healthz gets %d", c.token, c.fields, w.Code)
		}
	}
}
