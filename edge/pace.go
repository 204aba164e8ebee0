package edge

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

// horizon is the longest that a backlog may take before it is collapsed.
const horizon = time.Minute

// A pacer keeps a CDN's Limits.
type pacer struct {
	batch        int
	calls, items []*rate.Limiter
}

func newPacer(l *Limits) pacer {
	limiters := func(rates []Rate) (made []*rate.Limiter) {
		for _, r := range rates {
			made = append(made, rate.NewLimiter(rate.Limit(float64(r.N)/r.Per.Seconds()), r.Burst))
		}
		return made
	}
	return pacer{l.Batch, limiters(l.Calls), limiters(l.Items)}
}

// room returns how many items a call may have now or, if none, how long to wait.
func (p *pacer) room(now time.Time) (n int, wait time.Duration) {
	n = p.batch
	for _, l := range p.items {
		n = min(n, int(l.TokensAt(now)))
	}
	for _, limiters := range [...][]*rate.Limiter{p.calls, p.items} {
		for _, l := range limiters {
			if missing := 1 - l.TokensAt(now); missing > 0 {
				n, wait = 0, max(wait, time.Duration(missing/float64(l.Limit())*float64(time.Second))+time.Millisecond)
			}
		}
	}
	return n, wait
}

// capacity returns how many items can be sent within the horizon, but at least one.
func (p *pacer) capacity(now time.Time) int {
	within := func(l *rate.Limiter) float64 {
		return math.Floor(l.TokensAt(now) + float64(l.Limit())*horizon.Seconds())
	}
	most := float64(math.MaxInt32)
	for _, l := range p.calls {
		most = min(most, within(l)*float64(p.batch))
	}
	for _, l := range p.items {
		most = min(most, within(l))
	}
	return max(1, int(most))
}

// spend records a call that has ended, with the items that the CDN may have taken. By its
// end, because the CDN may have counted it at any time until then.
func (p *pacer) spend(now time.Time, items int) {
	for _, l := range p.calls {
		l.ReserveN(now, 1)
	}
	for _, l := range p.items {
		l.ReserveN(now, items)
	}
}
