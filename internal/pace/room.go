package pace

import (
	"cmp"
	"math"
	"time"
)

// This file works out how many calls a record allows.

// room is what the tightest of some limits allows.
type room struct {
	calls float64
	// rate is how many calls a second it allows in the long run.
	rate float64
	// If no call is allowed, soonest is the least time for which that will hold, and retry a time worth looking again after.
	soonest, retry time.Duration
}

// pollEvery is how often a waiter looks at what depends on calls that are under way.
const pollEvery = 25 * time.Millisecond

func (r *room) limit(calls, rate float64, soonest, retry time.Duration) {
	r.calls, r.rate = min(r.calls, calls), min(r.rate, rate)
	if calls < 1 {
		r.soonest, r.retry = max(r.soonest, soonest), max(r.retry, soonest, retry, time.Millisecond)
	}
}

// reserves are the parts of a limit that a priority leaves to those above it: always,
// and besides that in proportion to the time left in a window that comes back all at once.
var reserves = [...]struct{ steady, always, early float64 }{
	Refresh: {steady: 0.1, early: 0.5},
	Warm:    {steady: 0.3, always: 0.1, early: 0.6},
}

// unknownFleet is the number of nodes that one assumes if it has never reached the store.
const unknownFleet = 4

func (l *lane) room(resource string, priority Priority, at instant) room {
	r := room{calls: math.Inf(1), rate: math.Inf(1)}
	for name, h := range l.record.Holds {
		if applies(name, resource) {
			r.probe(at, h.Until, h.NextProbe)
		}
	}
	nodes := l.record.fleetSize()
	if l.cutOff {
		// Its own copy of the record soon takes all the others for dead.
		nodes = cmp.Or(l.fleet, unknownFleet)
	}
	for name, q := range l.record.Quotas {
		if !applies(q.Resource, resource) {
			continue
		}
		l.limitByQuota(&r, q, priority, at)
		if spent := l.spentOf[name]; l.cutOff && nodes > 1 {
			l.limitToShare(&r, q, cmp.Or(spent, new(usage)), priority, nodes, at)
		}
	}
	if l.limits.Requests > 0 {
		l.limitByRate(&r, priority, nodes, at)
	}
	if most := l.limits.Concurrency; most > 0 {
		calls := l.unused(most, nodes, at, func(u *usage) int { return u.flying(AnyResource) })
		r.limit(calls-math.Floor(float64(most)*reserves[priority].steady), math.Inf(1), 0, pollEvery)
	}
	for _, u := range l.record.Nodes {
		if priority > Read && u.Waiting[resource] > 0 && (u == l.own || (!l.cutOff && !u.silent(at))) {
			r.limit(0, math.Inf(1), 0, pollEvery)
		}
	}
	return r
}

// probe allows one call at a time from some instant on.
func (r *room) probe(at, from, next instant) {
	switch {
	case at < from:
		r.limit(0, math.Inf(1), from-at, 0)
	case at < next:
		r.limit(0, math.Inf(1), 0, pollEvery)
	default:
		r.limit(1, math.Inf(1), 0, 0)
	}
}

func (l *lane) limitByQuota(r *room, q *quota, priority Priority, at instant) {
	if q.lapsed(at) {
		// Others may have spent the new window, or it may be a sliding one.
		r.probe(at, 0, q.NextProbe)
		return
	}
	left, flying := q.left(at)/q.Cost, 0
	for _, u := range l.record.Nodes {
		if u == l.own || (!l.cutOff && !u.silent(at)) {
			flying += u.flying(q.Resource)
		}
	}
	limit, reserve := q.Limit/q.Cost, reserves[priority]
	if q.Refill > 0 {
		// A call dearer than the whole bucket goes when that is full, and learns better.
		left, limit = max(left, math.Floor(q.left(at)/q.Limit)), max(limit, 1)
		rate, calls := q.Refill/q.Cost, left-float64(flying)-math.Floor(limit*reserve.steady)
		r.limit(calls, rate, seconds((min(1, q.Limit/q.Cost)-left)/rate), min(seconds((1-calls)/rate), time.Second))
		return
	}
	untilReset := q.ResetAt - at
	rate := limit / max(q.Window, untilReset).Seconds()
	kept := math.Floor(min(limit, q.Opening/q.Cost) * (reserve.always + reserve.early*min(1, float64(untilReset)/float64(q.Window))))
	switch calls := left - float64(flying) - kept; {
	case left < 1:
		r.limit(0, rate, untilReset, 0)
	case left-kept >= 1:
		r.limit(calls, rate, 0, min(untilReset, pollEvery))
	default:
		r.limit(calls, rate, 0, min(untilReset, seconds(1/rate)))
	}
}

// limitToShare is for a node that is cut off. The origin still says what remains, but the other nodes are spending that too.
func (l *lane) limitToShare(r *room, q *quota, spent *usage, priority Priority, nodes int, at instant) {
	spent.forget(at)
	share := max(1, math.Floor(q.Limit/q.Cost/float64(nodes)))
	calls := share - math.Floor(share*reserves[priority].steady) - float64(spent.spent()+l.own.flying(q.Resource))
	r.limit(calls, share/q.period().Seconds(), 0, min(heartbeat, q.period()/8))
}

func seconds(s float64) time.Duration {
	return time.Duration(max(0, min(s, 1e6)) * float64(time.Second))
}

// limitByRate keeps any stretch of the period's length within the limit, wherever the origin's own windows begin.
func (l *lane) limitByRate(r *room, priority Priority, nodes int, at instant) {
	l.countOutlasted(at)
	most, period := float64(l.limits.Requests), l.limits.Per
	rate, spacing := most/period.Seconds(), period/time.Duration(l.limits.Requests)
	calls := l.unused(l.limits.Requests, nodes, at, spending)
	var soonest time.Duration
	if calls < 1 {
		soonest = period
		for _, u := range l.record.Nodes {
			if len(u.Spent) > 0 {
				soonest = min(soonest, u.Spent[0].Until-at)
			}
			if u.flying(AnyResource) > u.Outlasted {
				soonest = min(soonest, period/4) // a slow call's period is already running
			}
			// A share that is kept, or kept to, may be free again at any time.
			if l.cutOff || u.silent(at) {
				soonest = min(soonest, heartbeat)
			}
		}
	}
	if r.limit(calls, rate, soonest, 0); priority <= Read {
		return
	}
	r.limit(calls-math.Floor(most*reserves[priority].steady), rate, 0, spacing)
	if calls <= most/2 {
		// The second half is spread over the period, or refreshes would all come at its start.
		r.limit(1+math.Floor(float64(at-l.record.Paced+2*spacing)/float64(max(1, spacing))), rate, 0, spacing)
	}
}

// spending returns what a node holds of a configured rate.
func spending(u *usage) int { return u.spent() + u.flying(AnyResource) - u.Outlasted }

// unused returns what this node may take of a configured limit. A node that is
// cut off keeps to its share, and the others keep that share free for it.
func (l *lane) unused(most, nodes int, at instant, used func(*usage) int) float64 {
	left := most
	for _, u := range l.record.Nodes {
		switch {
		case u == l.own || !u.silent(at):
			left -= used(u)
		case l.cutOff:
			left -= used(&usage{Spent: u.Spent})
		default:
			left -= max(used(&usage{Spent: u.Spent}), most/nodes, 1)
		}
	}
	if l.cutOff {
		return float64(min(left, max(1, most/nodes)-used(l.own)))
	}
	return float64(left)
}

// take counts a call that is about to be made.
func (l *lane) take(resource string, at instant) {
	count(&l.own.Flying, resource, 1)
	for name, h := range l.record.Holds {
		if applies(name, resource) {
			h.NextProbe = at + probeEvery
		}
	}
	for _, q := range l.record.Quotas {
		if applies(q.Resource, resource) && q.lapsed(at) {
			q.NextProbe = at + probeEvery
		}
	}
	if l.limits.Requests > 0 {
		l.granted = append(l.granted, at)
		spacing := l.limits.Per / time.Duration(l.limits.Requests)
		l.record.Paced = min(max(l.record.Paced, at)+spacing, at+3*spacing)
	}
}
