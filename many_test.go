package larder_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
)

// getMany describes each result, such as "hit:v1 miss:v2 error".
func getMany(ctx context.Context, q *textQuery, keys ...string) string {
	results, _ := q.GetMany(ctx, keys)
	parts := make([]string, len(results))
	for i, result := range results {
		if parts[i] = "error"; result.Err == nil {
			parts[i] = result.Status.String() + ":" + result.Value
		}
	}
	return strings.Join(parts, " ")
}

func startMany(ctx context.Context, q *textQuery, keys ...string) <-chan string {
	answer := make(chan string, 1)
	go func() { answer <- getMany(ctx, q, keys...) }()
	synctest.Wait()
	return answer
}

func newBatched(t *testing.T, config larder.Config, policy larder.Policy) (*larder.Cache, *textQuery, *origin) {
	o := newOrigin()
	cache, q := o.node(t, config, policy, textOptions{LoadMany: o.loadMany})
	return cache, q, o
}

func TestGetMany(t *testing.T) {
	inBubble(t, "loads each missing key once, in one call", func(t *testing.T) {
		_, q, o := newBatched(t, larder.Config{}, minute)
		get(t.Context(), q, "b")
		o.set("v2")
		same(t, "results", getMany(t.Context(), q, "a", "b", "c", "a"), "miss:v2 hit:v1 miss:v2 miss:v2")
		same(t, "results", getMany(t.Context(), q, "c", "a"), "hit:v2 hit:v2")
		same(t, "results", getMany(t.Context(), q), "")
		same(t, "batches", o.asked(), "a,c")
	})

	inBubble(t, "shares flights with Get", func(t *testing.T) {
		_, q, o := newBatched(t, larder.Config{}, minute)
		o.slow(time.Second)
		start(t.Context(), q, "a")
		o.set("v2")
		first := startMany(t.Context(), q, "a", "b", "c")
		o.set("v3")
		second, single := startMany(t.Context(), q, "d", "c", "b"), start(t.Context(), q, "c")
		same(t, "results", <-first, "miss:v1 miss:v2 miss:v2")
		same(t, "results", <-second, "miss:v3 miss:v2 miss:v2")
		want(t, <-single, larder.Miss, "v2")
		same(t, "batches", o.asked(), "b,c d")
		same(t, "loads", o.count(), 3)
	})

	for name, config := range map[string]larder.Config{"memory": {}, "store": {Store: newShelf()}} {
		inBubble(t, "refreshes stale keys in one batch, from "+name, func(t *testing.T) {
			_, q, o := newBatched(t, config, revalid)
			getMany(t.Context(), q, "a", "b", "c")
			pass(time.Minute)
			o.set("v2")
			same(t, "results", <-startMany(t.Context(), q, "a", "b", "c"), "stale:v1 stale:v1 stale:v1")
			same(t, "results", getMany(t.Context(), q, "a", "b", "c"), "hit:v2 hit:v2 hit:v2")
			same(t, "batches", o.asked(), "a,b,c a,b,c")
		})
	}

	inBubble(t, "asks the origin only for what the store lacks", func(t *testing.T) {
		config := larder.Config{Store: newShelf()}
		_, q, o := newBatched(t, config, minute)
		<-startMany(t.Context(), q, "a", "c")
		_, other := o.node(t, config, minute, textOptions{LoadMany: o.loadMany})
		same(t, "results", getMany(t.Context(), other, "a", "b", "c", "d"), "hit:v1 miss:v1 hit:v1 miss:v1")
		same(t, "batches", o.asked(), "a,c b,d")
	})

	inBubble(t, "gives each value its own tags and the call's", func(t *testing.T) {
		cache, q, o := newBatched(t, larder.Config{}, minute)
		o.slow(time.Second)
		running := startMany(t.Context(), q, "a", "b", "c")
		noError(t, cache.Invalidate(t.Context(), "t:a"))
		<-running
		same(t, "results", getMany(t.Context(), q, "a", "b", "c"), "miss:v1 hit:v1 hit:v1")
		noError(t, cache.Invalidate(t.Context(), "t"))
		same(t, "results", getMany(t.Context(), q, "a", "b", "c"), "miss:v1 miss:v1 miss:v1")
	})

	inBubble(t, "a key that is left out is not found, which is not the call's error", func(t *testing.T) {
		_, q, o := newBatched(t, larder.Config{}, larder.Policy{MaxAge: time.Minute, NotFoundMaxAge: time.Minute})
		for range 2 {
			results, err := q.GetMany(t.Context(), []string{"none", "a"})
			noError(t, err)
			wantFailure(t, results[0], larder.ErrNotFound)
		}
		same(t, "batches", o.asked(), "none,a")
	})

	inBubble(t, "an error is each key's, and stale stands in key by key", func(t *testing.T) {
		_, q, o := newBatched(t, larder.Config{}, resilient)
		get(t.Context(), q, "a")
		pass(time.Minute)
		o.fail(errDown)
		results, err := q.GetMany(t.Context(), []string{"a", "b"})
		wantError(t, err, errDown)
		wantStale(t, results[0], "v1", errDown)
		wantFailure(t, results[1], errDown)
	})

	inBubble(t, "a panic fails every key", func(t *testing.T) {
		q := larder.Define(newCache(t, larder.Config{}), "q", minute, nil, textOptions{
			LoadMany: func(context.Context, []string, func(string, string, ...string)) error { panic("boom") },
		})
		same(t, "wait", timed(func() { same(t, "results", getMany(t.Context(), q, "a", "b"), "error error") }), 0)
	})

	inBubble(t, "values that were not asked for, or come late, are ignored", func(t *testing.T) {
		var late func(string, string, ...string)
		cache := newCache(t, larder.Config{})
		q := larder.Define(cache, "q", minute, nil, textOptions{
			LoadMany: func(_ context.Context, _ []string, found func(string, string, ...string)) error {
				late = found
				found("a", "v1")
				found("unasked", "v1")
				return nil
			},
		})
		want(t, get(t.Context(), q, "a"), larder.Miss, "v1")
		late("a", "late")
		want(t, get(t.Context(), q, "a"), larder.Hit, "v1")
		same(t, "entries", cache.Stats().Entries, 1)
	})

	inBubble(t, "keeps users apart", func(t *testing.T) {
		_, q, o := newBatched(t, larder.Config{}, perUser)
		same(t, "ann", getMany(larder.WithUser(t.Context(), "ann"), q, "a", "b"), "miss:v1 miss:v1")
		o.set("v2")
		same(t, "bob", getMany(larder.WithUser(t.Context(), "bob"), q, "a", "b"), "miss:v2 miss:v2")
		_, err := q.GetMany(t.Context(), []string{"a"})
		wantError(t, err, larder.ErrNoUser)
	})

	inBubble(t, "without LoadMany, runs eight loads at a time", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{}, minute)
		o.slow(time.Second)
		same(t, "misses", strings.Count(getMany(t.Context(), q, numbered(20)...), "miss:v1"), 20)
		same(t, "loads at once", o.mostAtOnce(), 8)
	})
}
