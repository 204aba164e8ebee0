package fleet

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/larder-cache/larder/internal/protect"
	"github.com/larder-cache/larder/store"
)

const (
	// leaseTrust is how long after asking for a lease a node relies on it. The
	// rest of the period allows for clocks that run at different rates.
	leaseTrust = store.LeasePeriod * 19 / 20
	renewEvery = store.LeasePeriod / 4
	// idleAfter is how long a node that is not read keeps its lease. Every invalidation has to wait for it until then.
	idleAfter = 10 * time.Second
)

// A lease is the node's right to answer from memory without asking.
type lease struct {
	wanted bool
	// id is empty if the ledger has no lease of this node's. It is never used again
	// once it has been released, or a release that was delayed could end a later lease.
	id string
	// acknowledged is the position that the ledger has for it.
	acknowledged  uint64
	stopListening context.CancelFunc

	reads    int64
	lastRead Instant
}

func (l *lease) want(f *Follower, now Instant) {
	l.wanted, l.lastRead = !f.Leaseless && f.open.Err() == nil, now
}

// fill says in a request what is to become of the lease.
func (l *lease) fill(f *Follower, request *store.Request, now Instant) {
	if l.wanted && now-l.lastRead >= renewEvery {
		if reads := f.Reads(); reads != l.reads {
			l.reads, l.lastRead = reads, now
		}
		l.wanted = now-l.lastRead < idleAfter
	}
	switch {
	case !l.wanted && l.id != "":
		// Before the ledger hears of it: invalidations stop waiting for this node then.
		f.distrust(now)
		l.stopListening()
		request.Lease, request.Release, l.id = l.id, true, ""
	case !l.wanted:
	case f.failures > 1 && now >= Instant(f.trustedUntil.Load()):
		// If only the answers are being lost, a lease that is renewed and never
		// acknowledges anything would hold up every invalidation in the fleet.
	default:
		if l.id == "" {
			var ctx context.Context
			ctx, l.stopListening = context.WithCancel(f.open)
			l.id = rand.Text()
			f.running.Go(func() { f.listen(ctx) })
		}
		request.Lease = l.id
	}
}

func (f *Follower) distrust(now Instant) {
	f.trustedUntil.Store(0)
	f.sureUntil = min(f.sureUntil, now)
}

// listen keeps the doorbell connected. Without it, marks arrive with each renewal.
func (f *Follower) listen(ctx context.Context) {
	for pause := minRetryPause; ; pause = min(2*pause, maxRetryPause) {
		began := f.Now()
		err := protect.Call(func() error { return f.Shared.Listen(ctx, f.Name, f.ring) })
		if ctx.Err() != nil {
			return
		}
		f.Log.Debug("larder: the ledger's notifications have stopped", "error", err)
		if f.Now()-began > maxRetryPause {
			pause = minRetryPause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// ring takes what the doorbell says. It can add marks, but only a round extends the lease.
func (f *Follower) ring(update store.Update) {
	f.mu.Lock()
	defer f.mu.Unlock()
	at := f.place.Load()
	if update.Epoch == 0 || update.Epoch != at.epoch {
		f.ask()
		return
	}
	f.acknowledge(update)
	switch {
	case update.Head <= at.position:
	case update.From <= at.position && update.Through == update.Head:
		f.apply(update)
		f.nudge()
	default:
		f.ask()
	}
}
