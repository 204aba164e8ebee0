package engine

import (
	"errors"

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
	now, view := l.engine.Now(), View{}
	switch old := l.Previous; {
	case l.warming:
		return pace.Demand{Priority: pace.Warm}
	case old != nil && !l.replaces && view.ServableOnError(old, now) && (!l.cutOff || l.patient || old.hasStaleWindow()):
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
	for ; t != nil; t = t.outer {
		if err == nil {
			t.heldBack.Store(nil)
		} else {
			t.heldBack.Store(&heldBack{err, priority})
		}
	}
}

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
// nothing to serve is. Such a read, having waited for it, should begin its own.
func (l *Load) Outranked() bool {
	held := l.held()
	return held != nil && held.priority > pace.Read
}

// isHeldBack reports whether an error says nothing of the key, only that the origin was spared.
func isHeldBack(err error) bool {
	return errors.Is(err, pace.ErrRateLimited) || errors.Is(err, pace.ErrOriginDown)
}
