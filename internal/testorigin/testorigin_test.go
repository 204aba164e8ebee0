package testorigin_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder/internal/testorigin"
)

// call fails unless the answer has that status.
func call(t *testing.T, origin http.Handler, path, token, etag string, status int) http.Header {
	t.Helper()
	r := httptest.NewRequest("GET", path, nil)
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	r.Header.Set("If-None-Match", etag)
	res, err := testorigin.Transport(origin).RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if res.StatusCode != status {
		t.Errorf("%s as %q: status %d, want %d", path, token, res.StatusCode, status)
	}
	return res.Header
}

func TestGitHubPrimaryLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &testorigin.GitHub{Limit: 2}
		etag := call(t, g, "/user", "ann", "", 200).Get("ETag")
		call(t, g, "/user", "ann", etag, 304)
		call(t, g, "/user", "bob", etag, 200)
		g.Change("/user")
		call(t, g, "/user", "ann", etag, 200)
		call(t, g, "/user", "ann", "", 403)
		call(t, g, "/search/issues", "ann", "", 200)

		etag = call(t, g, "/meta", "", "", 200).Get("ETag")
		call(t, g, "/meta", "", etag, 304)
		call(t, g, "/meta", "", etag, 403)

		time.Sleep(time.Hour)
		call(t, g, "/user", "ann", "", 200)
		if got, want := g.Counts(), (testorigin.Counts{Calls: 10, Served: 6, NotModified: 2, Refused: 2, MostAtOnce: 1}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestGitHubSecondaryLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &testorigin.GitHub{Concurrency: 1, PointsPerMinute: 2, RetryAfter: true, Latency: time.Second}
		var first sync.WaitGroup
		first.Go(func() { call(t, g, "/user", "ann", "", 200) })
		synctest.Wait()
		call(t, g, "/user", "ann", "", 403)
		first.Wait()
		call(t, g, "/user", "ann", "", 200)
		if got := call(t, g, "/search/issues", "ann", "", 403).Get("Retry-After"); got != "58" {
			t.Errorf("Retry-After is %q, want 58", got)
		}
	})
}

func TestBigCommerce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &testorigin.BigCommerce{Requests: 1, Per: 2 * time.Second}
		call(t, b, "/a", "ann", "", 200)
		time.Sleep(500 * time.Millisecond)
		if got := call(t, b, "/b", "bob", "", 429).Get("X-Rate-Limit-Time-Reset-Ms"); got != "1500" {
			t.Errorf("the reset is %q, want 1500", got)
		}
		time.Sleep(1500 * time.Millisecond)
		call(t, b, "/b", "bob", "", 200)
	})
}
