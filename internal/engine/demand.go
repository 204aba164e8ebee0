package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/pace"
)

// This file tells a budget how much a load is needed, and the load what the budget did.

// Demand returns the need for the calls of the load that t, which may be nil, belongs to.
func (t *Trace) Demand() pace.Demand {
	if t == nil {
		return pace.Demand{Priority: pace.Read}
	}
	demand := t.load.demand()
	for i := range t.jobs {
		if other := t.jobs[i].demand(); other.Priority == demand.Priority && i > 0 {
			demand.Heat += other.Heat
		} else if other.Priority < demand.Priority {
			demand = other
		}
	}
	// A part is needed no more than the whole.
	if t.outer != nil {
		if outer := t.outer.Demand(); outer.Priority > demand.Priority {
			return outer
		}
	}
	return demand
}

func (l *Load) demand() pace.Demand {
	now, view := l.engine.Now(), View{cutOff: l.cutOff, since: never}
	switch old := l.Previous; {
	case l.warming:
		return pace.Demand{Priority: pace.Warm}
	case old != nil && !l.replaces && !l.insistent && view.ServableOnError(old, now):
		return pace.Demand{Priority: pace.Refresh, Heat: old.staleReads.Load(), Entry: old.sequence}
	default:
		return pace.Demand{Priority: pace.Read}
	}
}

// Within says which load, if any, an HTTP load is made for. Call it before the handler.
func (l *Load) Within(outer *Trace) { l.trace.outer = outer }

// A heldBack is a rate limit or an open breaker that a load's call has met.
type heldBack struct {
	err      error
	priority pace.Priority
}

// HoldBack records that the call of the load that t, which may be nil, belongs to
// is being held back or has been refused, with a *pace.Limited or pace.ErrOriginDown.
// A nil error says that it has gone ahead after all.
func (t *Trace) HoldBack(err error, priority pace.Priority) {
	if t != nil && err == nil {
		t.load.letGoAt.Store(int64(t.load.engine.Now()))
	}
	for ; t != nil; t = t.outer {
		if err == nil {
			t.heldBack.Store(nil)
		} else {
			t.heldBack.Store(&heldBack{err, priority})
		}
	}
}

// IsHeldBack reports whether HoldBack was last given an error.
func (t *Trace) IsHeldBack() bool { return t != nil && t.heldBack.Load() != nil }

func (l *Load) held() *heldBack {
	if call := l.call.Load(); call != nil {
		return call.heldBack.Load()
	}
	return l.trace.heldBack.Load()
}

// HeldBack returns the error that was last given to HoldBack.
func (l *Load) HeldBack() error {
	if held := l.held(); held != nil {
		return held.err
	}
	return nil
}

// Outranked reports whether the load was held back as less needed than a read with
// nothing to serve is, or for its own caller's sake. Such a read, having waited for it, should begin its own.
func (l *Load) Outranked() bool {
	held := l.held()
	return held != nil && (held.priority > pace.Read || pace.IsPersonal(held.err))
}

// IsHeldBack reports whether an error says nothing of the key, only that the origin was spared.
func IsHeldBack(err error) bool {
	return errors.Is(err, pace.ErrRateLimited) || errors.Is(err, pace.ErrOriginDown)
}

// Asked returns the time from which the origin may have been asked: after any wait for a turn or a budget.
func (l *Load) Asked() Instant { return max(l.Began(), Instant(l.letGoAt.Load())) }

// WantedBy records a caller who waits for the load.
func (l *Load) WantedBy(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Those who have left are dropped before the list grows, so that it holds about as many as still wait.
	if len(l.callers) == cap(l.callers) {
		l.callers = slices.DeleteFunc(l.callers, hasLeft)
	}
	l.callers = append(l.callers, ctx)
}

func hasLeft(caller context.Context) bool { return caller.Err() != nil }

// Abandoned reports whether every caller of the load that t, which may be nil, belongs to has left.
func (t *Trace) Abandoned() bool {
	return t != nil && t.load.abandoned() && !slices.ContainsFunc(t.jobs, func(job Job) bool { return !job.abandoned() })
}

func (l *Load) abandoned() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.callers) > 0 && !slices.ContainsFunc(l.callers, func(caller context.Context) bool { return !hasLeft(caller) })
}

// Deadline returns when the load that t, which may be nil, belongs to must end.
func (t *Trace) Deadline() time.Time {
	if t == nil || t.load.Ended() {
		return time.Time{}
	}
	deadline, _ := (&loadContext{load: t.load}).Deadline()
	return deadline
}

// An occupancy is the place that a loader has within its budget's configured limits.
type occupancy struct {
	budget any
	ticket *pace.Ticket
}

// Occupy records such a place for the load that t, which may be nil, belongs to.
func (t *Trace) Occupy(budget any, ticket *pace.Ticket) (undo func()) {
	if t == nil {
		return func() {}
	}
	before := t.occupancy.Swap(&occupancy{budget, ticket})
	return func() { t.occupancy.Store(before) }
}

// StepAside gives up the places that a load and those around it have in a budget, until
// back is called. Loaders that had them all would otherwise wait for each other's parts for ever.
func (t *Trace) StepAside(ctx context.Context, budget any) (back func()) {
	var tickets []*pace.Ticket
	for ; t != nil; t = t.outer {
		if held := t.occupancy.Load(); held != nil && held.budget == budget {
			held.ticket.Pause()
			tickets = append(tickets, held.ticket)
		}
	}
	if tickets == nil {
		return func() {}
	}
	return func() {
		for _, ticket := range tickets {
			ticket.Resume(ctx)
		}
	}
}

// NewPacer returns a pacer that uses the engine's shared store, if it has one, and ends with the engine.
func (e *Engine) NewPacer(name string, o pace.Options) *pace.Pacer {
	o.Name = displayName(name)
	o.Log, o.ErrClosed, o.Prefix = e.Log, ErrClosed, e.Name+":budget:v1:"+keys.Hash(name)[:12]+":"
	if s := e.shared; s != nil {
		o.Store, o.Timeout, o.Usable = s.store, s.Timeout, s.usable
		o.Slow = func(err error) { s.gate.trip(e.open, err) }
	}
	pacer := pace.New(o)
	e.spacesMu.Lock()
	e.pacers = append(e.pacers, pacer)
	e.spacesMu.Unlock()
	// Close may have looked just before it was added.
	if e.Closed() {
		pacer.Close()
	}
	return pacer
}

// displayName ends a URL in a budget's name after its host, since a path may hold a key.
func displayName(name string) string {
	if _, address, ok := strings.Cut(name, "://"); ok {
		name, _, _ = strings.Cut(address, "/")
		name = name[strings.LastIndexByte(name, '@')+1:]
	}
	return cmp.Or(strings.TrimSpace(name), "default")
}

func (e *Engine) closePacers() {
	e.spacesMu.Lock()
	pacers := e.pacers
	e.spacesMu.Unlock()
	for _, pacer := range pacers {
		pacer.Close()
	}
}
