// Package fleet keeps a node's own ledger in step with a shared one. It holds the
// node's lease, sends its marks and waits for the other nodes to have them.
//
// One goroutine makes every call of Sync, so all that has gathered during one
// round trip shares the next.
package fleet

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/store"
)

// Instant is a time on the node's monotonic clock.
type Instant = time.Duration

// Options configure a Follower.
type Options struct {
	Shared store.Ledger
	Name   string
	Local  *ledger.Ledger

	// Timeout is the longest that a read waits for the shared ledger.
	Timeout   time.Duration
	Leaseless bool
	// MaxUnsent is the most tags that wait for the ledger to come back.
	MaxUnsent int

	Now func() Instant
	// Reads returns a number that changes whenever the cache is read.
	Reads func() int64
	// Marked is called after marks have been added to Local.
	Marked func()
	Log    *slog.Logger
}

// Follower is one node's part in a shared ledger.
type Follower struct {
	Options
	// trustedUntil belongs to the engine, whose every hit reads it.
	trustedUntil *atomic.Int64
	place        atomic.Pointer[place]
	// unreachable is set from when a round is overdue or has failed until the node has caught up.
	unreachable atomic.Bool

	wake    chan struct{}
	open    context.Context // ends with Close
	shut    context.CancelFunc
	running sync.WaitGroup

	// mu is held for every change to Local, so that place stays true of it.
	mu sync.Mutex
	// rounds counts those that have been sent, and caughtUp is the last that reached the head.
	rounds, caughtUp uint64
	// roundEnded is closed, if there is one, when a round ends or is overdue.
	roundEnded chan struct{}
	// asked is set if a reader or the doorbell wants another round.
	asked bool
	// sureUntil is the last time at which the node was known to have every mark.
	sureUntil Instant
	// sentAt is when the last round was sent, and heardAt when the last that caught up was.
	sentAt, heardAt Instant
	// whole is the last position that was the head. Up to there, no mark had been replaced unseen.
	whole uint64

	// roundTrip is what the last answered round took, and behind the most marks that one has brought since Lag was called.
	roundTrip time.Duration
	behind    uint64

	// late counts the rounds in a row that were answered after the timeout.
	late     int
	failures int
	failure  error
	failedAt Instant

	lease   lease
	tickets []*Ticket  // waiting to be sent
	unsent  ledger.Set // made on this node, and not in the shared ledger
	awaited []*Ticket  // sent, and waiting for other nodes, by position
	// acknowledged is the highest position that every lease is known to have.
	acknowledged uint64
	// left is set once the last round has been made.
	left bool
	lost error
	// warnAt is when slowness may next be logged.
	warnAt Instant
}

// Start begins to follow. The node may answer from memory while its clock shows less than trustedUntil.
func Start(o Options, trustedUntil *atomic.Int64) *Follower {
	f := &Follower{Options: o, trustedUntil: trustedUntil, wake: make(chan struct{}, 1)}
	f.open, f.shut = context.WithCancel(context.Background())
	f.place.Store(new(place))
	trustedUntil.Store(0)
	// The first round shows early that a store is down, and starts a new ledger's first lease period.
	f.asked = !o.Leaseless
	f.running.Go(f.follow)
	return f
}

// Close gives the lease up, and tries once more to send what is unsent. It fails if some of that is lost.
func (f *Follower) Close() error {
	f.shut()
	f.running.Wait()
	return f.lost
}

// Reachable reports whether the ledger is answering in time.
func (f *Follower) Reachable() bool { return !f.unreachable.Load() }

// Confirm reports whether the node has every mark of an invalidation that had
// returned by the time now. If not, it also returns the last time for which it had.
// It waits for a round trip if the node has no lease, unless it is cut off.
func (f *Follower) Confirm(ctx context.Context, now Instant) (since Instant, confirmed bool) {
	return f.confirm(ctx, now, true)
}

// CatchUp is Confirm for every mark that had been made by now, which no lease vouches for.
func (f *Follower) CatchUp(ctx context.Context, now Instant) (since Instant, confirmed bool) {
	return f.confirm(ctx, now, false)
}

func (f *Follower) confirm(ctx context.Context, now Instant, leaseWillDo bool) (since Instant, confirmed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// A round that is under way may have been answered before now.
	needed := f.rounds + 1
	f.lease.want(f, now)
	// The wait needs no timer: it ends with the first round that is overdue.
	for f.caughtUp < needed && (!leaseWillDo || now >= Instant(f.trustedUntil.Load())) {
		if f.unreachable.Load() || f.open.Err() != nil || ctx.Err() != nil {
			return min(f.sureUntil, now), false
		}
		if f.rounds < needed {
			f.ask()
		}
		if f.roundEnded == nil {
			f.roundEnded = make(chan struct{})
		}
		ended := f.roundEnded
		f.mu.Unlock()
		select {
		case <-ended:
		case <-ctx.Done():
		case <-f.open.Done():
		}
		f.mu.Lock()
	}
	return 0, true
}

func (f *Follower) ask() {
	f.asked = true
	f.nudge()
}

func (f *Follower) nudge() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

func (f *Follower) roundOverdue() {
	if now := f.Now(); !f.unreachable.Swap(true) && now >= f.warnAt {
		f.warnAt = now + time.Minute
		f.Log.Warn("larder: the ledger did not answer within the store's timeout, so it is skipped until it does", "timeout", f.Timeout)
	}
	f.wakeReaders()
}

func (f *Follower) wakeReaders() {
	if f.roundEnded != nil {
		close(f.roundEnded)
		f.roundEnded = nil
	}
}

// patience is how long a round may take before it has failed.
func (f *Follower) patience() time.Duration {
	return max(f.Timeout, min(f.Timeout, 300*time.Millisecond)*10)
}

// frozen reports whether the ledger has just let a round time out, so that the next is not worth waiting for.
func (f *Follower) frozen() bool {
	return errors.Is(f.failure, context.DeadlineExceeded) && f.Now()-f.failedAt < maxRetryPause+2*f.patience()
}

// Status describes a follower.
type Status struct {
	State    string
	Position uint64
	Unsent   int
}

// Status returns a snapshot.
func (f *Follower) Status() Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	status := Status{State: "idle", Position: f.place.Load().position, Unsent: len(f.unsent)}
	switch {
	case f.unreachable.Load():
		status.State = "cut off"
	case f.Leaseless:
		status.State = "leaseless"
	case f.Now() < Instant(f.trustedUntil.Load()):
		status.State = "leased"
	}
	return status
}

// Lag returns the time of the last round trip, and how many positions the node has been behind at most since the last call.
func (f *Follower) Lag() (roundTrip time.Duration, behind uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	behind, f.behind = f.behind, 0
	return f.roundTrip, behind
}
