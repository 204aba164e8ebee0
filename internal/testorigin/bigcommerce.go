package testorigin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// BigCommerce is an origin with one quota for all its callers, and a Page at
// every path. Set its fields before the first call.
type BigCommerce struct {
	// Requests calls are allowed in each period of Per: by default, 150 in 30 seconds.
	Requests int
	Per      time.Duration
	// Silent leaves out the headers that report the quota, even from a refusal.
	Silent bool
	// These go into each page's Cache-Control.
	MaxAge, StaleWhileRevalidate, StaleIfError time.Duration
	// Latency is how long an answer takes, once the call has been counted.
	Latency time.Duration

	tally
	window window
}

// A Page is the JSON body of BigCommerce's answers.
type Page struct {
	Path string    `json:"path"`
	Made time.Time `json:"made"`
}

func (b *BigCommerce) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	allowed := b.admit(h)
	defer b.leave()
	pause(r, b.Latency)
	h.Set("Content-Type", "application/json")
	if !allowed {
		w.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprint(w, `{"status":429,"title":"Too many requests"}`)
		return
	}
	h.Set("Cache-Control", fmt.Sprintf("public, max-age=%d, stale-while-revalidate=%d, stale-if-error=%d",
		b.MaxAge/time.Second, b.StaleWhileRevalidate/time.Second, b.StaleIfError/time.Second))
	_ = json.NewEncoder(w).Encode(Page{r.URL.Path, time.Now()}) // fails only if the caller has gone
}

func (b *BigCommerce) admit(h http.Header) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, limit, per := time.Now(), cmp.Or(b.Requests, 150), cmp.Or(b.Per, 30*time.Second)
	b.window.roll(now, per)
	allowed := b.window.used < limit
	if allowed {
		b.window.used++
		b.enter(&b.counts.Served)
	} else {
		b.enter(&b.counts.Refused)
	}
	if !b.Silent {
		setNumber(h, "X-Rate-Limit-Requests-Quota", limit)
		setNumber(h, "X-Rate-Limit-Requests-Left", limit-b.window.used)
		setNumber(h, "X-Rate-Limit-Time-Window-Ms", per.Milliseconds())
		setNumber(h, "X-Rate-Limit-Time-Reset-Ms", roundUp(b.window.ends.Sub(now), time.Millisecond))
	}
	return allowed
}
