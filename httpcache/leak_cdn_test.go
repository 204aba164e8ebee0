package httpcache_test

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A leakCDN obeys Cache-Control and ignores Vary, as most do by default. It reads
// the directives itself, so that it shares no mistake with the middleware.
type leakCDN struct {
	mu     sync.Mutex
	copies map[string]leakCopy
}

type leakCopy struct {
	leakAnswer
	expires time.Time
}

// leaveToShare reports whether a header lets a shared cache store its response, and for how long that is fresh.
func leaveToShare(h http.Header) (fresh time.Duration, leave bool) {
	control := h.Values("CDN-Cache-Control")
	if control == nil {
		control = h.Values("Cache-Control")
	}
	directives := map[string]string{}
	for directive := range strings.SplitSeq(strings.Join(control, ","), ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(directive), "=")
		if directives[name] = value; name == "private" || name == "no-store" {
			return 0, false
		}
	}
	for _, name := range []string{"s-maxage", "max-age", "public"} {
		if value, ok := directives[name]; ok {
			seconds, _ := strconv.Atoi(value)
			return time.Duration(seconds) * time.Second, true
		}
	}
	return 0, false
}

func (c *leakCDN) get(url string, fetch func() leakAnswer) leakAnswer {
	c.mu.Lock()
	kept := c.copies[url]
	c.mu.Unlock()
	if time.Now().Before(kept.expires) {
		kept.fromCDN = true
		return kept.leakAnswer
	}
	answer := fetch()
	if fresh, leave := leaveToShare(answer.header); leave && answer.whole && answer.status != 304 && answer.header["Set-Cookie"] == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.copies[url] = leakCopy{answer, time.Now().Add(fresh)}
	}
	return answer
}
