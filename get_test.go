package larder_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

func TestGet(t *testing.T) {
	inBubble(t, "a result says what it is", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{}, revalid)
		o.slow(40 * time.Millisecond)
		miss := want(t, get(t.Context(), q, "k"), larder.Miss, "v1")
		loadedAt := time.Now()
		same(t, "summary", miss.Summary(), "miss, loaded in 40ms")
		same(t, "age", miss.Age, 0)
		status, err := json.Marshal(miss.Status)
		noError(t, err)
		same(t, "status in JSON", string(status), `"miss"`)

		pass(30 * time.Second)
		hit := want(t, get(t.Context(), q, "k"), larder.Hit, "v1")
		same(t, "summary", hit.Summary(), "hit, 30s old")
		same(t, "load time", hit.LoadTime, 40*time.Millisecond)
		same(t, "loaded at", hit.LoadedAt.Equal(loadedAt), true)

		pass(time.Minute)
		same(t, "summary", get(t.Context(), q, "k").Summary(), "stale, 1m30s old: older than its max age")
		o.fail(errDown)
		same(t, "summary", get(t.Context(), q, "other").Summary(), "none: the origin is down")
	})

	inBubble(t, "a TTL of 200 ms is 200 ms", func(t *testing.T) {
		for _, config := range []larder.Config{{}, {Store: newShelf()}} {
			_, q, _ := newQuery(t, config, larder.Policy{MaxAge: 200 * time.Millisecond})
			get(t.Context(), q, "k")
			pass(200*time.Millisecond - 1)
			want(t, get(t.Context(), q, "k"), larder.Hit, "v1")
			pass(1)
			want(t, get(t.Context(), q, "k"), larder.Miss, "v1")
		}
	})

	inBubble(t, "the longest duration means for ever", func(t *testing.T) {
		const forever = time.Duration(math.MaxInt64)
		config := larder.Config{Store: newShelf(), LoadTimeout: forever, StoreTimeout: forever}
		policy := larder.Policy{MaxAge: forever, StaleIfError: forever, RefreshAhead: 0.9}
		_, q, o := newQuery(t, config, policy)
		_, other := o.node(t, config, policy)
		for range 2 {
			get(t.Context(), q, "k")
			pass(time.Hour)
			want(t, get(t.Context(), other, "k"), larder.Hit, "v1")
		}
		same(t, "loads", o.count(), 1)
	})

	inBubble(t, "the first of 100 callers is cancelled", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{}, minute)
		o.slow(time.Second)
		ctx, cancel := context.WithCancel(t.Context())
		first := start(ctx, q, "k")
		var others []<-chan larder.Result[string]
		for range 99 {
			others = append(others, start(t.Context(), q, "k"))
		}
		cancel()
		wantFailure(t, <-first, context.Canceled)

		hurried, stop := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer stop()
		same(t, "wait", timed(func() { wantFailure(t, get(hurried, q, "k"), context.DeadlineExceeded) }), 100*time.Millisecond)
		for _, other := range others {
			want(t, <-other, larder.Miss, "v1")
		}
		same(t, "loads", o.count(), 1)
	})

	inBubble(t, "a load that everyone has left is stored", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{}, minute)
		o.slow(time.Second)
		ctx, cancel := context.WithCancel(t.Context())
		start(ctx, q, "k")
		cancel()
		pass(time.Second)
		want(t, get(ctx, q, "k"), larder.Hit, "v1")
		wantFailure(t, get(ctx, q, "other"), context.Canceled)
		same(t, "loads", o.count(), 1)
	})

	inBubble(t, "waiters share one error, which is not stored", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{}, minute)
		o.slow(time.Second)
		o.fail(errDown)
		var waiters []<-chan larder.Result[string]
		for range 4 {
			waiters = append(waiters, start(t.Context(), q, "k"))
		}
		for _, waiter := range waiters {
			wantFailure(t, <-waiter, errDown)
		}
		same(t, "loads", o.count(), 1)
		o.fail(nil)
		want(t, get(t.Context(), q, "k"), larder.Miss, "v1")
	})

	inBubble(t, "a slow load delays no other key", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{}, minute)
		o.slow(300 * time.Millisecond)
		slow := start(t.Context(), q, "slow")
		o.slow(0)
		same(t, "wait", timed(func() {
			for _, key := range numbered(200) {
				want(t, get(t.Context(), q, key), larder.Miss, "v1")
			}
		}), 0)
		want(t, <-slow, larder.Miss, "v1")
	})

	for mention, crash := range map[string]func(){"panicked: boom": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		inBubble(t, "a loader that ends in "+mention, func(t *testing.T) {
			config, broken := larder.Config{Store: newShelf()}, true
			load := func(context.Context, string) (string, error) {
				if time.Sleep(time.Second); broken {
					crash()
				}
				return "v1", nil
			}
			q := larder.Define(newCache(t, config), "q", minute, load)
			leader, waiter := start(t.Context(), q, "k"), start(t.Context(), q, "k")
			wantMention(t, (<-leader).Err, mention)
			wantMention(t, (<-waiter).Err, mention)
			broken = false
			want(t, get(t.Context(), q, "k"), larder.Miss, "v1")
			pass(0)
			want(t, get(t.Context(), larder.Define(newCache(t, config), "q", minute, load), "k"), larder.Hit, "v1")
		})
	}

	inBubble(t, "a load ends at its deadline though its loader does not", func(t *testing.T) {
		var calls atomic.Int32
		q := larder.Define(newCache(t, larder.Config{LoadTimeout: time.Second}), "q", minute, func(ctx context.Context, _ string) (int32, error) {
			call := calls.Add(1)
			if deadline, _ := ctx.Deadline(); time.Until(deadline) != time.Second {
				t.Errorf("the deadline is in %v", time.Until(deadline))
			}
			if call == 1 {
				if time.Sleep(5 * time.Second); !errors.Is(ctx.Err(), context.DeadlineExceeded) {
					t.Errorf("the context's error is %v", ctx.Err())
				}
			}
			return call, nil
		})
		same(t, "wait", timed(func() { wantFailure(t, get(t.Context(), q, "k"), context.DeadlineExceeded) }), time.Second)
		want(t, get(t.Context(), q, "k"), larder.Miss, 2)
		pass(5 * time.Second)
		want(t, get(t.Context(), q, "k"), larder.Hit, 2)
	})

	inBubble(t, "NoStore shares and keeps nothing", func(t *testing.T) {
		store := newShelf()
		cache, q, o := newQuery(t, larder.Config{Store: store}, larder.NoStore)
		o.slow(time.Second)
		a, b := start(t.Context(), q, "k"), start(t.Context(), q, "k")
		want(t, <-a, larder.Bypass, "v1")
		want(t, <-b, larder.Bypass, "v1")
		noError(t, q.Set(t.Context(), "k", "set"))
		same(t, "loads", o.count(), 2)
		same(t, "entries", cache.Stats().Entries, 0)
		same(t, "stored keys", len(store.keys()), 0)
	})
}

func TestCopyOnRead(t *testing.T) {
	type cart struct{ Items map[string][]int }
	cache, ctx := newCache(t, larder.Config{}), t.Context()
	load := func(ctx context.Context, _ string) (*cart, error) {
		if previous, _, ok := larder.Previous[*cart](ctx); ok {
			previous.Items["a"][0] = -1
			return nil, larder.ErrNotModified
		}
		return &cart{map[string][]int{"a": {1}}}, nil
	}
	shared := larder.Define(cache, "shared", larder.Long, load)
	same(t, "a shared value", get(ctx, shared, "k").Value, get(ctx, shared, "k").Value)

	q := larder.Define(cache, "copied", larder.Long, load, larder.Options[string, *cart]{CopyOnRead: true})
	spoil := func(reader string, c *cart) {
		same(t, reader, c.Items["a"][0], 1)
		c.Items["a"][0] = -1
	}
	spoil("miss", get(ctx, q, "k").Value)
	spoil("hit", get(ctx, q, "k").Value)
	peeked, _, _ := q.Peek(ctx, "k")
	spoil("Peek", peeked.Value)
	spoil("Refresh", checked(q.Refresh(ctx, "k")).Value)
	results, _ := q.GetMany(ctx, []string{"k", "new", "new"})
	for _, result := range results {
		spoil("GetMany", result.Value)
	}
	mine := &cart{map[string][]int{"a": {1}}}
	noError(t, q.Set(ctx, "k", mine))
	spoil("the writer", mine)
	spoil("after Set", get(ctx, q, "k").Value)
}

func TestOneOffGet(t *testing.T) {
	inBubble(t, "shares, expires and is invalidated by its key", func(t *testing.T) {
		cache, o := newCache(t, larder.Config{}), newOrigin()
		read := func() larder.Result[string] { return checked(larder.Get(t.Context(), cache, "rates", revalid, o.read)) }
		o.slow(time.Second)
		go read()
		pass(0)
		want(t, read(), larder.Miss, "v1")
		want(t, read(), larder.Hit, "v1")
		same(t, "loads", o.count(), 1)
		o.set("v2")
		pass(time.Minute)
		wantStale(t, read(), "v1", larder.ErrAged)
		pass(time.Second)
		want(t, read(), larder.Hit, "v2")
		noError(t, cache.Invalidate(t.Context(), "rates"))
		want(t, read(), larder.Miss, "v2")
		same(t, "hits", cache.Stats().Queries["get"].Hits, 2)
	})

	inBubble(t, "keeps types, policies and users apart", func(t *testing.T) {
		cache, o := newCache(t, larder.Config{Store: newShelf()}), newOrigin()
		ann, bob := larder.WithUser(t.Context(), "ann"), larder.WithUser(t.Context(), "bob")
		for _, status := range []larder.Status{larder.Miss, larder.Hit} {
			want(t, checked(larder.Get(ann, cache, "k", minute, o.read)), status, "v1")
			want(t, checked(larder.Get(ann, cache, "k", revalid, o.read)), status, "v1")
			want(t, checked(larder.Get(ann, cache, "k", perUser, o.read)), status, "v1")
			want(t, checked(larder.Get(bob, cache, "k", perUser, o.read)), status, "v1")
			want(t, checked(larder.Get(ann, cache, "k", minute, func(context.Context) (int, error) { return 7, nil })), status, 7)
			want(t, checked(larder.Get(ann, cache, "k", larder.NoStore, o.read)), larder.Bypass, "v1")
			pass(0)
		}
		wantFailure(t, checked(larder.Get(t.Context(), cache, "k", perUser, o.read)), larder.ErrNoUser)
	})

	inBubble(t, "refuses what Define would", func(t *testing.T) {
		cache := newCache(t, larder.Config{Store: newShelf()})
		_, err := larder.Get(t.Context(), cache, "k", larder.Policy{MaxAge: -1}, newOrigin().read)
		wantMention(t, err, "MaxAge is negative")
		_, err = larder.Get(t.Context(), cache, "k", minute, func(context.Context) (fmt.Stringer, error) { return time.Second, nil })
		wantMention(t, err, "would lose data")
	})
}
