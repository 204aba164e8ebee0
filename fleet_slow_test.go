package larder_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/store"
)

// laggy is a store that answers late, or is full.
type laggy struct {
	store.Shared
	sync, lock atomic.Int64
	lockBytes  atomic.Int64
	full       atomic.Bool
}

func (l *laggy) Sync(ctx context.Context, name string, r store.Request) (store.Update, error) {
	u, err := l.Shared.Sync(ctx, name, r)
	time.Sleep(time.Duration(l.sync.Load()))
	return u, err
}

func (l *laggy) Lock(ctx context.Context, locks []store.Lock) ([]store.Locked, error) {
	a, err := l.Shared.Lock(ctx, locks)
	for _, x := range a {
		l.lockBytes.Add(int64(len(x.Value)))
	}
	time.Sleep(time.Duration(l.lock.Load()))
	return a, err
}

func (l *laggy) Write(ctx context.Context, writes []store.Write) error {
	if !l.full.Load() {
		return l.Shared.Write(ctx, writes)
	}
	for i := range writes {
		writes[i].Value = nil
	}
	return errors.Join(l.Shared.Write(ctx, writes), errors.New("out of memory"))
}

func (f *fleet) joinLaggy(config larder.Config) (*node, *laggy) {
	l := &laggy{Shared: f.shared}
	n := &node{f: f, link: newLink(l)}
	config.Store = n.link
	n.Cache, n.q = f.node(f.T, config, f.policy)
	return n, l
}

func TestLoadIsStampedWhenItsTurnComes(t *testing.T) {
	inFleet(t, "one invalidation", minute, func(f *fleet) {
		nodes := []*node{f.join(), f.join(), f.join(), f.join()}
		f.slow(time.Second)
		began := time.Now()
		answers := startAll(f, 1, nodes...)
		pass(100 * time.Millisecond)
		f.set("v2")
		nodes[0].invalidate("t")
		for _, a := range answers {
			<-a
		}
		took := time.Since(began)
		pass(10 * trip)
		if f.count() > 2 {
			f.Errorf("%d loads, last reader took %v, store has %d keys", f.count(), took, len(f.shared.Keys()))
		}
	})
}

func TestWaitForAnotherNodeSparesTheDeadline(t *testing.T) {
	inFleet(t, "not found", minute, func(f *fleet) {
		c := larder.Config{LoadTimeout: 5 * time.Second}
		a, b := f.joinWith(c), f.joinWith(c)
		f.slow(3 * time.Second)
		f.fail(larder.ErrNotFound)
		for _, answer := range startAll(f, 1, a, b) {
			wantError(f, (<-answer).Err, larder.ErrNotFound)
		}
	})
	inFleet(t, "dead holder", minute, func(f *fleet) {
		c := larder.Config{LoadTimeout: time.Second}
		a, b := f.joinWith(c), f.joinWith(c)
		f.slow(500 * time.Millisecond)
		start(f.Context(), a.q, "k")
		pass(100 * time.Millisecond)
		a.cut(frozen)
		f.slow(0)
		got := get(f.Context(), b.q, "k")
		if got.Err != nil {
			f.Errorf("b: %v; origin calls in all: %d", got.Err, f.count())
		}
	})
}

func TestLateAnswersLeaveNoLock(t *testing.T) {
	inFleet(t, "one late answer to Lock", minute, func(f *fleet) {
		a, l := f.joinLaggy(larder.Config{})
		b := f.join()
		l.lock.Store(int64(60 * time.Millisecond))
		a.reads(larder.Miss, "v1")
		l.lock.Store(0)
		pass(200 * time.Millisecond)
		within(f, "b's read", timed(func() { get(f.Context(), b.q, "k") }), 0, 200*time.Millisecond)
	})
	inFleet(t, "one late answer to Sync", minute, func(f *fleet) {
		a, l := f.joinLaggy(larder.Config{})
		b := f.join()
		f.slow(560 * time.Millisecond)
		first := start(f.Context(), a.q, "k")
		pass(100 * time.Millisecond)
		f.slow(0)
		l.sync.Store(int64(100 * time.Millisecond))
		<-first
		l.sync.Store(0)
		pass(200 * time.Millisecond)
		same(f, "state", a.state(), "leased")
		within(f, "b's read", timed(func() { get(f.Context(), b.q, "k") }), 0, 200*time.Millisecond)
	})
}

func TestSlowLedger(t *testing.T) {
	inFleet(t, "costs a leaseless node one wait", revalid, func(f *fleet) {
		a, l := f.joinLaggy(larder.Config{Leaseless: true})
		a.reads(larder.Miss, "v1")
		l.sync.Store(int64(80 * time.Millisecond))
		var waited time.Duration
		unconfirmed := 0
		for range 100 {
			waited += timed(func() {
				if errors.Is(get(f.Context(), a.q, "k").Cause, larder.ErrUnconfirmed) {
					unconfirmed++
				}
			})
			pass(100 * time.Millisecond)
		}
		if waited > 10*storeTimeout {
			f.Errorf("100 reads waited %v, and %d were unconfirmed", waited, unconfirmed)
		}
	})
	inFleet(t, "that is in time does not cut a leaseless node off", minute, func(f *fleet) {
		a, l := f.joinLaggy(larder.Config{Leaseless: true})
		a.reads(larder.Miss, "v1")
		l.sync.Store(int64(30 * time.Millisecond))
		var all sync.WaitGroup
		for range 200 {
			all.Go(func() { get(f.Context(), a.q, "k") })
			pass(5 * time.Millisecond)
		}
		all.Wait()
		pass(time.Second)
		f.loads(1)
	})
}

func TestSecondExpiryOnALaterPageLengthensNoWindow(t *testing.T) {
	for name, filler := range map[string]int{"control, one page": 10, "two pages": 1500} {
		inFleet(t, name, larder.Policy{MaxAge: time.Hour, StaleIfError: 10 * time.Minute}, func(f *fleet) {
			a, idle := f.join(), f.join()
			idle.reads(larder.Miss, "v1")
			pass(time.Minute)
			noError(f, a.Expire(f.Context(), "t"))
			a.invalidate(numbered(filler)...)
			pass(30 * time.Minute)
			noError(f, a.Expire(f.Context(), "t"))
			f.fail(errDown)
			wantFailure(f, get(f.Context(), idle.q, "k"), errDown)
		})
	}
}

func TestSecondLossOfTheLedgerLengthensNoWindow(t *testing.T) {
	for name, losses := range map[string]int{"control, one": 1, "two": 2} {
		inFleet(t, name, larder.Policy{MaxAge: time.Hour, StaleIfError: time.Minute}, func(f *fleet) {
			a := f.join()
			a.reads(larder.Miss, "v1")
			a.cut(refused)
			pass(30*time.Minute + time.Second)
			f.set("v2")
			for range losses {
				f.shared.Restart()
				a.heal()
				pass(time.Second)
				get(f.Context(), a.q, "other")
			}
			a.reads(larder.Miss, "v2")
		})
	}
}

func TestInvalidateKeepsItsDeadlineWithAFrozenStore(t *testing.T) {
	inFleet(t, "Invalidate", minute, func(f *fleet) {
		a := f.joinWith(larder.Config{StoreTimeout: 500 * time.Millisecond})
		a.reads(larder.Miss, "v1")
		a.cut(frozen)
		ctx, cancel := context.WithTimeout(f.Context(), 20*time.Millisecond)
		defer cancel()
		within(f, "Invalidate", timed(func() { wantError(f, a.Invalidate(ctx, "t"), context.DeadlineExceeded) }), 0, 20*time.Millisecond)
		a.reads(larder.Miss, "v1")
	})
}

func TestLargeOldValueSlowsThePolls(t *testing.T) {
	inFleet(t, "invalidated", minute, func(f *fleet) {
		a := f.join()
		b, l := f.joinLaggy(larder.Config{})
		var text strings.Builder
		for i := range 20000 {
			text.WriteString(time.Duration(i * i * 7919).String())
		}
		f.set(text.String())
		get(f.Context(), a.q, "k")
		pass(10 * trip)
		size, _, _ := f.shared.Get(f.Context(), f.shared.Keys()[0])
		a.invalidate("t")
		f.slow(2 * time.Second)
		start(f.Context(), a.q, "k")
		pass(10 * trip)
		get(f.Context(), b.q, "k")
		if n := l.lockBytes.Load() / int64(len(size)); n > 15 {
			f.Errorf("a value of %d bytes was fetched %d times", len(size), n)
		}
	})
}

func TestReadDuringCloseTakesNoLease(t *testing.T) {
	inFleet(t, "one read during Close", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		a.reads(larder.Miss, "v1")
		a.cut(refused)
		wantError(f, a.Invalidate(f.Context(), numbered(1500)...), larder.ErrCutOff)
		a.heal()
		before := a.made("Sync")
		go func() { time.Sleep(trip); get(f.Context(), a.q, "k") }()
		took := timed(func() { a.Close() })
		if wait := b.invalidate("t"); wait > 10*trip {
			f.Errorf("Close took %v and %d Syncs; the next Invalidate took %v", took, a.made("Sync")-before, wait)
		}
	})
}

func TestFullStoreMakesNoQueueOfNodes(t *testing.T) {
	inFleet(t, "once each has been refused", minute, func(f *fleet) {
		var nodes []*node
		for range 4 {
			n, l := f.joinLaggy(larder.Config{})
			l.full.Store(true)
			get(f.Context(), n.q, "other")
			nodes = append(nodes, n)
		}
		pass(4 * trip)
		f.slow(time.Second)
		within(f, "the reads", timed(func() {
			for _, answer := range startAll(f, 1, nodes...) {
				want(f, <-answer, larder.Miss, "v1")
			}
		}), time.Second, time.Second+20*trip)
	})
}

func TestClosingANode(t *testing.T) {
	inFleet(t, "finishes a refresh, so that the next run has its value", revalid, func(f *fleet) {
		f.join().reads(larder.Miss, "v1")
		pass(2 * time.Minute)
		f.set("v2")
		f.slow(time.Second)
		tool := f.join()
		tool.reads(larder.Stale, "v1")
		noError(f, tool.Close())
		f.join().reads(larder.Hit, "v2")
	})

	inFleet(t, "reports the invalidations that it loses", minute, func(f *fleet) {
		n := f.join()
		n.cut(refused)
		wantError(f, n.Invalidate(f.Context(), "t"), larder.ErrCutOff)
		wantMention(f, n.Close(), "never got")
	})
}

func TestFailureOnAnotherNode(t *testing.T) {
	inFleet(t, "brings its tags, and not the secrets of its URL", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		f.slow(time.Second)
		f.fail(errors.New(`Get "https://ann:hunter2@api.test/x?token=hunter2": reset`))
		start(f.Context(), a.q, "k")
		pass(10 * trip)
		outer := larder.Define(b.Cache, "outer", minute, func(ctx context.Context, _ string) (string, error) {
			return get(ctx, b.q, "k").Summary(), nil
		})
		want(f, get(f.Context(), outer, "k"), larder.Miss, `none: larder: the load failed on another node: Get "https://***@api.test/x?***": reset`)
		a.invalidate("t:k")
		same(f, "status", get(f.Context(), outer, "k").Status, larder.Miss)
	})

	inFleet(t, "is shared if it is a timeout", minute, func(f *fleet) {
		f.slow(time.Hour)
		for _, answer := range startAll(f, 1, f.join(), f.join(), f.join()) {
			wantError(f, (<-answer).Err, context.DeadlineExceeded)
		}
		f.loads(1)
	})
}

func TestValueThatAgesWhileItsRefreshWaitsForTheLedgerIsNoMiss(t *testing.T) {
	inFleet(t, "for a later reader", larder.Policy{MaxAge: 100 * time.Millisecond}, func(f *fleet) {
		n := f.join()
		f.slow(20 * time.Millisecond)
		go n.q.Refresh(f.Context(), "k") //nolint:errcheck // the other reader's answer is what counts
		pass(15 * time.Millisecond)
		n.cut(frozen)
		pass(300 * time.Millisecond)
		f.set("v2")
		n.reads(larder.Miss, "v2")
	})
}
