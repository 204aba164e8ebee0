package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	gregjones "github.com/gregjones/httpcache"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/testorigin"
	"github.com/larder-cache/larder/internal/testserver"
)

// maxAge is GitHub's.
const maxAge = time.Minute

func newCache(t testserver.T) *larder.Cache {
	cache, err := larder.New(larder.Config{})
	check(t, err)
	t.Cleanup(func() { cache.Close() })
	return cache
}

func larderTransport(t testserver.T, base http.RoundTripper) http.RoundTripper {
	transport, err := httpcache.NewTransport(newCache(t), httpcache.TransportConfig{Base: base})
	check(t, err)
	return transport
}

func gregjonesTransport(_ testserver.T, base http.RoundTripper) http.RoundTripper {
	transport := gregjones.NewMemoryCacheTransport()
	transport.Transport = base
	return transport
}

// hitsOf calls RoundTrip itself: an http.Client would add the same to both.
func hitsOf(size int, caching func(testserver.T, http.RoundTripper) http.RoundTripper) setup {
	return func(t testserver.T) (func(int) error, func() int64) {
		origin := &origin{body: document(size)}
		transport := caching(t, testorigin.Transport(origin))
		var requests [urls]*http.Request
		for i := range requests {
			r, err := http.NewRequest(http.MethodGet, fmt.Sprintf("https://github.test/repos/acme/project-%d/issues?per_page=100", i), nil)
			check(t, err)
			r.Header.Set("Accept", "application/vnd.github.v3+json")
			r.Header.Set("Authorization", "Bearer a-token-as-long-as-those-of-github-000000")
			r.Header.Set("User-Agent", "go-github")
			r.Header.Set("X-GitHub-Api-Version", "2022-11-28")
			requests[i] = r
		}
		buffer := make([]byte, 32<<10)
		return func(i int) error {
			res, err := transport.RoundTrip(requests[i])
			if err != nil {
				return err
			}
			defer res.Body.Close()
			// Not io.Copy, which a body with a WriteTo method could get through without copying a byte.
			total := 0
			for n := 0; err == nil; total += n {
				n, err = res.Body.Read(buffer)
			}
			if !errors.Is(err, io.EOF) || res.StatusCode != http.StatusOK || total != size {
				return fmt.Errorf("%s with %d bytes of %d: %w", res.Status, total, size, err)
			}
			return nil
		}, origin.calls.Load
	}
}

// document returns a JSON array of exactly size bytes.
func document(size int) []byte {
	body := []byte("[")
	for i := 0; len(body) < size-150; i++ {
		body = fmt.Appendf(body, `{"id":%d,"title":"Issue %d","state":"open","node_id":"%x"},`, i*7919, i, uint64(i)*0x9e3779b97f4a7c15)
	}
	return fmt.Appendf(body, `"%*s"]`, size-len(body)-3, "")
}

// An origin answers with the headers of GitHub's REST API.
type origin struct {
	body  []byte
	calls atomic.Int64
}

func (o *origin) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	used := o.calls.Add(1)
	for name, value := range map[string]string{
		"Access-Control-Allow-Origin": "*",
		"Access-Control-Expose-Headers": "ETag, Link, Location, Retry-After, X-GitHub-OTP, X-RateLimit-Limit, X-RateLimit-Remaining, " +
			"X-RateLimit-Used, X-RateLimit-Resource, X-RateLimit-Reset, X-OAuth-Scopes, X-Accepted-OAuth-Scopes, X-Poll-Interval, " +
			"X-GitHub-Media-Type, X-GitHub-SSO, X-GitHub-Request-Id, Deprecation, Sunset",
		"Cache-Control":                 "private, max-age=60, s-maxage=60",
		"Content-Length":                strconv.Itoa(len(o.body)),
		"Content-Security-Policy":       "default-src 'none'",
		"Content-Type":                  "application/json; charset=utf-8",
		"ETag":                          fmt.Sprintf(`W/"%064x"`, used),
		"Last-Modified":                 "Mon, 05 Jan 2026 10:00:00 GMT",
		"Referrer-Policy":               "origin-when-cross-origin, strict-origin-when-cross-origin",
		"Server":                        "github.com",
		"Strict-Transport-Security":     "max-age=31536000; includeSubdomains; preload",
		"Vary":                          "Accept, Authorization, Cookie, X-GitHub-OTP, Accept-Encoding, X-Requested-With",
		"X-Accepted-OAuth-Scopes":       "repo",
		"X-Content-Type-Options":        "nosniff",
		"X-Frame-Options":               "deny",
		"X-GitHub-Api-Version-Selected": "2022-11-28",
		"X-GitHub-Media-Type":           "github.v3; format=json",
		"X-GitHub-Request-Id":           "C5E2:3A1B:1F2E3D:2A3B4C:695B8A20",
		"X-OAuth-Scopes":                "read:org, repo",
		"X-RateLimit-Limit":             "5000",
		"X-RateLimit-Remaining":         strconv.FormatInt(5000-used, 10),
		"X-RateLimit-Reset":             strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10),
		"X-RateLimit-Resource":          "core",
		"X-RateLimit-Used":              strconv.FormatInt(used, 10),
		"X-XSS-Protection":              "0",
	} {
		w.Header().Set(name, value)
	}
	w.Write(o.body)
}
