package pace

import (
	"maps"
	"time"
)

// Status is larder.BudgetStats.
type Status struct {
	Name             string
	Limit, Left      int64
	Running, Waiting int
	Paused           time.Duration
}

// Status returns what this node last knew, without asking the store.
func (p *Pacer) Status() Status {
	s, at := Status{Name: p.Name}, now()
	p.mu.Lock()
	lanes := maps.Clone(p.lanes)
	for b := range maps.Values(p.breakers) {
		if b.failures >= spareAfter {
			s.Paused = max(s.Paused, b.nextProbe-at)
		}
	}
	p.mu.Unlock()
	for id, l := range lanes {
		if running := l.describe(&s, at); id.scope == Everyone { // each call is in one such lane
			s.Running += running
		}
	}
	if s.Limit == 0 && p.Requests > 0 { // no call has been made yet
		s.Limit, s.Left = int64(p.Requests), int64(p.Requests)
	}
	return s
}

func (l *lane) describe(s *Status, at instant) (running int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.record.tidy(at, l.own)
	s.Waiting += len(l.queue)
	for _, h := range l.record.Holds {
		s.Paused = max(s.Paused, h.Until-at)
	}
	if most := l.limits.Requests; most > 0 {
		s.tighten(float64(most), l.unused(most, l.record.fleetSize(), at, spending))
	}
	for _, q := range l.record.Quotas {
		if q.lapsed(at) {
			s.tighten(q.Limit, q.Limit)
		} else {
			s.tighten(q.Limit, q.left(at))
		}
	}
	return l.own.flying(AnyResource)
}

// tighten keeps the limit that is nearest its end.
func (s *Status) tighten(limit, left float64) {
	if left = max(0, min(left, limit)); limit >= 1 && (s.Limit == 0 || left/limit < float64(s.Left)/float64(s.Limit)) {
		s.Limit, s.Left = int64(limit), int64(left)
	}
}
