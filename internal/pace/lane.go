package pace

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// A lane is the calls that are counted together: all of a budget's, a site's, or a credential's.
type lane struct {
	pacer *Pacer
	// key is its record's in the store.
	key    string
	limits Limits
	// users counts the calls that have it in hand. The pacer's mutex guards it.
	users int

	mu     sync.Mutex
	record *record
	own    *usage
	queue  []*waiter // by priority, then in order of arrival
	rivals rivals
	// spentOf holds what this node has spent of each quota in its last window, for when it is cut off.
	spentOf map[string]*usage
	// granted holds when each call in flight was, if there is a configured rate.
	granted []instant
	// lastUsed is when a call was last asked for.
	lastUsed instant

	// running is set while a goroutine tends the lane, and wake makes that look again.
	running bool
	wake    chan struct{}

	// The rest is for a store. untold holds the answers that its record does not have.
	untold  []answer
	changed bool
	// readAt is when the record was last read, or the attempt failed.
	readAt                         instant
	cutOff, reconnecting, everRead bool
	// fleet is the number of nodes when the record was last written, or zero if it never was.
	fleet int
}

type waiter struct {
	*Call
	deadline instant
	// verdict gets nil or a *Limited. blocked is closed once it is known to have to wait.
	verdict chan error
	blocked chan struct{}
	queued  bool
	retry   time.Duration
}

func (w *waiter) abandoned() bool { return w.queued && w.Abandoned != nil && w.Abandoned() }

func (p *Pacer) newLane(key string, limits Limits) *lane {
	l := &lane{pacer: p, key: key, limits: limits, record: newRecord(), own: new(usage), spentOf: map[string]*usage{}, wake: make(chan struct{}, 1)}
	l.record.Nodes[p.node] = l.own
	return l
}

// counted reports whether each call must be agreed with the other nodes.
func (l *lane) counted(at instant) bool {
	if l.limits.Requests > 0 || l.limits.Concurrency > 0 || len(l.record.Quotas) > 0 {
		return true
	}
	for _, h := range l.record.Holds {
		if at >= h.Until {
			return true // so that the fleet makes one probe
		}
	}
	return false
}

// rereadAfter is how long a lane that needs no counting goes without hearing what other nodes have learned.
const rereadAfter = time.Second

// decidesAlone reports whether a call can be decided without the store.
func (l *lane) decidesAlone(at instant) bool {
	return l.pacer.Store == nil || l.cutOff || (!l.counted(at) && at-l.readAt < rereadAfter)
}

// acquire returns nil when the call may be made. release must follow.
func (l *lane) acquire(ctx context.Context, call *Call, deadline instant) error {
	w := &waiter{Call: call, deadline: deadline}
	l.mu.Lock()
	at := now()
	l.lastUsed = at
	l.record.tidy(at, l.own)
	if l.cutOff && !l.running && at-l.readAt >= heartbeat {
		l.tend() // to look for the store again
	}
	alone := l.decidesAlone(at)
	// Other nodes can only have made a refusal more certain, unless the record is old.
	if len(l.queue) == 0 || call.Priority > Read {
		err, decided := l.decide(w, at, alone)
		if decided && (alone || (err != nil && at-l.readAt < pollEvery*4)) {
			l.mu.Unlock()
			return err
		}
	}
	// Reads, which are behind them, cannot keep writes out.
	if n := l.pacer.Queue; len(l.queue) >= n && (call.Priority > Write || l.queue[n-1].Priority == Write) {
		defer l.mu.Unlock()
		return Counted(max(time.Second, l.room(call.Resource, call.Priority, at).retry), nil)
	}
	w.verdict, w.blocked = make(chan error, 1), make(chan struct{})
	place, _ := slices.BinarySearchFunc(l.queue, w, func(queued, _ *waiter) int { return cmp.Or(cmp.Compare(queued.Priority, call.Priority), -1) })
	l.queue = slices.Insert(l.queue, place, w)
	l.tend()
	l.mu.Unlock()
	return l.await(ctx, w)
}

func (l *lane) await(ctx context.Context, w *waiter) error {
	for blocked := w.blocked; ; blocked = nil {
		select {
		case err := <-w.verdict:
			return err
		case <-blocked:
			l.mu.Lock()
			retry := w.retry
			l.mu.Unlock()
			w.Waits(Counted(retry, nil))
		case <-ctx.Done():
			l.mu.Lock()
			place := slices.Index(l.queue, w)
			if place >= 0 {
				l.queue = slices.Delete(l.queue, place, place+1)
				l.setQueued(w, false)
			}
			retry := w.retry
			l.mu.Unlock()
			if place < 0 && <-w.verdict == nil {
				l.release(w.Resource, nil)
			}
			if retry > 0 {
				return Counted(retry, ctx.Err())
			}
			return ctx.Err()
		}
	}
}

// decide refuses a call, leaves it to wait or, if it may, grants it. l.mu is held.
func (l *lane) decide(w *waiter, at instant, mayGrant bool) (verdict error, decided bool) { //nolint:revive // the error is a result like any other
	r := l.room(w.Resource, w.Priority, at)
	if w.abandoned() {
		return &Limited{RetryAfter: r.retry, counted: true, personal: true}, true
	}
	if w.Priority > Read && r.calls >= 1 && l.rivals.outrank(w.Demand, r, at) {
		r.limit(0, r.rate, 0, min(seconds(1/r.rate), time.Second))
	}
	switch w.retry = r.retry; {
	case r.calls >= 1:
		if mayGrant {
			l.rivals.forget(w.Demand)
			l.take(w.Resource, at)
		}
		return nil, mayGrant
	case w.Priority > Read:
		l.rivals.remember(w.Demand, at+RefreshPause(r.retry))
		return Counted(r.retry, nil), true
	case at+r.soonest >= w.deadline:
		return Counted(max(r.retry, l.backlog(r)), nil), true
	default:
		return nil, false
	}
}

// backlog estimates how long the queue will take.
func (l *lane) backlog(r room) time.Duration { return seconds(float64(len(l.queue)-1) / r.rate) }

// serve decides what it can of the queue, and returns when to look again. l.mu is held.
func (l *lane) serve(at instant) (again time.Duration) {
	again = remembered
	// One look for each resource is enough to know that the rest must wait too.
	full := map[string]time.Duration{}
	rest := l.queue[:0]
	for _, w := range l.queue {
		retry, known := full[w.Resource]
		if !known || !w.queued || at >= w.deadline || w.abandoned() {
			if verdict, decided := l.decide(w, at, true); decided {
				l.setQueued(w, false)
				w.verdict <- verdict
				continue
			}
			retry = w.retry
		}
		full[w.Resource], w.retry, again = retry, retry, min(again, retry, w.deadline-at)
		if !w.queued {
			l.setQueued(w, true)
			close(w.blocked)
		}
		rest = append(rest, w)
	}
	clear(l.queue[len(rest):])
	l.queue = rest
	return again
}

func (l *lane) setQueued(w *waiter, queued bool) {
	if w.queued == queued {
		return
	}
	w.queued, l.changed = queued, true
	if queued {
		count(&l.own.Waiting, w.Resource, 1)
	} else {
		count(&l.own.Waiting, w.Resource, -1)
	}
}

const (
	// A call counts against a configured rate from when it ends, since the origin may have
	// seen it at any time until then. A slow one is taken to have been seen by this long after it was sent.
	slowestArrival = 500 * time.Millisecond
	maxUntold      = 256
)

// release ends a call. a is nil if it was not made after all.
func (l *lane) release(resource string, a *answer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	count(&l.own.Flying, resource, -1)
	at := now()
	if n := len(l.granted); n > 0 {
		place := n
		if a != nil {
			place, _ = slices.BinarySearch(l.granted, a.sent+1)
		}
		l.granted = slices.Delete(l.granted, max(0, place-1), max(1, place))
		l.countOutlasted(at)
	}
	news := a != nil && (len(a.Quotas) > 0 || a.Refused || len(l.record.Holds) > 0)
	counted := l.counted(at)
	switch {
	case a == nil:
		a = &answer{resource: resource, unmade: true}
	case l.limits.Requests > 0:
		l.own.spend(min(at, a.sent+slowestArrival)+l.limits.Per, l.limits.Per)
	}
	if news || counted {
		l.record.learn(a)
		if l.countAgainstQuotas(a, at); l.pacer.Store != nil {
			l.untold = append(l.untold[max(0, len(l.untold)-maxUntold):], *a)
		}
	}
	if l.changed = l.changed || news || counted; len(l.queue) > 0 || (l.changed && l.pacer.Store != nil) {
		l.tend()
	}
}

func (l *lane) countAgainstQuotas(a *answer, at instant) {
	if a.unmade || l.pacer.Store == nil {
		return
	}
	maps.DeleteFunc(l.spentOf, func(name string, _ *usage) bool { return l.record.Quotas[name] == nil })
	for name, q := range l.record.Quotas {
		if !applies(q.Resource, a.resource) {
			continue
		}
		if l.spentOf[name] == nil {
			l.spentOf[name] = new(usage)
		}
		l.spentOf[name].forget(at)
		l.spentOf[name].spend(at+q.period(), q.period())
	}
}

func (l *lane) countOutlasted(at instant) {
	l.own.Outlasted, _ = slices.BinarySearch(l.granted, at-l.limits.Per-slowestArrival)
}

// waitFor returns how long a call that has just been refused should wait.
func (l *lane) waitFor(resource string) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.room(resource, Read, now()).retry
}

// knowsNothing reports whether the lane is no different from a new one.
func (l *lane) knowsNothing(at instant) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.record.tidy(at, l.own)
	return !l.running && len(l.record.Quotas)+len(l.record.Holds)+len(l.own.Spent) == 0
}
