// Package testorigin has origins that limit their callers as real services do,
// for tests and benchmarks. They read time.Now, so they work in a synctest bubble.
package testorigin

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"
)

// Counts is what an origin has done so far.
type Counts struct {
	// Calls is the sum of the next three.
	Calls int
	// Served counts the answers that were neither a 304 nor a rate limit's refusal.
	Served, NotModified, Refused int
	// MostAtOnce is the most calls that have been in progress together.
	MostAtOnce int
}

// A tally is the state that every origin has. Its lock also guards the origin's own.
type tally struct {
	mu       sync.Mutex
	counts   Counts
	inFlight int
}

// Counts returns what the origin has done so far.
func (t *tally) Counts() Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts
}

// enter counts a call. The lock must be held.
func (t *tally) enter(outcome *int) {
	*outcome++
	t.counts.Calls++
	t.inFlight++
	t.counts.MostAtOnce = max(t.counts.MostAtOnce, t.inFlight)
}

func (t *tally) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight--
}

// A window is a quota whose period begins with the first call after the last one ended.
type window struct {
	used int
	ends time.Time
}

func (w *window) roll(now time.Time, length time.Duration) {
	if !now.Before(w.ends) {
		*w = window{ends: now.Add(length)}
	}
}

func pause(r *http.Request, latency time.Duration) {
	if latency > 0 {
		select {
		case <-time.After(latency):
		case <-r.Context().Done():
		}
	}
}

func setNumber[N int | int64](h http.Header, name string, n N) {
	h.Set(name, strconv.FormatInt(int64(n), 10))
}

// roundUp keeps a caller who waits as long as it was told from coming back early.
func roundUp(d, unit time.Duration) int64 { return int64((d + unit - 1) / unit) }

// Transport returns a RoundTripper that calls h in the caller's goroutine, with no network.
func Transport(h http.Handler) http.RoundTripper { return inProcess{h} }

type inProcess struct{ handler http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	in := r.Clone(r.Context())
	if in.Body == nil {
		in.Body = http.NoBody
	}
	defer in.Body.Close()
	w := httptest.NewRecorder()
	p.handler.ServeHTTP(w, in)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	res := w.Result()
	res.Request = r
	if res.Header["Date"] == nil {
		res.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	}
	return res, nil
}
