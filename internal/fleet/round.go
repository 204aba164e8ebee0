package fleet

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/protect"
	"github.com/larder-cache/larder/store"
)

const (
	minRetryPause = 25 * time.Millisecond
	maxRetryPause = 500 * time.Millisecond
	never         = time.Duration(math.MaxInt64)
)

// A round is one call of Sync.
type round struct {
	number  uint64
	sentAt  Instant
	request store.Request
	tickets []*Ticket
	// resent are the marks that it has taken from those that were unsent.
	resent ledger.Set
	// askers counts, for each tag, the tickets and unsent marks that have it.
	askers map[store.Tag]int
}

func (f *Follower) follow() {
	timer := time.NewTimer(never)
	defer timer.Stop()
	for f.open.Err() == nil {
		f.mu.Lock()
		pause := f.untilNextRound()
		f.mu.Unlock()
		if pause <= 0 {
			f.sync(f.open)
			continue
		}
		timer.Reset(pause)
		select {
		case <-f.wake:
		case <-timer.C:
		case <-f.open.Done():
		}
	}
	f.leave()
}

func (f *Follower) untilNextRound() time.Duration {
	now := f.Now()
	switch l := &f.lease; {
	case len(f.tickets) > 0:
		return 0
	case f.failures > 0:
		return f.failedAt + min(minRetryPause<<min(f.failures-1, 8), maxRetryPause) - now
	case f.asked || f.late == 1 || len(f.unsent) > 0 || (l.id != "" && l.acknowledged < f.place.Load().position):
		return 0
	case l.id != "" || f.late > 0:
		return min(f.sentAt+renewEvery-now, f.untilNextPoll(now))
	default:
		return f.untilNextPoll(now)
	}
}

// leave makes the last rounds, unless they could only time out.
func (f *Follower) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), f.patience())
	defer cancel()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lease.wanted = false
	f.distrust(f.Now())
	for ok := !f.frozen(); ok && (f.lease.id != "" || len(f.tickets)+len(f.unsent) > 0); {
		f.mu.Unlock()
		ok = f.sync(ctx)
		f.mu.Lock()
	}
	f.failAll(nil, ErrClosed)
	f.left = true
	if n := len(f.unsent); n > 0 {
		f.lost = fmt.Errorf("larder: closed with invalidations of %d tags that the ledger never got", n)
		f.Log.Error(f.lost.Error())
	}
}

// sync makes one round, and reports whether it was answered.
func (f *Follower) sync(ctx context.Context) bool {
	r := f.beginRound()
	ctx, cancel := context.WithTimeout(ctx, f.patience())
	defer cancel()
	ended := false
	overdue := time.AfterFunc(f.Timeout, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if !ended {
			f.roundOverdue()
		}
	})
	defer overdue.Stop()

	var update store.Update
	call := func() (err error) {
		update, err = f.Shared.Sync(ctx, f.Name, r.request)
		return err
	}
	err := protect.Call(call)
	if err != nil && ctx.Err() == nil && f.failures == 0 {
		// A connection that broke while it was idle fails once. Marking twice does no harm.
		err = protect.Call(call)
	}
	switch {
	case err == nil:
		err = check(update)
	case ctx.Err() != nil && !errors.Is(err, ctx.Err()):
		err = fmt.Errorf("%w: %w", ctx.Err(), err)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	ended = true
	if err != nil {
		f.roundFailed(r, err)
	} else {
		f.roundAnswered(r, update)
	}
	f.wakeReaders()
	return err == nil
}

func check(u store.Update) error {
	last := u.From
	for _, mark := range u.Marks {
		if mark.Position <= u.From || mark.Position < last {
			return errors.New("its marks are out of order")
		}
		last = mark.Position
	}
	if u.Epoch == 0 || last > u.Through || u.Through > u.Head {
		return errors.New("its answer contradicts itself")
	}
	return nil
}

func (f *Follower) beginRound() *round {
	f.mu.Lock()
	defer f.mu.Unlock()
	at := f.place.Load()
	f.rounds++
	f.asked, f.sentAt = false, f.Now()
	r := &round{number: f.rounds, sentAt: f.sentAt, request: store.Request{Epoch: at.epoch, Position: at.position}}
	f.lease.fill(f, &r.request, r.sentAt)
	f.takeMarks(r)
	return r
}

func (f *Follower) roundAnswered(r *round, update store.Update) {
	f.roundTrip = f.Now() - r.sentAt
	if at := f.place.Load(); update.Epoch == at.epoch {
		own := min(1, uint64(len(r.request.Hard)+len(r.request.Soft)))
		f.behind = max(f.behind, update.Head-min(update.Head, at.position+own))
	}
	f.apply(update)
	leased := r.request.Lease != "" && !r.request.Release
	if leased {
		if f.lease.acknowledged = r.request.Position; update.Epoch != r.request.Epoch {
			f.lease.acknowledged = update.Head
		}
	}
	caughtUp := update.Through == update.Head
	if caughtUp {
		f.caughtUp, f.heardAt, f.sureUntil = r.number, r.sentAt, max(f.sureUntil, r.sentAt)
	} else {
		// A page lacks the marks that later ones have replaced, yet the next round acknowledges it.
		f.distrust(f.Now())
	}
	if caughtUp && leased {
		// After the marks: a reader that finds the lease finds them too.
		f.sureUntil = r.sentAt + leaseTrust
		f.trustedUntil.Store(int64(f.sureUntil))
	}
	f.asked = f.asked || !caughtUp || (f.lease.wanted && !leased)
	f.marksSent(r, update)

	if f.failures > 0 {
		f.Log.Info("larder: the ledger can be reached again")
	}
	f.failures, f.failure = 0, nil
	if f.late++; f.Now()-r.sentAt <= f.Timeout {
		f.late = 0
	}
	// Not before: readers would wait in vain again, or the store may hold values that only this node knows to be invalid.
	if caughtUp && f.late == 0 && len(f.unsent) == 0 {
		f.unreachable.Store(false)
	}
}

func (f *Follower) roundFailed(r *round, err error) {
	if f.open.Err() != nil && errors.Is(err, context.Canceled) {
		// Close has cut it short, and the last round takes its marks.
		f.tickets = append(r.tickets, f.tickets...)
		f.unsent.Merge(r.resent, f.MaxUnsent)
		return
	}
	if f.failures == 0 {
		f.Log.Error("larder: the ledger cannot be reached, so this node is cut off", "error", err)
	}
	f.failures, f.failure, f.failedAt = f.failures+1, err, f.Now()
	f.unreachable.Store(true)
	f.unsent.Merge(r.resent, f.MaxUnsent)
	f.failAll(r.tickets, cutOff(err))
}
