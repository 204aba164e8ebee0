package larder_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

func TestWarm(t *testing.T) {
	inBubble(t, "loads what is not fresh, a few at a time", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, revalid)
		get(t.Context(), q, "k0")
		pass(time.Minute)
		get(t.Context(), q, "k1")
		o.set("v2")
		o.slow(time.Second)
		var progress string
		noError(t, q.Warm(t.Context(), numbered(5), larder.Warming{Concurrency: 2, Progress: func(done, failed, total int) {
			progress += fmt.Sprintf("%d/%d/%d ", done, failed, total)
		}}))
		same(t, "progress", progress, "1/0/5 2/0/5 3/0/5 4/0/5 5/0/5 ")
		same(t, "loads at once", o.mostAtOnce(), 2)
		same(t, "misses", cache.Stats().Misses, 2)
		same(t, "results", getMany(t.Context(), q, "k0", "k1", "k4"), "hit:v2 hit:v1 hit:v2")
	})

	inBubble(t, "uses batches of 100, and not found is no failure", func(t *testing.T) {
		cache, q, o := newBatched(t, larder.Config{}, minute)
		noError(t, q.Warm(t.Context(), append(numbered(250), "none"), larder.Warming{}))
		noError(t, q.Warm(t.Context(), nil, larder.Warming{}))
		same(t, "calls", o.count(), 3)
		same(t, "entries", cache.Stats().Entries, 250)
	})

	inBubble(t, "counts failures that stale or a fallback would hide", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{}, resilient, withFallback)
		get(t.Context(), q, "k0")
		pass(time.Minute)
		get(t.Context(), q, "k1")
		o.fail(errDown)
		err := q.Warm(t.Context(), numbered(3), larder.Warming{})
		wantError(t, err, errDown)
		wantMention(t, err, "2 of 3 keys")
		wantMention(t, q.Warm(t.Context(), nil, larder.Warming{Concurrency: -1}), "negative")
	})

	inBubble(t, "stops with its context", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{}, minute)
		o.slow(time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		wantError(t, q.Warm(ctx, numbered(100), larder.Warming{}), context.DeadlineExceeded)
		same(t, "loads", o.count(), 8)
	})
}

func TestKeepWarm(t *testing.T) {
	keepWarm := func(ctx context.Context, q *textQuery) <-chan error {
		returned := make(chan error, 1)
		go func() { returned <- q.KeepWarm(ctx, "k") }()
		pass(0)
		return returned
	}

	inEachTier(t, "never lets the key go stale", func(t *testing.T, config larder.Config) {
		_, q, o := newQuery(t, config, minute)
		o.slow(7 * time.Second)
		ctx, cancel := context.WithCancel(t.Context())
		returned := keepWarm(ctx, q)
		pass(7 * time.Second)
		for range 470 {
			want(t, peek(t, q, "k"), larder.Hit, "v1")
			pass(time.Second)
		}
		same(t, "loads", o.count(), 11) // each begins 20 s before the end of the minute
		cancel()
		noError(t, <-returned)
	})

	inBubble(t, "reloads within a second of an invalidation, until Close", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, larder.Long)
		returned := keepWarm(t.Context(), q)
		o.set("v2")
		noError(t, cache.Invalidate(t.Context(), "t"))
		pass(time.Second)
		want(t, peek(t, q, "k"), larder.Hit, "v2")
		noError(t, cache.Close())
		noError(t, <-returned)
	})

	inBubble(t, "logs each failure and backs off", func(t *testing.T) {
		var log journal
		_, q, o := newQuery(t, larder.Config{Logger: log.logger()}, minute)
		keepWarm(t.Context(), q)
		o.fail(errDown)
		pass((54 + 1 + 2 + 4 + 8 + 16 + 32 + 60 + 60) * time.Second)
		same(t, "loads", o.count(), 1+9)
		log.want(t, 9, "level=WARN", "could not be kept warm", errDown.Error())
		o.fail(nil)
		pass(time.Minute)
		want(t, peek(t, q, "k"), larder.Hit, "v1")
	})

	inBubble(t, "refuses what can never be fresh", func(t *testing.T) {
		_, q, _ := newQuery(t, larder.Config{}, larder.Policy{StaleIfError: time.Hour})
		wantMention(t, q.KeepWarm(t.Context(), "k"), "never fresh")
		_, q, _ = newQuery(t, larder.Config{}, perUser)
		wantError(t, q.KeepWarm(t.Context(), "k"), larder.ErrNoUser)
	})
}
