package larder_test

import (
	"context"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

func peek(t *testing.T, q *textQuery, key string) larder.Result[string] {
	t.Helper()
	result, found, err := q.Peek(t.Context(), key)
	same(t, "found", found, result.Status != 0)
	return checked(result, err)
}

// inEachTier runs a test without a store and with one.
func inEachTier(t *testing.T, name string, test func(*testing.T, larder.Config)) {
	t.Helper()
	inBubble(t, name, func(t *testing.T) { test(t, larder.Config{}) })
	inBubble(t, name+", with a store", func(t *testing.T) { test(t, larder.Config{Store: newShelf()}) })
}

func TestSet(t *testing.T) {
	inEachTier(t, "is read back", func(t *testing.T, config larder.Config) {
		_, q, o := newQuery(t, config, minute)
		get(t.Context(), q, "k")
		for _, value := range []string{"a", "b"} {
			noError(t, q.Set(t.Context(), "k", value))
			want(t, get(t.Context(), q, "k"), larder.Hit, value)
		}
		same(t, "fresh for", freshFor(t, q, "k"), time.Minute)
		same(t, "loads", o.count(), 1)
	})

	for name, answer := range map[string]error{"a value": nil, "not found": larder.ErrNotFound, "denied": larder.ErrDenied} {
		inEachTier(t, "outlasts a running load that answers "+name, func(t *testing.T, config larder.Config) {
			_, q, o := newQuery(t, config, resilient)
			get(t.Context(), q, "k")
			pass(time.Minute)
			o.slow(5 * time.Second)
			o.fail(answer)
			start(t.Context(), q, "k")
			noError(t, q.Set(t.Context(), "k", "set"))
			for range 8 {
				same(t, "wait", timed(func() { want(t, get(t.Context(), q, "k"), larder.Hit, "set") }), 0)
				pass(time.Second)
			}
		})
	}

	inBubble(t, "keeps the old value's tags unless it is given some", func(t *testing.T) {
		cache, q, _ := newQuery(t, larder.Config{}, minute)
		getMany(t.Context(), q, "kept", "given")
		noError(t, q.Set(t.Context(), "kept", "set"))
		noError(t, q.Set(t.Context(), "given", "set", "own"))
		noError(t, cache.Invalidate(t.Context(), "t"))
		same(t, "results", getMany(t.Context(), q, "kept", "given"), "miss:v1 hit:set")
		noError(t, cache.Invalidate(t.Context(), "own"))
		want(t, get(t.Context(), q, "given"), larder.Miss, "v1")
	})

	inBubble(t, "needs no loader", func(t *testing.T) {
		q := larder.Define[string, string](newCache(t, larder.Config{}), "q", minute, nil)
		wantMention(t, get(t.Context(), q, "k").Err, "has no loader")
		noError(t, q.Set(t.Context(), "k", "set"))
		want(t, get(t.Context(), q, "k"), larder.Hit, "set")
	})
}

func TestPeek(t *testing.T) {
	inEachTier(t, "sees every window and never loads or waits", func(t *testing.T, config larder.Config) {
		_, q, o := newQuery(t, config, larder.Policy{MaxAge: time.Minute, StaleWhileRevalidate: time.Minute, StaleIfError: time.Hour})
		o.slow(time.Second)
		running := start(t.Context(), q, "k")
		want(t, peek(t, q, "k"), 0, "")
		<-running
		want(t, peek(t, q, "k"), larder.Hit, "v1")
		for range 2 {
			pass(time.Minute)
			wantStale(t, peek(t, q, "k"), "v1", larder.ErrAged)
		}
		pass(time.Hour)
		want(t, peek(t, q, "k"), 0, "")
		same(t, "loads", o.count(), 1)
	})
}

func TestRefresh(t *testing.T) {
	refresh := func(t *testing.T, q *textQuery, key string) larder.Result[string] {
		return checked(q.Refresh(t.Context(), key))
	}

	inEachTier(t, "replaces the value, and is limited for each key", func(t *testing.T, config larder.Config) {
		_, q, o := newQuery(t, config, minute)
		get(t.Context(), q, "k")
		o.set("v2")
		want(t, refresh(t, q, "k"), larder.Miss, "v2")
		pass(10*time.Second - time.Millisecond)
		wantFailure(t, refresh(t, q, "k"), larder.ErrRefreshLimited)
		want(t, get(t.Context(), q, "k"), larder.Hit, "v2")
		pass(time.Millisecond)
		want(t, refresh(t, q, "k"), larder.Miss, "v2")
		want(t, refresh(t, q, "other"), larder.Miss, "v2")
	})

	inEachTier(t, "leaves the old value while it runs and if it fails", func(t *testing.T, config larder.Config) {
		_, q, o := newQuery(t, config, resilient, withFallback)
		get(t.Context(), q, "k")
		o.slow(5 * time.Second)
		o.fail(errDown)
		failed := make(chan larder.Result[string], 1)
		go func() { failed <- refresh(t, q, "k") }()
		for range 8 {
			pass(time.Second)
			same(t, "wait", timed(func() { want(t, get(t.Context(), q, "k"), larder.Hit, "v1") }), 0)
		}
		wantFailure(t, <-failed, errDown)
	})

	inEachTier(t, "does not take a load that began before it", func(t *testing.T, config larder.Config) {
		_, q, o := newQuery(t, config, minute)
		o.slow(time.Second)
		start(t.Context(), q, "k")
		o.set("v2")
		want(t, refresh(t, q, "k"), larder.Miss, "v2")
		want(t, get(t.Context(), q, "k"), larder.Hit, "v2")
		same(t, "loads at once", o.mostAtOnce(), 1)
	})

	inEachTier(t, "gives way to a later write", func(t *testing.T, config larder.Config) {
		_, q, o := newQuery(t, config, minute)
		getMany(t.Context(), q, "set", "deleted")
		o.slow(time.Second)
		go refresh(t, q, "set")
		go refresh(t, q, "deleted")
		pass(0)
		o.set("v2")
		noError(t, q.Set(t.Context(), "set", "mine"))
		noError(t, q.Delete(t.Context(), "deleted"))
		pass(2 * time.Second)
		same(t, "results", getMany(t.Context(), q, "set", "deleted"), "hit:mine miss:v2")
	})
}

func TestBypass(t *testing.T) {
	inEachTier(t, "neither uses nor changes what is stored, at any depth", func(t *testing.T, config larder.Config) {
		cache, inner, o := newQuery(t, config, resilient)
		outer := wrap(cache, "outer", resilient, inner)
		get(t.Context(), outer, "k")
		o.set("v2")
		bypass := larder.WithBypass(t.Context())
		want(t, get(bypass, outer, "k"), larder.Bypass, "(v2)")
		_, found, _ := outer.Peek(bypass, "k")
		same(t, "found", found, false)
		for _, err := range []error{errDown, larder.ErrDenied, larder.ErrNotFound} {
			o.fail(err)
			wantFailure(t, get(bypass, outer, "k"), err)
		}
		pass(time.Second)
		want(t, get(t.Context(), outer, "k"), larder.Hit, "(v1)")
		want(t, get(t.Context(), inner, "k"), larder.Hit, "v1")
	})

	inBubble(t, "joins no load", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{}, minute)
		o.slow(time.Second)
		start(t.Context(), q, "k")
		o.set("v2")
		want(t, get(larder.WithBypass(t.Context()), q, "k"), larder.Bypass, "v2")
	})
}

func TestConditionalLoads(t *testing.T) {
	// The loader's validator is its value in quotes, and only a whole answer has tags.
	conditional := func(t *testing.T, config larder.Config, o *origin, offered *string) (*larder.Cache, *textQuery) {
		cache := newCache(t, config)
		return cache, larder.Define(cache, "q", minute, func(ctx context.Context, _ string) (string, error) {
			previous, validator, _ := larder.Previous[string](ctx)
			*offered = previous + validator
			value, err := o.read(ctx)
			if validator == `"`+value+`"` {
				return "", larder.ErrNotModified
			}
			larder.Tag(ctx, "t")
			larder.SetValidator(ctx, `"`+value+`"`)
			return value, err
		})
	}

	inBubble(t, "not modified renews the value with its tags and validator", func(t *testing.T) {
		var offered string
		o := newOrigin()
		cache, q := conditional(t, larder.Config{}, o, &offered)
		get(t.Context(), q, "k")
		for range 2 {
			pass(30 * time.Minute)
			same(t, "age", want(t, get(t.Context(), q, "k"), larder.Miss, "v1").Age, 0)
			same(t, "offered", offered, `v1"v1"`)
			want(t, get(t.Context(), q, "k"), larder.Hit, "v1")
		}
		noError(t, cache.Invalidate(t.Context(), "t"))
		want(t, get(t.Context(), q, "k"), larder.Miss, "v1")
		same(t, "offered after an invalidation", offered, "")
		pass(2 * time.Hour)
		get(t.Context(), q, "k")
		same(t, "offered after two hours", offered, "")
	})

	inBubble(t, "another node is offered the stored value", func(t *testing.T) {
		var offered string
		config, o := larder.Config{Store: newShelf()}, newOrigin()
		for range 2 {
			_, q := conditional(t, config, o, &offered)
			want(t, get(t.Context(), q, "k"), larder.Miss, "v1")
			pass(30 * time.Minute)
		}
		same(t, "offered", offered, `v1"v1"`)
	})

	inBubble(t, "not modified does not revive what was invalidated meanwhile", func(t *testing.T) {
		o := newOrigin()
		cache, q := conditional(t, larder.Config{}, o, new(string))
		get(t.Context(), q, "k")
		pass(time.Minute)
		o.slow(time.Second)
		start(t.Context(), q, "k")
		o.set("v2")
		noError(t, cache.Invalidate(t.Context(), "t"))
		want(t, get(t.Context(), q, "k"), larder.Miss, "v2")
	})

	inBubble(t, "misuse is an error", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, minute)
		o.fail(larder.ErrNotModified)
		wantMention(t, get(t.Context(), q, "k").Err, "Previous had no value")
		mistyped := larder.Define(cache, "mistyped", minute, func(ctx context.Context, _ string) (string, error) {
			larder.Previous[int](ctx)
			return "v1", nil
		})
		get(t.Context(), mistyped, "k")
		pass(time.Minute)
		wantMention(t, get(t.Context(), mistyped, "k").Err, "Previous[string]")
	})
}
