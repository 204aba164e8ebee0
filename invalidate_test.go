package larder_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

// removals are the ways to invalidate the key "k" of newQuery's query.
var removals = map[string]func(context.Context, *larder.Cache, *textQuery) error{
	"key":   func(ctx context.Context, _ *larder.Cache, q *textQuery) error { return q.Delete(ctx, "k") },
	"query": func(ctx context.Context, _ *larder.Cache, q *textQuery) error { return q.Clear(ctx) },
	"tag":   func(ctx context.Context, c *larder.Cache, _ *textQuery) error { return c.Invalidate(ctx, "x", "t:k") },
	"everything": func(ctx context.Context, c *larder.Cache, _ *textQuery) error {
		return c.Invalidate(ctx, larder.Everything)
	},
}

func TestInvalidate(t *testing.T) {
	for name, remove := range removals {
		inBubble(t, name+", during a load", func(t *testing.T) {
			cache, q, o := newQuery(t, larder.Config{}, revalid)
			o.slow(time.Second)
			early := start(t.Context(), q, "k")
			o.set("v2")
			noError(t, remove(t.Context(), cache, q))
			late, later := start(t.Context(), q, "k"), start(t.Context(), q, "k")
			want(t, <-early, larder.Miss, "v1")
			want(t, <-late, larder.Miss, "v2")
			want(t, <-later, larder.Miss, "v2")
			want(t, get(t.Context(), q, "k"), larder.Hit, "v2")
			same(t, "loads", o.count(), 2)
			same(t, "loads at once", o.mostAtOnce(), 1)
		})

		inBubble(t, name+", during a background refresh", func(t *testing.T) {
			cache, q, o := newQuery(t, larder.Config{}, revalid)
			get(t.Context(), q, "k")
			pass(time.Minute)
			o.slow(time.Second)
			wantStale(t, <-start(t.Context(), q, "k"), "v1", larder.ErrAged)
			o.set("v2")
			noError(t, remove(t.Context(), cache, q))
			pass(time.Second)
			want(t, get(t.Context(), q, "k"), larder.Miss, "v2")
		})

		inBubble(t, name+", during a load that then fails", func(t *testing.T) {
			cache, q, o := newQuery(t, larder.Config{}, resilient)
			get(t.Context(), q, "k")
			pass(time.Minute)
			o.slow(time.Second)
			o.fail(errDown)
			during := start(t.Context(), q, "k")
			noError(t, remove(t.Context(), cache, q))
			wantFailure(t, <-during, errDown)
			wantFailure(t, get(t.Context(), q, "k"), errDown)
		})
	}

	for name, kept := range map[string]string{"key": "hit hit", "tag": "hit hit", "query": "miss hit", "everything": "miss miss"} {
		inBubble(t, name+" reaches no further", func(t *testing.T) {
			cache, q, o := newQuery(t, larder.Config{}, minute)
			other := larder.Define(cache, "other", minute, o.load)
			statuses := func() string {
				return fmt.Sprint(get(t.Context(), q, "k").Status, get(t.Context(), q, "j").Status, get(t.Context(), other, "j").Status)
			}
			statuses()
			done, cancel := context.WithCancel(t.Context())
			cancel()
			noError(t, removals[name](done, cache, q))
			same(t, "statuses", statuses(), "miss "+kept)
		})
	}

	inBubble(t, "a tag that the load learns only after the mark", func(t *testing.T) {
		cache, o := newCache(t, larder.Config{}), newOrigin()
		q := larder.Define(cache, "q", minute, func(ctx context.Context, _ string) (string, error) {
			defer larder.Tag(ctx, "late")
			return o.read(ctx)
		})
		o.slow(time.Second)
		start(t.Context(), q, "k")
		o.set("v2")
		noError(t, cache.Invalidate(t.Context(), "late"))
		want(t, get(t.Context(), q, "k"), larder.Miss, "v2")
	})

	inBubble(t, "another tag's mark costs a load nothing", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, minute)
		o.slow(time.Second)
		start(t.Context(), q, "k")
		noError(t, cache.Invalidate(t.Context(), "other"))
		want(t, get(t.Context(), q, "k"), larder.Miss, "v1")
		want(t, get(t.Context(), q, "k"), larder.Hit, "v1")
		same(t, "loads", o.count(), 1)
	})

	inBubble(t, "versions of a query invalidate each other", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, minute)
		next := larder.Define(cache, "q", revalid, o.load, textOptions{Version: 2})
		get(t.Context(), next, "k")
		noError(t, q.Delete(t.Context(), "k"))
		want(t, get(t.Context(), next, "k"), larder.Miss, "v1")
	})

	inBubble(t, "a mark that has been trimmed still counts", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{Memory: 1 << 20}, minute)
		get(t.Context(), q, "bystander")
		o.slow(time.Second)
		start(t.Context(), q, "k")
		o.set("v2")
		noError(t, cache.Invalidate(t.Context(), "t:k"))
		for _, tag := range numbered(5000) {
			noError(t, cache.Invalidate(t.Context(), tag))
			pass(0)
		}
		want(t, get(t.Context(), q, "k"), larder.Miss, "v2")
		want(t, get(t.Context(), q, "bystander"), larder.Hit, "v1")
	})
}

func TestExpire(t *testing.T) {
	inBubble(t, "serves stale while it reloads", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, revalid)
		get(t.Context(), q, "k")
		o.set("v2")
		noError(t, cache.Expire(t.Context(), "t"))
		wantStale(t, get(t.Context(), q, "k"), "v1", larder.ErrExpired)
		pass(0)
		want(t, get(t.Context(), q, "k"), larder.Hit, "v2")
	})

	inBubble(t, "starts the windows once", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, larder.Policy{MaxAge: time.Hour, StaleIfError: 5 * time.Second})
		get(t.Context(), q, "k")
		o.fail(errDown)
		noError(t, cache.Expire(t.Context(), "t"))
		pass(4 * time.Second)
		noError(t, cache.Expire(t.Context(), "t"))
		wantStale(t, get(t.Context(), q, "k"), "v1", errDown)
		pass(time.Second)
		wantFailure(t, get(t.Context(), q, "k"), errDown)
	})

	inBubble(t, "reaches a running load", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, resilient)
		o.slow(time.Second)
		start(t.Context(), q, "k")
		o.set("v2")
		noError(t, cache.Expire(t.Context(), "t"))
		want(t, get(t.Context(), q, "k"), larder.Miss, "v2")
	})
}

func TestRepeatedInvalidation(t *testing.T) {
	for name, remove := range removals {
		inBubble(t, name, func(t *testing.T) {
			cache, q, replica := newQuery(t, larder.Config{RepeatInvalidationAfter: 5 * time.Second}, minute)
			noError(t, remove(t.Context(), cache, q))
			get(t.Context(), q, "k")
			replica.set("v2")
			pass(4 * time.Second)
			want(t, get(t.Context(), q, "k"), larder.Hit, "v1")
			pass(time.Second)
			want(t, get(t.Context(), q, "k"), larder.Miss, "v2")
			pass(30 * time.Second)
			want(t, get(t.Context(), q, "k"), larder.Hit, "v2")
		})
	}

	inBubble(t, "keeps its own copy of the tags", func(t *testing.T) {
		cache, q, _ := newQuery(t, larder.Config{RepeatInvalidationAfter: time.Second}, revalid)
		tags := []string{"t"}
		noError(t, cache.Expire(t.Context(), tags...))
		tags[0] = "other"
		get(t.Context(), q, "k")
		pass(time.Second)
		wantStale(t, get(t.Context(), q, "k"), "v1", larder.ErrExpired)
	})

	inBubble(t, "is bounded, and says so", func(t *testing.T) {
		cache := newCache(t, larder.Config{Memory: 1 << 20, RepeatInvalidationAfter: time.Second})
		var err error
		for _, tag := range numbered(1000) {
			err = cache.Invalidate(t.Context(), tag)
		}
		wantMention(t, err, "will not be repeated")
		pass(time.Second)
		same(t, "bytes in flight", cache.Stats().InFlightBytes, 0)
		noError(t, cache.Invalidate(t.Context(), "t"))
	})
}

// Real goroutines reach the interleavings that a bubble's barriers do not.
func TestNoReadGoesBehindAWrite(t *testing.T) {
	for name, config := range map[string]larder.Config{"memory": {}, "store": {Store: newShelf(), StoreTimeout: time.Minute}} {
		t.Run(name, func(t *testing.T) {
			cache, ctx := newCache(t, config), t.Context()
			var source, published atomic.Int64
			inner := larder.Define(cache, "inner", larder.Long, func(context.Context, int) (int64, error) { return source.Load(), nil },
				larder.Options[int, int64]{RefreshInterval: -1})
			outer := larder.Define(cache, "outer", larder.Long, func(ctx context.Context, key int) (int64, error) {
				result, err := inner.Get(ctx, key)
				return result.Value, err
			})
			for range 300 {
				var round sync.WaitGroup
				for _, q := range []*larder.Query[int, int64]{inner, outer, outer} {
					round.Go(func() {
						for range 10 {
							least := published.Load()
							if got := get(ctx, q, 0); got.Err != nil || got.Value < least {
								t.Errorf("got %d (%s) after %d was written", got.Value, got.Summary(), least)
							}
						}
					})
				}
				round.Go(func() { _, _, _ = inner.Peek(ctx, 0) })
				for range 3 {
					switch version := source.Add(1); version % 3 {
					case 0:
						noError(t, inner.Delete(ctx, 0))
					case 1:
						noError(t, inner.Set(ctx, 0, version))
					default:
						noError(t, checked(inner.Refresh(ctx, 0)).Err)
					}
					published.Add(1)
				}
				round.Wait()
			}
		})
	}
}
