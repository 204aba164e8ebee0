package httpcache_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

type discard http.Header

func (d discard) Header() http.Header       { return http.Header(d) }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

func BenchmarkHandler(b *testing.B) {
	body := text("a", 1500)
	for name, urls := range map[string]int{"hit": 1, "miss": 1 << 30} {
		b.Run(name, func(b *testing.B) {
			cache, err := larder.New(larder.Config{Memory: 16 << 20})
			if err != nil {
				b.Fatal(err)
			}
			defer cache.Close()
			middleware, err := httpcache.New(cache, httpcache.Config{})
			if err != nil {
				b.Fatal(err)
			}
			handler := middleware.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Cache-Control", "max-age=3600")
				io.WriteString(w, body)
			}))
			w, q := discard{}, httptest.NewRequest("GET", "/", nil)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				q.URL.Path = "/" + strconv.Itoa(i%urls)
				q.RequestURI = q.URL.Path
				clear(w)
				handler.ServeHTTP(w, q)
			}
		})
	}
}

func BenchmarkPageHit(b *testing.B) {
	cache, err := larder.New(larder.Config{Memory: 16 << 20})
	if err != nil {
		b.Fatal(err)
	}
	defer cache.Close()
	middleware, err := httpcache.New(cache, httpcache.Config{Rules: []rule{
		{Path: "/public", Policy: anHour, Scope: httpcache.ScopePublic}, {Path: "/user", Policy: anHour, Scope: httpcache.ScopeUser},
	}})
	if err != nil {
		b.Fatal(err)
	}
	handler := middleware.Handler(http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
		if q.URL.Path == "/policy" {
			larder.SetPolicy(q.Context(), anHour)
		}
		respond(w, 200, text("a", 1500), "Content-Type: image/png")
	}))
	for _, name := range []string{"default", "policy", "public", "user"} {
		b.Run(name, func(b *testing.B) {
			w, q := discard{}, httptest.NewRequest("GET", "/"+name+"?page=2&sort=price", nil)
			addLines(q.Header, browser)
			addLines(q.Header, lines("Accept-Encoding: gzip, deflate, br, zstd", "Accept-Language: en-US,en;q=0.9", "Cookie: _ga=GA1.1.123456789; _gid=GA1.1.98765",
				"Sec-Fetch-Mode: navigate", "Sec-Fetch-Dest: document", "Sec-Ch-Ua-Mobile: ?0", "Sec-Ch-Ua-Platform: x", "Upgrade-Insecure-Requests: 1"))
			if name == "user" {
				q.Header.Set("Authorization", "Bearer 0123456789abcdef")
			}
			b.ReportAllocs()
			for b.Loop() {
				clear(w)
				handler.ServeHTTP(w, q)
			}
		})
	}
}

func BenchmarkTransportHit(b *testing.B) {
	cache, err := larder.New(larder.Config{Memory: 16 << 20})
	if err != nil {
		b.Fatal(err)
	}
	defer cache.Close()
	transport, err := httpcache.NewTransport(cache, httpcache.TransportConfig{Base: roundTripper(func(q *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		respond(w, 200, text("a", 1500), likeGitHub, plainText, `Etag: "1"`, "Vary: Accept, Authorization")
		response := w.Result()
		response.Request = q
		return response, nil
	})})
	if err != nil {
		b.Fatal(err)
	}
	q, _ := http.NewRequestWithContext(b.Context(), "GET", api+"/repos/a/b", nil)
	addLines(q.Header, lines(token, "Accept: application/json", "User-Agent: bench"))
	b.ReportAllocs()
	for b.Loop() {
		response, err := transport.RoundTrip(q)
		if err != nil {
			b.Fatal(err)
		}
		io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
}
