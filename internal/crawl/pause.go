package crawl

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/quota"
	"github.com/larder-cache/larder/internal/urllist"
)

// A refusal that names no time is waited out for minPause, then twice as long each time.
const minPause, maxBackoff = time.Second, 16 * time.Second

// heldFor reports whether a rate limit has held a page back, and for how long if the response says.
func heldFor(response *http.Response) (wait time.Duration, held bool) {
	switch state, detail := cacheStatus(response.Header); {
	case detail == "rate-limited" && state == "STALE":
		return 0, true
	case detail == "origin-unreachable":
		return 0, false // an open breaker says Retry-After too, but the origin may be down for hours
	case response.StatusCode < 400:
		return 0, false
	default:
		report := quota.Read(response, time.Now())
		return report.RetryAfter, report.Refused || detail == "rate-limited"
	}
}

// A pause holds all workers, since a limit that one has met is everyone's.
type pause struct {
	mu    sync.Mutex
	until time.Time
	// page is the one that was refused. If that is always the same, the user needs to know which.
	page urllist.Address
}

func (p *pause) extend(wait time.Duration, page urllist.Address) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(wait); until.After(p.until) {
		p.until, p.page = until, page
	}
}

func (p *pause) left() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Until(p.until)
}

// describe returns what to add to the reason why a run has stopped.
func (p *pause) describe() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Until(p.until) <= 0 {
		return ""
	}
	return " while a rate limit held back " + p.page.String()
}

func (p *pause) wait(ctx context.Context) error {
	for left := p.left(); left > 0 && ctx.Err() == nil; left = p.left() {
		select {
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
