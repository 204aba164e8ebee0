package crawl

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder/internal/testorigin"
	"github.com/larder-cache/larder/internal/urllist"
)

// warmFrom warms n pages from a stand-in for the gateway, which needs no network and so can be in a bubble.
func warmFrom(ctx context.Context, n int, gateway http.HandlerFunc) *Report {
	c := NewClient(Config{Gateway: urllist.Address{Scheme: "http", Host: "gateway.test"}, Concurrency: 2})
	c.transport.RegisterProtocol("http", testorigin.Transport(gateway))
	pages := make([]urllist.Page, n)
	for i := range pages {
		pages[i].Target = fmt.Sprint("/", i)
	}
	return c.Run(ctx, c.Warm(pages, nil), func() {})
}

type answer struct {
	status                    int
	state, detail, retryAfter string
}

func (a answer) send(w http.ResponseWriter) {
	w.Header().Set("X-Cache", a.state)
	w.Header().Set("Cache-Status", `larder; detail=inner, "odd, larder; fwd=stale; detail=`+a.detail)
	w.Header().Set("Retry-After", a.retryAfter)
	w.WriteHeader(a.status)
}

var miss = answer{status: 200, state: "MISS"}

func TestWhatIsWaitedOut(t *testing.T) {
	for first, want := range map[answer]string{
		{429, "MISS", "rate-limited", "20"}:      "1m0s 1 fetched",
		{503, "BYPASS", "status", "5"}:           "15s 1 fetched",
		{429, "BYPASS", "status", "0"}:           "7s 1 fetched",
		{200, "STALE", "rate-limited", ""}:       "7s 1 fetched",
		{503, "BYPASS", "status", ""}:            "0s 0 fetched",
		{503, "MISS", "origin-unreachable", "1"}: "0s 0 fetched",
		{200, "MISS", "cookie; degraded", ""}:    "0s 0 fetched",
		{200, "STALE", "origin-error", ""}:       "0s 0 fetched",
	} {
		synctest.Test(t, func(t *testing.T) {
			start, calls := time.Now(), 0
			report := warmFrom(t.Context(), 1, func(w http.ResponseWriter, _ *http.Request) {
				if calls++; calls <= 3 {
					first.send(w)
				} else {
					miss.send(w)
				}
			})
			if got := fmt.Sprint(time.Since(start), " ", report.Counts[fetched], " fetched"); got != want {
				t.Errorf("after three of %v: %s; want %s", first, got, want)
			}
		})
	}
}

func TestOneRefusalPausesAllWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var calls, early atomic.Int32
		second := make(chan struct{})
		report := warmFrom(t.Context(), 10, func(w http.ResponseWriter, _ *http.Request) {
			switch calls.Add(1) {
			case 1:
				<-second
				answer{429, "MISS", "rate-limited", "30"}.send(w)
				return
			case 2:
				close(second)
				synctest.Wait() // until the other worker has been refused
			default:
				if time.Since(start) < 30*time.Second {
					early.Add(1)
				}
			}
			miss.send(w)
		})
		if early.Load() != 0 || report.Counts[fetched] != 10 {
			t.Errorf("%d requests during the pause; %v", early.Load(), report)
		}
	})
}

func TestDeadlineEndsAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		report := warmFrom(ctx, 5, func(w http.ResponseWriter, _ *http.Request) { answer{429, "MISS", "", "3600"}.send(w) })
		if time.Since(start) != time.Minute || report.Unfinished != 5 || !strings.Contains(report.Err().Error(), "a rate limit held back /") {
			t.Errorf("after %v: %v, %v", time.Since(start), report, report.Err())
		}
	})
}
