//go:build !race

package larder_test

import (
	"context"
	"strings"
	"testing"

	"github.com/larder-cache/larder"
)

func wantNoAllocs(t *testing.T, name string, read func() larder.Status) {
	t.Helper()
	read()
	allocs := testing.AllocsPerRun(1000, func() {
		if status := read(); status != larder.Hit {
			t.Fatalf("%s: got a %v", name, status)
		}
	})
	if allocs != 0 {
		t.Errorf("%s: a hit makes %v allocations", name, allocs)
	}
}

func hitOf[K any](ctx context.Context, cache *larder.Cache, policy larder.Policy, key K) func() larder.Status {
	q := larder.Define(cache, "q", policy, func(ctx context.Context, _ K) ([200]byte, error) {
		larder.Tag(ctx, "t")
		return [200]byte{}, nil
	})
	return func() larder.Status {
		result, _ := q.Get(ctx, key)
		return result.Status
	}
}

func TestAllocsOfAHit(t *testing.T) {
	type window struct {
		User string
		Days int
	}
	cache, ctx, private := newCache(t, larder.Config{}), larder.WithUser(t.Context(), "ann"), larder.Long
	private.Private = true
	wantNoAllocs(t, "string", hitOf(ctx, cache, larder.Long, "k"))
	wantNoAllocs(t, "long string", hitOf(ctx, cache, larder.Long, strings.Repeat("k", 500)))
	wantNoAllocs(t, "int", hitOf(ctx, cache, larder.Long, 1_000_000))
	wantNoAllocs(t, "struct", hitOf(ctx, cache, larder.Long, window{"ann", 30}))
	wantNoAllocs(t, "per-user", hitOf(ctx, cache, private, strings.Repeat("k", 200)))
	for _, policy := range []larder.Policy{larder.Long, private} {
		wantNoAllocs(t, "one-off, "+policy.String(), func() larder.Status {
			result, _ := larder.Get(ctx, cache, "k", policy, func(context.Context) (int, error) { return 1, nil })
			return result.Status
		})
	}
}
