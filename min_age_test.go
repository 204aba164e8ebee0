package larder_test

import (
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

func TestMinAge(t *testing.T) {
	policy := larder.Policy{MaxAge: time.Hour, StaleWhileRevalidate: time.Minute, MinAge: 10 * time.Second}

	inBubble(t, "an expired value says so, and is reloaded once it is old enough", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, policy)
		get(t.Context(), q, "k")
		o.set("v2")
		noError(t, cache.Expire(t.Context(), larder.Everything))
		for range 10 {
			same(t, "loads", o.count(), 1)
			wantStale(t, get(t.Context(), q, "k"), "v1", larder.ErrExpired)
			pass(time.Second)
		}
		same(t, "loads", o.count(), 1)
		wantStale(t, get(t.Context(), q, "k"), "v1", larder.ErrExpired)
		pass(time.Second)
		want(t, get(t.Context(), q, "k"), larder.Hit, "v2")
	})

	inBubble(t, "an invalidation and warming do not wait", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, policy)
		get(t.Context(), q, "k")
		o.set("v2")
		noError(t, cache.Invalidate(t.Context(), larder.Everything))
		want(t, get(t.Context(), q, "k"), larder.Miss, "v2")
		o.set("v3")
		noError(t, cache.Expire(t.Context(), larder.Everything))
		noError(t, q.Warm(t.Context(), []string{"k"}, larder.Warming{}))
		want(t, get(t.Context(), q, "k"), larder.Hit, "v3")
	})

	inFleet(t, "a fleet loads once in that time, however often the value is expired", policy, func(f *fleet) {
		nodes := []*node{f.join(), f.join(), f.join()}
		pass(3 * time.Second) // a new ledger makes marks wait
		nodes[0].reads(larder.Miss, "v1")
		for range 30 {
			for _, n := range nodes {
				noError(f, n.Expire(f.Context(), larder.Everything))
				got := wantStale(f, get(f.Context(), n.q, "k"), "v1", larder.ErrExpired)
				within(f, "its age", got.Age, 0, policy.MinAge+2*time.Second)
				pass(500 * time.Millisecond)
			}
		}
		f.loads(1 + 4) // in 45 seconds
	})
}
