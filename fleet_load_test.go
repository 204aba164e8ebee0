package larder_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/store"
)

// startAll begins n reads of "k" on each node.
func startAll(f *fleet, n int, nodes ...*node) (answers []<-chan larder.Result[string]) {
	for _, node := range nodes {
		for range n {
			answers = append(answers, start(f.Context(), node.q, "k"))
		}
	}
	return answers
}

func TestLoadsAcrossAFleet(t *testing.T) {
	inFleet(t, "cold reads on four nodes make one load, however long it takes", minute, func(f *fleet) {
		f.slow(7 * time.Second)
		for _, answer := range startAll(f, 50, f.join(), f.join(), f.join(), f.join()) {
			same(f, "value", (<-answer).Value, "v1")
		}
		f.loads(1)
	})

	inFleet(t, "a value from the store keeps its age and lifetime", minute, func(f *fleet) {
		f.join().reads(larder.Miss, "v1")
		pass(40 * time.Second)
		b := f.join()
		within(f, "the age", b.reads(larder.Hit, "v1").Age, 40*time.Second, 41*time.Second)
		same(f, "hits in the store", b.Stats().StoreHits, 1)
		pass(20 * time.Second)
		b.reads(larder.Miss, "v1")
	})

	inFleet(t, "an entry with two short tags has at most 100 bytes of overhead", larder.Long, func(f *fleet) {
		f.join().reads(larder.Miss, "v1")
		stored, _, err := f.shared.Get(f.Context(), f.shared.Keys()[0])
		noError(f, err)
		overhead := len(stored) - len(`"v1"`)
		if f.Logf("MEASURED a stored entry with two short tags has %d bytes of overhead", overhead); overhead > 100 {
			f.Fail()
		}
	})

	inFleet(t, "another node takes over from one that has died", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		f.slow(20 * time.Second)
		start(f.Context(), a.q, "k")
		pass(3 * time.Second)
		f.slow(0)
		a.cut(frozen)
		within(f, "the read", timed(func() { b.reads(larder.Miss, "v1") }), time.Second, store.LockPeriod+200*time.Millisecond)
	})

	inFleet(t, "a node that closes gives its locks back and finishes its writes", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		f.slow(20 * time.Second)
		start(f.Context(), a.q, "k")
		pass(time.Second)
		f.slow(0)
		want(f, get(f.Context(), a.q, "done"), larder.Miss, "v1")
		a.Close()
		within(f, "the read", timed(func() { b.reads(larder.Miss, "v1") }), 0, 20*trip)
		want(f, get(f.Context(), b.q, "done"), larder.Hit, "v1")
	})

	inFleet(t, "a failure is shared by the nodes that wait, and by no later read", minute, func(f *fleet) {
		nodes := []*node{f.join(), f.join(), f.join(), f.join()}
		f.slow(time.Second)
		f.fail(errDown)
		for _, answer := range startAll(f, 3, nodes...) {
			wantMention(f, (<-answer).Err, errDown.Error())
		}
		f.loads(1)
		f.slow(0)
		wantFailure(f, get(f.Context(), nodes[0].q, "k"), errDown)
		f.fail(nil)
		nodes[1].reads(larder.Miss, "v1")
	})

	inFleet(t, "another node's failure is excused as that node excused it", resilient, func(f *fleet) {
		passing := textOptions{StaleIf: func(err error) bool { return errors.Is(err, errDown) }}
		a, b := f.join(passing), f.join(passing)
		a.reads(larder.Miss, "v1")
		pass(2 * time.Minute)
		f.slow(time.Second)
		f.fail(errDown)
		for _, answer := range startAll(f, 1, a, b) {
			wantMention(f, want(f, <-answer, larder.Stale, "v1").Cause, errDown.Error())
		}
		f.loads(2)
	})

	inFleet(t, "after a panic the key loads normally", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		panicking := larder.Define(a.Cache, "q", minute, func(context.Context, string) (string, error) { panic("oops") })
		wantMention(f, get(f.Context(), panicking, "k").Err, "oops")
		b.reads(larder.Miss, "v1")
	})

	for name, kind := range map[string]error{"not found": larder.ErrNotFound, "denied": larder.ErrDenied} {
		inFleet(t, name+" reaches each node as such, side by side, and removes the old value everywhere", resilient, func(f *fleet) {
			nodes := []*node{f.join(), f.join(), f.join(), f.join()}
			for _, n := range nodes {
				same(f, "value", get(f.Context(), n.q, "k").Value, "v1")
			}
			bystander := f.join()
			bystander.reads(larder.Hit, "v1")
			pass(2 * time.Minute)
			f.slow(time.Second)
			f.fail(kind)
			within(f, "the reads", timed(func() {
				for _, answer := range startAll(f, 1, nodes...) {
					wantError(f, (<-answer).Err, kind)
				}
			}), 2*time.Second, 2200*time.Millisecond)
			f.fail(errDown)
			wantFailure(f, get(f.Context(), bystander.q, "k"), errDown)
			wantFailure(f, get(f.Context(), f.join().q, "k"), errDown)
		})
	}

	inFleet(t, "neither a value nor an error that holds a user's data leaves its node", minute, func(f *fleet) {
		leaky := func(n *node, user string, fail bool) *textQuery {
			return larder.Define(n.Cache, "leaky", minute, func(ctx context.Context, _ string) (string, error) {
				larder.SetPolicy(ctx, perUser)
				if time.Sleep(time.Second); fail {
					return "", errors.New(user)
				}
				return user, nil
			})
		}
		for _, fail := range []bool{false, true} {
			ann := start(f.Context(), leaky(f.join(), "ann", fail), "k")
			pass(100 * time.Millisecond)
			bob := get(f.Context(), leaky(f.join(), "bob", false), "k")
			<-ann
			want(f, bob, larder.Bypass, "bob")
			pass(4 * trip)
		}
	})

	inFleet(t, "users have their own values", perUser, func(f *fleet) {
		a, b := f.join(), f.join()
		ann, bob := larder.WithUser(f.Context(), "ann"), larder.WithUser(f.Context(), "bob")
		want(f, get(ann, a.q, "k"), larder.Miss, "v1")
		f.set("v2")
		want(f, get(bob, b.q, "k"), larder.Miss, "v2")
		want(f, get(ann, b.q, "k"), larder.Hit, "v1")
		outer, _ := larder.Get(ann, f.join().Cache, "outer", minute, func(ctx context.Context) (string, error) {
			return get(larder.WithUser(ctx, "ann"), b.q, "k").Value, nil
		})
		want(f, outer, larder.Bypass, "v1")
		a.invalidate(larder.UserTag("ann"))
		want(f, get(ann, b.q, "k"), larder.Miss, "v2")
		want(f, get(bob, a.q, "k"), larder.Hit, "v2")
	})

	inFleet(t, "a refresh that another node has made is taken from the store", revalid, func(f *fleet) {
		a, b := f.join(), f.join()
		a.reads(larder.Miss, "v1")
		b.reads(larder.Hit, "v1")
		pass(2 * time.Minute)
		f.set("v2")
		for _, n := range []*node{a, b} {
			n.reads(larder.Stale, "v1")
			n.reads(larder.Hit, "v2")
		}
		f.loads(2)
	})

	inFleet(t, "a large batch takes few round trips", minute, func(f *fleet) {
		a, b, keys := f.join(), f.join(), numbered(2000)
		_, err := a.q.GetMany(f.Context(), keys)
		noError(f, err)
		b.reads(larder.Miss, "v1")
		within(f, "GetMany", timed(func() { _, err = b.q.GetMany(f.Context(), keys) }), 0, 8*trip)
		noError(f, err)
		same(f, "hits in the store", b.Stats().StoreHits, 2000)
	})

	inFleet(t, "after many misses a read goes straight for the lock, and still finds a stored value", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		a.reads(larder.Miss, "v1")
		for _, key := range numbered(50) {
			want(f, get(f.Context(), b.q, key), larder.Miss, "v1")
		}
		within(f, "a miss", timed(func() { get(f.Context(), b.q, "new") }), 2*trip, 2*trip)
		within(f, "a hit", timed(func() { want(f, get(f.Context(), b.q, "k"), larder.Hit, "v1") }), 2*trip, 2*trip)
	})

	inFleet(t, "overlapping batches load each key once", minute, func(f *fleet) {
		batched := textOptions{LoadMany: f.loadMany}
		a, b := f.join(batched), f.join(batched)
		f.slow(time.Second)
		go a.q.GetMany(f.Context(), []string{"x", "y"}) //nolint:errcheck // b's answer shows how it went
		pass(100 * time.Millisecond)
		results, err := b.q.GetMany(f.Context(), []string{"y", "z"})
		noError(f, err)
		want(f, results[0], larder.Hit, "v1")
		want(f, results[1], larder.Miss, "v1")
		same(f, "batches", f.asked(), "x,y z")
	})

	inFleet(t, "batches on two nodes that read each other's keys both end", minute, func(f *fleet) {
		read := func(keys []string, reads string) <-chan error {
			var q *textQuery
			q = f.join(textOptions{LoadMany: func(ctx context.Context, keys []string, found func(key, value string, tags ...string)) error {
				if time.Sleep(time.Second); len(keys) > 1 {
					get(ctx, q, reads)
				}
				for _, key := range keys {
					found(key, key)
				}
				return nil
			}}).q
			done := make(chan error, 1)
			go func() { _, err := q.GetMany(f.Context(), keys); done <- err }()
			return done
		}
		a, b := read([]string{"a1", "a2"}, "b1"), read([]string{"b1", "b2"}, "a1")
		within(f, "the batches", timed(func() { noError(f, errors.Join(<-a, <-b)) }), 0, 5*time.Second)
	})

	inFleet(t, "a damaged entry is a miss, and is replaced", minute, func(f *fleet) {
		f.join().reads(larder.Miss, "v1")
		noError(f, f.shared.Set(f.Context(), f.shared.Keys()[0], []byte("rubbish"), time.Hour))
		f.join().reads(larder.Miss, "v1")
		f.join().reads(larder.Hit, "v1")
	})

	inFleet(t, "values that stay in memory are invalidated too", minute, func(f *fleet) {
		a, b := f.join(textOptions{MemoryOnly: true}), f.join(textOptions{MemoryOnly: true})
		a.reads(larder.Miss, "v1")
		b.reads(larder.Miss, "v1")
		noError(f, a.q.Set(f.Context(), "k", "v2"))
		a.reads(larder.Hit, "v2")
		b.reads(larder.Miss, "v1")
		same(f, "entries", len(f.shared.Keys()), 0)
	})
}

func TestWritesAcrossAFleet(t *testing.T) {
	inFleet(t, "every node reads a value that was set, and none loads meanwhile", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		a.reads(larder.Miss, "v1")
		ctx, stop := context.WithCancel(f.Context())
		defer stop()
		go func() {
			for ; ctx.Err() == nil; time.Sleep(trip / 4) {
				get(ctx, b.q, "k")
			}
		}()
		for i := range 5 {
			value := fmt.Sprint("set", i)
			noError(f, a.q.Set(ctx, "k", value))
			want(f, get(ctx, b.q, "k"), larder.Hit, value)
			want(f, get(ctx, a.q, "k"), larder.Hit, value)
		}
		stop()
		pass(trip)
		f.loads(1)
	})

	inFleet(t, "without tags, it has those of the value that another node stored", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		a.reads(larder.Miss, "v1")
		noError(f, b.q.Set(f.Context(), "k", "set"))
		a.invalidate("t:k")
		b.reads(larder.Miss, "v1")
	})

	inFleet(t, "an older load on another node does not overwrite it", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		f.slow(time.Second)
		older := start(f.Context(), b.q, "k")
		pass(100 * time.Millisecond)
		within(f, "Set", timed(func() { noError(f, a.q.Set(f.Context(), "k", "set")) }), 0, 20*trip)
		want(f, <-older, larder.Miss, "v1")
		pass(4 * trip)
		b.reads(larder.Hit, "set")
		f.join().reads(larder.Hit, "set")
	})

	inFleet(t, "nor does an older refresh", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		f.slow(time.Second)
		go b.q.Refresh(f.Context(), "k") //nolint:errcheck // what it leaves behind is what counts
		pass(100 * time.Millisecond)
		noError(f, a.q.Set(f.Context(), "k", "set"))
		pass(2 * time.Second)
		a.reads(larder.Hit, "set")
		b.reads(larder.Hit, "set")
	})

	inFleet(t, "nor does a refresh whose node has not heard of the invalidation", minute, func(f *fleet) {
		a, b := f.join(), f.joinWith(larder.Config{Leaseless: true})
		f.slow(time.Second)
		go b.q.Refresh(f.Context(), "k") //nolint:errcheck // what it leaves behind is what counts
		pass(100 * time.Millisecond)
		f.set("v2")
		noError(f, a.q.Delete(f.Context(), "k"))
		pass(2 * time.Second)
		b.reads(larder.Miss, "v2")
	})

	inFleet(t, "a refresh is not called off by a mark that was made before it", minute, func(f *fleet) {
		a, behind := f.join(), f.join()
		behind.reads(larder.Miss, "v1")
		behind.cut(silent)
		go a.Invalidate(f.Context(), "t") //nolint:errcheck // it only has to be under way
		pass(10 * trip)
		a.reads(larder.Miss, "v1")
		f.set("v2")
		f.slow(time.Second)
		want(f, checked(behind.q.Refresh(f.Context(), "k")), larder.Miss, "v2")
		a.reads(larder.Hit, "v2")
	})

	inFleet(t, "of two refreshes at once, the older value does not stay", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		f.slow(time.Second)
		go a.q.Refresh(f.Context(), "k") //nolint:errcheck // what it leaves behind is what counts
		pass(100 * time.Millisecond)
		f.set("v2")
		want(f, checked(b.q.Refresh(f.Context(), "k")), larder.Miss, "v2")
		same(f, "value", get(f.Context(), a.q, "k").Value, "v2")
	})

	inFleet(t, "of two at once, every node ends with the same one", minute, func(f *fleet) {
		a, b := f.join(), f.join()
		done := make(chan error)
		go func() { done <- a.q.Set(f.Context(), "k", "set by a") }()
		noError(f, errors.Join(b.q.Set(f.Context(), "k", "set by b"), <-done))
		winner := get(f.Context(), f.join().q, "k").Value
		same(f, "it was set", strings.HasPrefix(winner, "set"), true)
		a.reads(larder.Hit, winner)
		b.reads(larder.Hit, winner)
	})

	inFleet(t, "a refresh replaces the value everywhere, unless it fails", minute, func(f *fleet) {
		unlimited := textOptions{RefreshInterval: -1}
		a, b := f.join(unlimited), f.join(unlimited)
		b.reads(larder.Miss, "v1")
		f.set("v2")
		want(f, checked(a.q.Refresh(f.Context(), "k")), larder.Miss, "v2")
		want(f, get(f.Context(), b.q, "k"), larder.Hit, "v2")
		f.fail(errDown)
		wantFailure(f, checked(a.q.Refresh(f.Context(), "k")), errDown)
		b.reads(larder.Hit, "v2")

		f.fail(nil)
		a.cut(refused)
		wantError(f, checked(a.q.Refresh(f.Context(), "k")).Err, larder.ErrCutOff)
	})

	inFleet(t, "Delete frees the store's entry, and Peek loads nothing", minute, func(f *fleet) {
		a := f.join()
		a.reads(larder.Miss, "v1")
		peeked, found, _ := f.join().q.Peek(f.Context(), "k")
		same(f, "found", found && peeked.Value == "v1", true)
		noError(f, a.q.Delete(f.Context(), "k"))
		same(f, "entries", len(f.shared.Keys()), 0)
		_, found, _ = f.join().q.Peek(f.Context(), "k")
		same(f, "found", found, false)
		f.loads(1)
	})
}
