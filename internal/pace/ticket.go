package pace

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/keys"
)

// A Call is one request to the origin.
type Call struct {
	Demand
	Site, Credential, Resource string
	// Identify returns hashes of what is asked for and of who asks. It is set if a refusal may be about one visitor.
	Identify func() (key, visitor string)
	// Deadline, unless it is zero, is when the wait must be over.
	Deadline time.Time
	// Abandoned, if it is set, reports whether everyone who wanted the call has left.
	Abandoned func() bool
	// Waits is called if the call has to.
	Waits func(error)
}

// caller names the call's breaker. Each credential has its own, so that one user's failures stop no other.
func (c *Call) caller() [2]string { return [2]string{c.Site, c.Credential} }

// A Ticket is the right to make a call. It must end with Done.
type Ticket struct {
	pacer *Pacer
	call  Call
	// lanes are by scope. The first, for the configured limits, is nil if there are none.
	lanes [Everyone + 1]*lane
	sent  instant

	// mu guards the first lane from when the call is made. paused counts the calls of Pause that are in force.
	mu     sync.Mutex
	paused int
	// placed is set while the call has a place in that lane.
	placed, done bool
}

// Acquire waits until the call may be made. Its error is a *Limited, ErrOriginDown, or that of ctx or a closed pacer.
func (p *Pacer) Acquire(ctx context.Context, call Call) (*Ticket, error) {
	if call.Credential != "" {
		call.Credential = keys.Hash(call.Credential)
	}
	t, at := &Ticket{pacer: p, call: call}, now()
	if err := t.admit(at); err != nil {
		return nil, err
	}
	wait := p.MaxWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, justBefore(deadline))
	}
	if !call.Deadline.IsZero() {
		wait = min(wait, justBefore(call.Deadline))
	}
	if err := t.takeLanes(ctx, at+wait); err != nil {
		t.letGo()
		return nil, err
	}
	t.sent, t.placed = now(), t.lanes[Unstated] != nil
	return t, nil
}

// takeLanes gets a place in every lane. While it waits in one it has none in the others, which
// would keep them from more deserving calls, and let it ignore what they learn meanwhile.
func (t *Ticket) takeLanes(ctx context.Context, deadline instant) error {
	var held []*lane
	giveBack := func() {
		for _, l := range held {
			l.release(t.call.Resource, nil)
		}
		held = held[:0]
	}
	call := t.call
	call.Waits = func(err error) {
		giveBack()
		t.call.Waits(err)
	}
	for {
		// From the narrowest, whose refusal costs the others nothing.
		order := [...]*lane{t.lanes[PerCredential], t.lanes[Everyone], t.lanes[Unstated]}
		next := slices.IndexFunc(order[:], func(l *lane) bool { return l != nil && !slices.Contains(held, l) })
		if next < 0 {
			return nil
		}
		if err := order[next].acquire(ctx, &call, deadline); err != nil {
			giveBack()
			return err
		}
		held = append(held, order[next])
	}
}

// justBefore leaves the time to say why a wait has ended, before the deadline says only that it has.
func justBefore(deadline time.Time) time.Duration {
	left := time.Until(deadline)
	return left - min(left/20, 100*time.Millisecond)
}

// admit checks what is this node's own, and takes the call's lanes in hand.
func (t *Ticket) admit(at instant) error {
	p, call := t.pacer, &t.call
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := p.heldUntil(call, at); at < until {
		return &Limited{RetryAfter: until - at, counted: true, personal: true}
	}
	if b := p.breakers[call.caller()]; b != nil && !b.allows(call, at) {
		return ErrOriginDown
	}
	t.lanes[PerCredential] = p.use(laneID{PerCredential, call.Site, call.Credential}, Limits{}, at)
	t.lanes[Everyone] = p.use(laneID{Everyone, call.Site, ""}, Limits{}, at)
	switch {
	case p.Limits == Limits{}:
	case p.PerCredential:
		t.lanes[Unstated] = p.use(laneID{credential: call.Credential}, p.Limits, at)
	default:
		t.lanes[Unstated] = p.use(laneID{}, p.Limits, at)
	}
	return nil
}

func (t *Ticket) letGo() {
	t.pacer.mu.Lock()
	defer t.pacer.mu.Unlock()
	for _, l := range t.lanes {
		if l != nil {
			l.users--
		}
	}
}

// Pause gives up the call's place within the configured limits, and counts it as made. Resume must follow.
func (t *Ticket) Pause() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.paused++; t.placed {
		t.placed = false
		t.lanes[Unstated].release(t.call.Resource, &answer{sent: t.sent})
	}
}

// Resume waits for another place. If none comes in time, the call goes on without.
func (t *Ticket) Resume(ctx context.Context) {
	t.mu.Lock()
	t.paused--
	l, wanted := t.lanes[Unstated], t.paused == 0 && !t.placed && !t.done
	t.mu.Unlock()
	again := Call{Resource: t.call.Resource, Waits: func(error) {}}
	if l == nil || !wanted || l.acquire(ctx, &again, now()+t.pacer.MaxWait) != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done || t.placed || t.paused > 0 {
		l.release(t.call.Resource, nil)
		return
	}
	t.placed, t.sent = true, now()
}

// maxKeyHold bounds a hold that one visitor can bring about.
const maxKeyHold = time.Minute

// Done ends a call that was made. If the report is of a refusal, it returns the error for that, around cause.
// Unless conclusive is set, the call was given up, which says nothing of the origin's health.
func (t *Ticket) Done(report Report, conclusive bool, cause error) error {
	var retryAfter time.Duration
	defer t.letGo()
	t.mu.Lock()
	defer t.mu.Unlock()
	defer func() { t.done, t.placed = true, false }()
	p, at := t.pacer, now()
	about := cmp.Or(report.Scope, p.Unstated)
	// The configured lane is last, so that the call which it lets go next finds what this one has learned.
	for scope, l := range slices.Backward(t.lanes[:]) {
		a := &answer{Failed: report.Failed || !conclusive, resource: t.call.Resource, sent: t.sent, arrived: at}
		concerned := Scope(scope) == about && about != Unstated
		if concerned {
			a.Report = report
			a.Failed = a.Failed || !conclusive
		}
		if Scope(scope) != Unstated || t.placed {
			l.release(t.call.Resource, a)
		}
		if concerned && report.Refused {
			retryAfter = l.waitFor(cmp.Or(report.Resource, t.call.Resource))
		}
	}
	if report.Refused && about == Unstated {
		retryAfter = cmp.Or(report.RetryAfter, exhaustedFor(report.Quotas), time.Second)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if report.Refused && about == Unstated {
		p.holdKey(&t.call, at, at+min(retryAfter, maxKeyHold))
	}
	if report.Refused && at-p.warnedAt > time.Minute {
		p.warnedAt = at
		p.Log.Warn("larder: the origin refused a call for its rate limit", "retry_after", retryAfter)
	}
	if conclusive {
		p.noteHealth(t.call.caller(), report.Failed, at)
	}
	if !report.Refused {
		return nil
	}
	return &Limited{RetryAfter: retryAfter, Err: cause, counted: true, personal: about == Unstated}
}

func exhaustedFor(quotas []Quota) (wait time.Duration) {
	for _, q := range quotas {
		if q.Remaining < 1 {
			wait = max(wait, q.Reset)
		}
	}
	return wait
}
