package engine

import (
	"context"
	"errors"
	"time"

	"github.com/larder-cache/larder/internal/pace"
)

// This file is the part of a read that waits for a load.

// await waits for the reading's load, and reports whether that has answered it.
func (r *reader) await(reading *Reading) (answered bool) {
	load := reading.load
	// A leader's wait is recorded by run, but not before it has the load's turn in the fleet.
	if outer := r.scope.Trace; outer != nil && (reading.role == Waiter || r.shared != nil) && !load.Ended() {
		if r.waits.add(outer, load) {
			defer r.waits.remove(outer, load)
		} else if reading.role == Waiter {
			reading.alone = true
			return false
		}
	}
	if r.giveUpOn(reading) {
		return true
	}
	if reading.role == Waiter {
		// A read loads for itself if it may not have the result, or if it wants a
		// load of its own and has let one pass. After a mark it waits once more at
		// most, because the next load begins after seen.
		switch {
		case r.need == NeedReload:
			reading.alone, reading.waited = reading.waited, true
			return false
		case load.Exclusive():
			reading.alone = true
			return false
		case !load.Suits(&r.view):
			return false
		}
	}
	switch entry, now := load.entry, r.Now(); {
	case load.err != nil && r.outranks(reading):
		reading.insistent = true
		return false
	case load.err != nil:
		return r.fail(reading, load.err)
	case load.fromStore:
		answered = r.serve(reading, entry, now)
		reading.FromStore = answered
		return answered
	case load.ticket.Load() != nil && reading.role == Waiter && entry.arrived < reading.joinedAt:
		// The load had its value already, and was only waiting for the ledger: the value has aged since.
		return r.serve(reading, entry, now)
	case load.inherited.Status != 0:
		reading.Answer = load.inherited
		reading.Entry = entry
	case load.transient || load.Exclusive():
		reading.Answer = Answer{Entry: entry, Status: Bypass, Age: entry.Age(now)}
	default:
		reading.Answer = Answer{Entry: entry, Status: Miss, Age: entry.Age(now)}
	}
	return true
}

// outranks reports whether a reading has nothing to serve, and so deserves more of the budget than the load that was denied it.
func (r *reader) outranks(reading *Reading) bool {
	load := reading.load
	if !IsHeldBack(load.err) || !load.Outranked() || r.warming || (reading.insistent && reading.role == Leader) {
		return false
	}
	now := r.Now()
	found := r.LookupAt(reading.Key, now)
	stale, _ := r.source.Excuses(load.err)
	return (found == nil || !stale || !r.view.ServableOnError(found, now)) && r.scope.Trace.Demand().Priority <= pace.Read
}

// giveUpOn waits for the reading's load to end. It answers the reading instead,
// and says so, if the caller leaves or the soft timeout passes.
func (r *reader) giveUpOn(reading *Reading) bool {
	var slow <-chan time.Time
	mayStandIn := reading.found != nil || reading.load.codec != nil // the load may bring one from the store
	if timeout := r.source.SoftTimeout; timeout > 0 && mayStandIn && r.need == NeedServable {
		// Counted from the load's beginning, so that not every caller waits it out.
		timer := time.NewTimer(timeout - (r.Now() - reading.load.began))
		defer timer.Stop()
		slow = timer.C
	}
	for !reading.load.Ended() {
		select {
		case <-reading.load.done:
		case <-r.ctx.Done():
			err := r.ctx.Err()
			if held, ok := errors.AsType[*pace.Limited](reading.load.HeldBack()); ok && errors.Is(err, context.DeadlineExceeded) {
				err = pace.Counted(held.RetryAfter, err)
			}
			return r.fail(reading, err)
		case <-slow:
			if r.standIn(reading, ErrSlow) {
				return true
			}
		}
	}
	return false
}

// fail answers a reading that got no value from a load.
func (r *reader) fail(reading *Reading, err error) (answered bool) {
	reading.Answer = Answer{Err: err}
	// A read that is made for the load's sake wants its error, and a caller that
	// has gone away is not an origin that has failed.
	if r.need == NeedReload || r.need == NeedLasting || r.Closed() || errors.Is(r.ctx.Err(), context.Canceled) {
		return true
	}
	stale, fallback := r.source.Excuses(err)
	if stale && !r.scope.Bypass && r.standIn(reading, err) {
		return true
	}
	if fallback {
		reading.Status = Fallback
	}
	return true
}

// standIn answers with a stored entry, if one may stand in for a load. It looks
// the key up again because the old entry may have been invalidated during the wait.
func (r *reader) standIn(reading *Reading, cause error) bool {
	now := r.Now()
	found := r.LookupAt(reading.Key, now)
	switch {
	case found == nil || !r.view.ServableOnError(found, now):
		return false
	case r.view.Fresh(found, now):
		reading.Answer = Answer{Entry: found, Status: Hit, Age: found.Age(now)}
	default:
		reading.Answer = Answer{Entry: found, Status: Stale, Age: found.Age(now), Err: r.view.Cause(found, cause)}
	}
	return true
}
