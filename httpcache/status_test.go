package httpcache_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

func TestSetStatus(t *testing.T) {
	failure := errors.New("password=secret")
	for want, result := range map[string]larder.Result[int]{
		"HIT|61|larder; hit":                                {Status: larder.Hit, Age: 61900 * time.Millisecond},
		"MISS|0|larder; fwd=uri-miss":                       {Status: larder.Miss},
		"MISS|1|larder; fwd=uri-miss":                       {Err: failure, Age: time.Second},
		"BYPASS|0|larder; fwd=bypass":                       {Status: larder.Bypass},
		"STALE|60|larder; hit; detail=aged":                 {Status: larder.Stale, Age: time.Minute, Cause: larder.ErrAged},
		"STALE|60|larder; hit; detail=rate-limited":         {Status: larder.Stale, Age: time.Minute, Cause: &larder.RateLimitError{}},
		"STALE|60|larder; hit; detail=origin-error":         {Status: larder.Stale, Age: time.Minute, Cause: failure},
		"STALE|0|larder; fwd=uri-miss; detail=origin-error": {Status: larder.Fallback, Cause: failure},
	} {
		h := http.Header{}
		httpcache.SetStatus(h, result)
		if got := strings.Join([]string{h.Get("X-Cache"), h.Get("Age"), h.Get("Cache-Status")}, "|"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
