package larder_test

import (
	"context"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/store"
)

func TestInvalidationAcrossAFleet(t *testing.T) {
	for name, invalidate := range map[string]func(context.Context, *node) error{
		"a tag":      func(ctx context.Context, n *node) error { return n.Invalidate(ctx, "t:k") },
		"a key":      func(ctx context.Context, n *node) error { return n.q.Delete(ctx, "k") },
		"a query":    func(ctx context.Context, n *node) error { return n.q.Clear(ctx) },
		"everything": func(ctx context.Context, n *node) error { return n.Invalidate(ctx, larder.Everything) },
		"many tags":  func(ctx context.Context, n *node) error { return n.Invalidate(ctx, append(numbered(2500), "t")...) },
	} {
		inFleet(t, name+" is gone from every node when the call returns", resilient, func(f *fleet) {
			a, b, leaseless := f.join(), f.join(), f.joinWith(larder.Config{Leaseless: true})
			a.reads(larder.Miss, "v1")
			b.reads(larder.Hit, "v1")
			leaseless.reads(larder.Hit, "v1")
			f.fail(errDown)
			noError(f, invalidate(f.Context(), a))
			for _, n := range []*node{b, leaseless, a, f.join()} {
				wantFailure(f, get(f.Context(), n.q, "k"), errDown)
			}
		})
	}

	inFleet(t, "it takes about two round trips", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		a.reads(larder.Miss, "v1")
		b.reads(larder.Hit, "v1")
		within(f, "Invalidate", a.invalidate("t"), 4*trip, 4*trip)
	})

	for name, how := range map[string]fault{"frozen": frozen, "deaf": deaf, "refused": refused} {
		inFleet(t, "it waits once for the lease of a node whose link is "+name, revalid, func(f *fleet) {
			a, b := f.join(), f.join()
			a.reads(larder.Miss, "v1")
			b.reads(larder.Hit, "v1")
			b.cut(how)
			f.set("v2")
			within(f, "Invalidate", a.invalidate("t"), store.LeasePeriod*9/10, store.LeasePeriod+4*trip)
			b.readsUnconfirmed("v1")
			pass(2 * store.LeasePeriod)
			within(f, "the next Invalidate", a.invalidate("other"), 0, 4*trip)

			b.heal()
			pass(2 * time.Second)
			same(f, "state", b.state(), "leased")
			b.reads(larder.Miss, "v2")
		})
	}

	inFleet(t, "a node that misses the doorbell has the mark with its next renewal", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		b.reads(larder.Miss, "v1")
		b.cut(silent)
		f.set("v2")
		within(f, "Invalidate", a.invalidate("t"), 100*time.Millisecond, time.Second)
		b.reads(larder.Miss, "v2")
	})

	inFleet(t, "a context ends the wait but not the invalidation", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		b.reads(larder.Miss, "v1")
		b.cut(frozen)
		ctx, cancel := context.WithCancel(f.Context())
		cancel()
		wantError(f, a.Invalidate(ctx, "t"), context.Canceled)
		f.set("v2")
		a.reads(larder.Miss, "v2")
	})

	inFleet(t, "idle and closed nodes are not waited for", minute, func(f *fleet) {
		a, idle, closed := f.join(), f.join(), f.join()
		idle.reads(larder.Miss, "v1")
		pass(12 * time.Second)
		closed.reads(larder.Hit, "v1")
		closed.Close()
		same(f, "state", idle.state(), "idle")
		syncs := idle.made("Sync")
		f.set("v2")
		within(f, "Invalidate", a.invalidate("t"), 2*trip, 2*trip)
		pass(time.Second)
		same(f, "calls of the idle node", idle.made("Sync"), syncs)
		idle.reads(larder.Miss, "v2")
	})

	inFleet(t, "a node that only has hits keeps its lease", larder.Policy{MaxAge: time.Hour}, func(f *fleet) {
		a := f.join()
		a.reads(larder.Miss, "v1")
		for range 20 {
			pass(3 * time.Second)
			within(f, "a hit", timed(func() { want(f, get(f.Context(), a.q, "k"), larder.Hit, "v1") }), 0, 0)
		}
	})

	inFleet(t, "a load that races the invalidation is stored nowhere", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		f.slow(time.Second)
		racing := start(f.Context(), a.q, "k")
		pass(100 * time.Millisecond)
		f.set("v2")
		b.invalidate("t")
		late := start(f.Context(), b.q, "k")
		want(f, <-racing, larder.Miss, "v1")
		want(f, <-late, larder.Miss, "v2")
		pass(4 * trip)
		a.reads(larder.Hit, "v2")
		same(f, "loads at once", f.mostAtOnce(), 1)
	})

	inFleet(t, "a value falls with one that it read on another node", minute, func(f *fleet) {
		page := func(n *node) *textQuery {
			return larder.Define(n.Cache, "page", minute, func(ctx context.Context, key string) (string, error) {
				part, err := n.q.Get(ctx, key)
				return "<" + part.Value + ">", err
			})
		}
		a, b := f.join(), f.join()
		want(f, get(f.Context(), page(a), "k"), larder.Miss, "<v1>")
		want(f, get(f.Context(), page(b), "k"), larder.Hit, "<v1>")
		noError(f, a.q.Set(f.Context(), "k", "v2"))
		want(f, get(f.Context(), page(b), "k"), larder.Miss, "<v2>")
		f.loads(1)
	})

	inFleet(t, "caches with other names are left alone", minute, func(f *fleet) {
		a, other := f.join(), f.joinWith(larder.Config{Name: "other"})
		a.reads(larder.Miss, "v1")
		other.reads(larder.Miss, "v1")
		a.invalidate(larder.Everything)
		other.reads(larder.Hit, "v1")
	})

	inFleet(t, "deploys keep their values apart and invalidate each other", minute, func(f *fleet) {
		old, next := f.joinWith(larder.Config{Deploy: "1"}), f.joinWith(larder.Config{Deploy: "2"})
		old.reads(larder.Miss, "v1")
		next.reads(larder.Miss, "v1")
		noError(f, next.q.Set(f.Context(), "k", "v2"))
		f.set("v2")
		old.reads(larder.Miss, "v2")
	})
}

func TestExpiryAcrossAFleet(t *testing.T) {
	policy := larder.Policy{MaxAge: time.Hour, StaleIfError: 10 * time.Minute}

	inFleet(t, "the old value stands in on every node, until the window ends", policy, func(f *fleet) {
		a, b := f.join(), f.join()
		a.reads(larder.Miss, "v1")
		b.reads(larder.Hit, "v1")
		pass(30 * time.Minute)
		noError(f, a.Expire(f.Context(), "t"))
		f.fail(errDown)
		pass(9 * time.Minute)
		nodes := []*node{a, b, f.join()}
		for _, n := range nodes {
			wantError(f, n.reads(larder.Stale, "v1").Cause, errDown)
		}
		pass(time.Minute)
		for _, n := range append(nodes, f.join()) {
			wantFailure(f, get(f.Context(), n.q, "k"), errDown)
		}
	})

	inFleet(t, "a second expiry lengthens no window for nodes that missed the first", policy, func(f *fleet) {
		a, idle := f.join(), f.join()
		idle.reads(larder.Miss, "v1")
		pass(time.Minute)
		noError(f, a.Expire(f.Context(), "t"))
		pass(9 * time.Minute)
		noError(f, a.Expire(f.Context(), "t"))
		pass(2 * time.Minute)
		f.fail(errDown)
		for _, n := range []*node{idle, f.join()} {
			wantFailure(f, get(f.Context(), n.q, "k"), errDown)
		}
	})
}

func TestNewNodesAndTrimmedLedgers(t *testing.T) {
	inFleet(t, "a new node asks about entries older than its memory, and about no others", minute, func(f *fleet) {
		a := f.join()
		_, err := a.q.GetMany(f.Context(), []string{"k", "gone"})
		noError(f, err)
		a.invalidate("t:gone")
		b := f.join()
		b.reads(larder.Hit, "v1")
		same(f, "questions", b.made("Find"), 1)
		want(f, get(f.Context(), b.q, "gone"), larder.Miss, "v1")

		want(f, get(f.Context(), a.q, "new"), larder.Miss, "v1")
		pass(4 * trip)
		within(f, "a hit in the store", timed(func() { want(f, get(f.Context(), b.q, "new"), larder.Hit, "v1") }), 2*trip, 2*trip)
	})

	inFleet(t, "nothing from below the floor is served", revalid, func(f *fleet) {
		f.shared = memstore.New(10)
		a, idle := f.join(), f.join()
		idle.reads(larder.Miss, "v1")
		pass(12 * time.Second)
		f.fail(errDown)
		for _, tag := range append([]string{"t"}, numbered(20)...) {
			a.invalidate(tag)
		}
		for _, n := range []*node{idle, f.join()} {
			wantFailure(f, get(f.Context(), n.q, "k"), errDown)
		}
	})

	inFleet(t, "a node that is pages behind catches up before it answers", minute, func(f *fleet) {
		a, idle := f.join(), f.join()
		idle.reads(larder.Miss, "v1")
		want(f, get(f.Context(), idle.q, "kept"), larder.Miss, "v1")
		pass(12 * time.Second)
		f.set("v2")
		a.invalidate(append(numbered(3500), "t:k")...)
		idle.reads(larder.Miss, "v2")
		want(f, get(f.Context(), idle.q, "kept"), larder.Hit, "v1")
	})
}

func TestCutOff(t *testing.T) {
	cutOff := func(f *fleet) *node {
		n := f.join()
		n.reads(larder.Miss, "v1")
		n.cut(frozen)
		pass(store.LeasePeriod)
		same(f, "state", n.state(), "cut off")
		return n
	}

	inFleet(t, "what may be stale is served, and reloaded now and then", larder.Policy{MaxAge: time.Hour, StaleIfError: time.Hour}, func(f *fleet) {
		n := cutOff(f)
		f.set("v2")
		n.readsUnconfirmed("v1")
		f.loads(1)
		pass(10 * time.Second)
		n.readsUnconfirmed("v1")
		n.readsUnconfirmed("v2")
		f.loads(2)
	})

	inFleet(t, "only inside its window", larder.Policy{MaxAge: time.Hour, StaleIfError: time.Minute}, func(f *fleet) {
		n := cutOff(f)
		f.fail(errDown)
		pass(55 * time.Second)
		n.readsUnconfirmed("v1")
		wantError(f, n.reads(larder.Stale, "v1").Cause, errDown)
		pass(5 * time.Second)
		wantFailure(f, get(f.Context(), n.q, "k"), errDown)
	})

	inFleet(t, "a policy with no stale window goes to the origin, and joins no older load", minute, func(f *fleet) {
		n := cutOff(f)
		f.slow(time.Second)
		older := start(f.Context(), n.q, "k")
		f.set("v2")
		first, second := start(f.Context(), n.q, "k"), start(f.Context(), n.q, "k")
		want(f, <-older, larder.Miss, "v1")
		want(f, <-first, larder.Miss, "v2")
		want(f, <-second, larder.Miss, "v2")
		f.loads(3)
	})

	inFleet(t, "a value built from an unconfirmed one says so", revalid, func(f *fleet) {
		n := cutOff(f)
		outer, _ := larder.Get(f.Context(), n.Cache, "outer", minute, func(ctx context.Context) (string, error) {
			return get(ctx, n.q, "k").Value, nil
		})
		wantStale(f, outer, "v1", larder.ErrUnconfirmed)
	})

	inFleet(t, "an unconfirmed value is not offered for a conditional load", minute, func(f *fleet) {
		n := f.join()
		q := larder.Define(n.Cache, "conditional", minute, func(ctx context.Context, _ string) (string, error) {
			if _, _, ok := larder.Previous[string](ctx); ok {
				return "", larder.ErrNotModified
			}
			return f.read(ctx)
		})
		want(f, get(f.Context(), q, "k"), larder.Miss, "v1")
		n.cut(frozen)
		pass(store.LeasePeriod)
		f.set("v2")
		want(f, get(f.Context(), q, "k"), larder.Miss, "v2")
	})

	inFleet(t, "nothing is written to the store", minute, func(f *fleet) {
		n := cutOff(f)
		writes := n.made("Write")
		want(f, get(f.Context(), n.q, "other"), larder.Miss, "v1")
		wantError(f, n.q.Set(f.Context(), "k", "v2"), larder.ErrCutOff)
		same(f, "writes", n.made("Write"), writes)
	})

	inFleet(t, "invalidations apply here, fail, and are sent later", revalid, func(f *fleet) {
		n, other := cutOff(f), f.join()
		other.reads(larder.Hit, "v1")
		f.set("v2")
		within(f, "Invalidate", timed(func() { wantError(f, n.Invalidate(f.Context(), "t"), larder.ErrCutOff) }), 0, 0)
		n.reads(larder.Miss, "v2")
		same(f, "unsent", n.Stats().Ledger.Unsent, 1)
		other.reads(larder.Hit, "v1")
		n.heal()
		pass(2 * time.Second)
		same(f, "unsent", n.Stats().Ledger.Unsent, 0)
		other.reads(larder.Miss, "v2")
	})

	inFleet(t, "too many of them become one of everything", revalid, func(f *fleet) {
		n, other := cutOff(f), f.join()
		other.reads(larder.Hit, "v1")
		wantError(f, n.Invalidate(f.Context(), numbered(20_000)...), larder.ErrCutOff)
		same(f, "unsent", n.Stats().Ledger.Unsent, 1)
		n.heal()
		pass(2 * time.Second)
		other.reads(larder.Miss, "v1")
	})

	inFleet(t, "Close sends them if it can", minute, func(f *fleet) {
		n, other := f.join(), f.join()
		other.reads(larder.Miss, "v1")
		n.cut(refused)
		wantError(f, n.Invalidate(f.Context(), "t"), errRefused)
		n.heal()
		n.Close()
		pass(4 * trip)
		other.reads(larder.Miss, "v1")
	})

	inFleet(t, "a store that is down at the start is used once it is up", revalid, func(f *fleet) {
		n := f.join()
		n.cut(refused)
		n.reads(larder.Miss, "v1")
		f.set("v2")
		f.join().invalidate("t")
		n.heal()
		pass(time.Second)
		n.readsUnconfirmed("v1")
		pass(10 * trip)
		n.reads(larder.Hit, "v2")
		f.join().reads(larder.Hit, "v2")
	})

	inFleet(t, "a frozen store costs one short wait", revalid, func(f *fleet) {
		n := f.join()
		n.reads(larder.Miss, "v1")
		n.cut(frozen)
		var waited time.Duration
		for _, key := range numbered(250) {
			waited += timed(func() {
				want(f, get(f.Context(), n.q, key), larder.Miss, "v1")
				same(f, "a warm read", get(f.Context(), n.q, "k").Value, "v1")
			})
			pass(100 * time.Millisecond)
		}
		same(f, "time waited in 25 s", waited, storeTimeout)
		n.heal()
		pass(2 * time.Second)
		want(f, get(f.Context(), n.q, "after"), larder.Miss, "v1")
		pass(4 * trip)
		want(f, get(f.Context(), f.join().q, "after"), larder.Hit, "v1")
	})
}

func TestLostLedger(t *testing.T) {
	inFleet(t, "memory is unconfirmed until it is reloaded, and the store's entries are misses", resilient, func(f *fleet) {
		a := f.join()
		a.reads(larder.Miss, "v1")
		want(f, get(f.Context(), a.q, "other"), larder.Miss, "v1")
		f.shared.Restart()
		f.set("v2")
		pass(time.Second)
		a.readsUnconfirmed("v1")
		pass(10 * trip)
		a.reads(larder.Hit, "v2")
		want(f, get(f.Context(), f.join().q, "other"), larder.Miss, "v2")
	})

	inFleet(t, "an invalidation waits out the leases that were lost with it", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		b.reads(larder.Miss, "v1")
		b.cut(frozen)
		f.shared.Restart()
		f.set("v2")
		within(f, "Invalidate", a.invalidate("t"), store.LeasePeriod*9/10, store.LeasePeriod+4*trip)
		b.reads(larder.Miss, "v2")
	})

	inFleet(t, "a load from before the loss serves no later reader, and is not written", minute, func(f *fleet) {
		a := f.join()
		f.slow(3 * time.Second)
		older := start(f.Context(), a.q, "k")
		pass(time.Second)
		f.shared.Restart()
		f.set("v2")
		pass(time.Second)
		later := start(f.Context(), a.q, "k")
		want(f, <-older, larder.Miss, "v1")
		pass(4 * trip)
		same(f, "entries", len(f.shared.Keys()), 0)
		want(f, <-later, larder.Miss, "v2")
	})
}
