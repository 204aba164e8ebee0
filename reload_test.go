package larder_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/internal/engine"
)

// change does what a webhook with reloading does.
func change(t *testing.T, cache *larder.Cache, mark func(context.Context, ...string) error, tags ...string) {
	t.Helper()
	noError(t, mark(t.Context(), tags...))
	engine.Of(cache).ReloadSoon(tags)
}

func newReloading(t *testing.T, config larder.Config, options ...textOptions) (*larder.Cache, *textQuery, *origin) {
	t.Helper()
	cache, q, o := newQuery(t, config, larder.Long, options...)
	engine.Of(cache).KeepRecipes()
	return cache, q, o
}

func TestReloadSoon(t *testing.T) {
	inBubble(t, "the next reader finds a hit, after either kind of mark", func(t *testing.T) {
		cache, q, o := newReloading(t, larder.Config{})
		get(t.Context(), q, "a")
		noError(t, q.Set(t.Context(), "b", "set", "t:b"))
		get(t.Context(), q, "c")
		o.set("v2")
		change(t, cache, cache.Invalidate, "t:a")
		change(t, cache, cache.Expire, "t:b")
		pass(time.Second)
		same(t, "loads", o.count(), 4)
		want(t, get(t.Context(), q, "a"), larder.Hit, "v2")
		want(t, get(t.Context(), q, "b"), larder.Hit, "v2")
		want(t, get(t.Context(), q, "c"), larder.Hit, "v1")
		same(t, "bytes in flight", cache.Stats().InFlightBytes, 0)
	})
	inBubble(t, "a refresh hands the recipe on", func(t *testing.T) {
		cache, q, o := newReloading(t, larder.Config{})
		get(t.Context(), q, "a")
		pass(2 * time.Hour)
		get(t.Context(), q, "a")
		pass(time.Second)
		o.set("v2")
		change(t, cache, cache.Invalidate, larder.Everything)
		pass(time.Second)
		want(t, get(t.Context(), q, "a"), larder.Hit, "v2")
	})
	inBubble(t, "a second change during the reload is not lost", func(t *testing.T) {
		cache, q, o := newReloading(t, larder.Config{})
		get(t.Context(), q, "a")
		o.slow(time.Second)
		change(t, cache, cache.Invalidate, "t")
		pass(time.Second / 2)
		o.set("v3")
		change(t, cache, cache.Invalidate, "t")
		pass(3 * time.Second)
		want(t, get(t.Context(), q, "a"), larder.Hit, "v3")
	})
	inBubble(t, "a backlog outlasts the sweeper, a few loads at a time", func(t *testing.T) {
		cache, q, o := newReloading(t, larder.Config{})
		for _, key := range numbered(100) {
			get(t.Context(), q, key)
		}
		o.slow(time.Second)
		change(t, cache, cache.Invalidate, "t")
		change(t, cache, cache.Invalidate, "unused")
		pass(time.Minute)
		same(t, "loads", o.count(), 200)
		same(t, "loads at once", o.mostAtOnce(), 4)
	})
	inBubble(t, "tags that a batch shares are found", func(t *testing.T) {
		cache, q, _ := newReloading(t, larder.Config{}, textOptions{LoadMany: func(ctx context.Context, keys []string, found func(string, string, ...string)) error {
			larder.Tag(ctx, numbered(50)...)
			for _, key := range keys {
				found(key, "batched")
			}
			return nil
		}})
		_, err := q.GetMany(t.Context(), []string{"a", "b"})
		noError(t, err)
		change(t, cache, cache.Invalidate, "k7")
		pass(time.Second)
		want(t, get(t.Context(), q, "b"), larder.Hit, "v1")
	})
	inBubble(t, "it leaves room in a budget for readers", func(t *testing.T) {
		cache := newCache(t, larder.Config{})
		engine.Of(cache).KeepRecipes()
		limits, err := budget.New(cache, budget.Config{Name: "origin", Requests: 20, Per: 10 * time.Second})
		noError(t, err)
		o := newOrigin()
		q := larder.Define(cache, "q", larder.Long, o.load, textOptions{Budget: limits})
		for _, key := range numbered(40) {
			get(t.Context(), q, key)
			pass(time.Second)
		}
		change(t, cache, cache.Invalidate, "t")
		pass(time.Second)
		same(t, "a reader's wait", timed(func() { want(t, get(t.Context(), q, "new"), larder.Miss, "v1") }), 0)
		pass(5 * time.Minute)
		same(t, "loads", o.count(), 81)
	})
	inBubble(t, "past its limits it warns, and a failure is logged", func(t *testing.T) {
		log := new(journal)
		cache, q, o := newReloading(t, larder.Config{Memory: 1 << 20, Logger: log.logger()})
		get(t.Context(), q, "a")
		o.fail(errDown)
		change(t, cache, cache.Invalidate, append([]string{"t"}, numbered(200)...)...)
		pass(time.Minute)
		log.want(t, 1, "too many reloads")
		log.want(t, 1, "could not be reloaded", errDown.Error())
		same(t, "loads", o.count(), 2)
	})
	inFleet(t, "a copy from the store is reloaded, for the whole fleet", larder.Long, func(f *fleet) {
		a, b := f.join(), f.join()
		engine.Of(b.Cache).KeepRecipes()
		a.reads(larder.Miss, "v1")
		b.reads(larder.Hit, "v1")
		f.set("v2")
		change(f.T, b.Cache, b.Invalidate, "t")
		pass(time.Second)
		a.reads(larder.Hit, "v2")
		same(f.T, "loads", f.count(), 2)
	})
}

func TestWhatIsNotReloaded(t *testing.T) {
	type secretKey struct {
		Token larder.Secret
		Path  string
	}
	inBubble(t, "a user's, a credential's, a one-off, or anything before KeepRecipes", func(t *testing.T) {
		cache, early, o := newQuery(t, larder.Config{}, larder.Long)
		ctx := larder.WithUser(t.Context(), "ann")
		get(ctx, early, "a")
		engine.Of(cache).KeepRecipes()
		get(ctx, larder.Define(cache, "private", larder.Policy{MaxAge: time.Hour, Private: true}, o.load), "a")
		get(ctx, larder.Define(cache, "counted", larder.Long, o.load, textOptions{Credential: func(key string) string { return key }}), "token")
		secret := larder.Define(cache, "secret", larder.Long, func(ctx context.Context, _ secretKey) (string, error) { return o.load(ctx, "") })
		get(ctx, secret, secretKey{"token", "/"})
		get(ctx, secret, secretKey{"token", strings.Repeat("long", 100)})
		checked(larder.Get(ctx, cache, "a", larder.Long, o.read))
		change(t, cache, cache.Invalidate, larder.Everything)
		pass(time.Second)
		same(t, "loads", o.count(), 6)
	})
	inBubble(t, "and a recipe counts against the budget", func(t *testing.T) {
		key := strings.Repeat("k", 10_000)
		cache, q, _ := newQuery(t, larder.Config{}, larder.Long)
		noError(t, q.Set(t.Context(), key, "v"))
		without := cache.Stats().Queries["q"].Bytes
		engine.Of(cache).KeepRecipes()
		noError(t, q.Set(t.Context(), key, "v"))
		same(t, "the key is counted", cache.Stats().Queries["q"].Bytes >= without+10_000, true)
	})
}
