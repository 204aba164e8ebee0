package larder_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

var withFallback = textOptions{Fallback: func(key string, _ error) string { return "default " + key }}

type awsError struct{ status int }

func (awsError) Error() string         { return "an error of the AWS SDK" }
func (e awsError) HTTPStatusCode() int { return e.status }

func TestStaleWhileRevalidate(t *testing.T) {
	inBubble(t, "answers at once and reloads once", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{}, revalid)
		get(t.Context(), q, "k")
		pass(time.Minute)
		o.set("v2")
		o.slow(time.Second)
		for range 10 {
			same(t, "age", wantStale(t, <-start(t.Context(), q, "k"), "v1", larder.ErrAged).Age, time.Minute)
		}
		pass(time.Second)
		want(t, get(t.Context(), q, "k"), larder.Hit, "v2")
		same(t, "loads", o.count(), 2)
		pass(time.Minute + time.Hour)
		want(t, get(t.Context(), q, "k"), larder.Miss, "v2")
	})

	inBubble(t, "a failed refresh becomes the cause, and is retried after a second", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{}, revalid)
		get(t.Context(), q, "k")
		pass(time.Minute)
		o.fail(errDown)
		<-start(t.Context(), q, "k")
		for range 10 {
			wantStale(t, <-start(t.Context(), q, "k"), "v1", errDown)
		}
		same(t, "loads", o.count(), 2)
		o.fail(nil)
		pass(time.Second)
		<-start(t.Context(), q, "k")
		want(t, get(t.Context(), q, "k"), larder.Hit, "v1")
	})

	inBubble(t, "refreshes are bounded, and misses do not queue behind them", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{RefreshWorkers: 3}, revalid)
		keys := numbered(1500) // more than the backlog holds
		readAll := func() {
			for _, key := range keys {
				get(t.Context(), q, key)
			}
		}
		readAll()
		pass(time.Minute)
		o.set("v2")
		o.slow(time.Millisecond)
		same(t, "wait", timed(readAll), 0)
		pass(0)
		same(t, "loads at once", o.mostAtOnce(), 3)
		same(t, "a miss", timed(func() { get(t.Context(), q, "new") }), time.Millisecond)
		pass(time.Second)
		readAll()
		pass(time.Second)
		for _, key := range keys {
			want(t, get(t.Context(), q, key), larder.Hit, "v2")
		}
		same(t, "loads", o.count(), 2*len(keys)+1)
	})
}

func TestStaleIfError(t *testing.T) {
	aged := func(t *testing.T, policy larder.Policy, options ...textOptions) (*larder.Cache, *textQuery, *origin) {
		cache, q, o := newQuery(t, larder.Config{}, policy, options...)
		get(t.Context(), q, "k")
		pass(time.Minute)
		return cache, q, o
	}

	inBubble(t, "lasts for its window", func(t *testing.T) {
		_, q, o := aged(t, resilient)
		o.fail(errDown)
		pass(time.Hour - 1)
		wantStale(t, get(t.Context(), q, "k"), "v1", errDown)
		pass(1)
		wantFailure(t, get(t.Context(), q, "k"), errDown)
	})

	for _, answer := range []error{
		larder.ErrNotFound, sql.ErrNoRows, statusError(404), statusError(410), larder.ErrDenied, statusError(401), statusError(403),
		awsError{404},
	} {
		inBubble(t, fmt.Sprint("never for ", answer), func(t *testing.T) {
			_, q, o := aged(t, resilient, withFallback)
			o.fail(fmt.Errorf("wrapped: %w", answer))
			wantFailure(t, get(t.Context(), q, "k"), answer)
			o.fail(errDown)
			want(t, get(t.Context(), q, "k"), larder.Fallback, "default k")
		})

		inBubble(t, fmt.Sprint("a background refresh removes the value for ", answer), func(t *testing.T) {
			_, q, o := aged(t, revalid)
			o.fail(answer)
			<-start(t.Context(), q, "k")
			wantFailure(t, get(t.Context(), q, "k"), answer)
		})
	}

	inBubble(t, "a predicate chooses the errors", func(t *testing.T) {
		const rateLimited = statusError(403)
		_, q, o := aged(t, resilient, textOptions{StaleIf: func(err error) bool { return errors.Is(err, rateLimited) }})
		o.fail(errDown)
		wantFailure(t, get(t.Context(), q, "k"), errDown)
		o.fail(rateLimited)
		wantStale(t, get(t.Context(), q, "k"), "v1", rateLimited)
	})

	inBubble(t, "a caller's deadline gets stale, its cancellation does not", func(t *testing.T) {
		_, q, o := aged(t, resilient)
		o.slow(10 * time.Second)
		hurried, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		wantStale(t, get(hurried, q, "k"), "v1", context.DeadlineExceeded)
		gone, cancel := context.WithCancel(t.Context())
		waiter := start(gone, q, "k")
		cancel()
		wantFailure(t, <-waiter, context.Canceled)
	})

	impatient := larder.Policy{MaxAge: time.Minute, StaleIfError: time.Hour, SoftTimeout: 100 * time.Millisecond}

	inBubble(t, "a soft timeout is waited out once, and the load goes on", func(t *testing.T) {
		_, q, o := aged(t, impatient)
		o.set("v2")
		o.slow(time.Second)
		for _, wait := range []time.Duration{100 * time.Millisecond, 0} {
			same(t, "wait", timed(func() { wantStale(t, get(t.Context(), q, "k"), "v1", larder.ErrSlow) }), wait)
		}
		pass(time.Second)
		want(t, get(t.Context(), q, "k"), larder.Hit, "v2")
		want(t, get(t.Context(), q, "cold"), larder.Miss, "v2")
	})

	inBubble(t, "a soft timeout serves nothing invalidated or bypassed", func(t *testing.T) {
		cache, q, o := aged(t, impatient)
		o.slow(time.Second)
		bypassed := start(larder.WithBypass(t.Context()), q, "k")
		pass(500 * time.Millisecond)
		waiter := start(t.Context(), q, "k")
		noError(t, cache.Invalidate(t.Context(), "t"))
		want(t, <-waiter, larder.Miss, "v1")
		want(t, <-bypassed, larder.Bypass, "v1")
	})

	inBubble(t, "a soft timeout serves a value that only the store had", func(t *testing.T) {
		config := larder.Config{Store: newShelf()}
		_, q, o := newQuery(t, config, impatient)
		get(t.Context(), q, "k")
		pass(time.Minute)
		o.slow(time.Second)
		_, cold := o.node(t, config, impatient)
		wantStale(t, get(t.Context(), cold, "k"), "v1", larder.ErrSlow)
	})

	inBubble(t, "a fallback comes last, is marked and is not stored", func(t *testing.T) {
		cache, q, o := aged(t, resilient, withFallback)
		o.fail(errDown)
		wantStale(t, get(t.Context(), q, "k"), "v1", errDown)
		wantError(t, want(t, get(t.Context(), q, "j"), larder.Fallback, "default j").Cause, errDown)
		same(t, "entries", cache.Stats().Entries, 1)
		o.fail(nil)
		want(t, get(t.Context(), q, "j"), larder.Miss, "v1")
	})
}

func TestStatusOfARefusalIsErrDenied(t *testing.T) {
	_, q, o := newQuery(t, larder.Config{}, minute)
	o.fail(statusError(403))
	wantFailure(t, get(t.Context(), q, "k"), larder.ErrDenied)
	wantFailure(t, get(t.Context(), q, "k"), statusError(403))
}

func TestNotFound(t *testing.T) {
	remembering := larder.Policy{MaxAge: time.Hour, StaleWhileRevalidate: time.Hour, NotFoundMaxAge: 10 * time.Second}

	inBubble(t, "is not kept by default", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{}, minute)
		o.fail(sql.ErrNoRows)
		wantFailure(t, get(t.Context(), q, "k"), larder.ErrNotFound)
		wantFailure(t, get(t.Context(), q, "k"), sql.ErrNoRows)
		same(t, "loads", o.count(), 2)
	})

	inBubble(t, "is kept for its own time, on every node, and never as stale", func(t *testing.T) {
		config := larder.Config{Store: newShelf()}
		_, q, o := newQuery(t, config, remembering)
		_, other := o.node(t, config, remembering)
		o.fail(statusError(404))
		get(t.Context(), q, "k")
		o.fail(nil)
		pass(10*time.Second - 1)
		for _, node := range []*textQuery{q, other} {
			got := get(t.Context(), node, "k")
			wantFailure(t, got, larder.ErrNotFound)
			same(t, "status", got.Status, larder.Hit)
		}
		_, found, err := q.Peek(t.Context(), "k")
		same(t, "found", found, true)
		wantError(t, err, larder.ErrNotFound)
		pass(1)
		want(t, get(t.Context(), q, "k"), larder.Miss, "v1")
	})

	for name, remove := range removals {
		inBubble(t, "is invalidated by "+name, func(t *testing.T) {
			cache, q, o := newQuery(t, larder.Config{}, remembering)
			o.fail(larder.ErrNotFound)
			get(t.Context(), q, "k")
			o.fail(nil)
			noError(t, remove(t.Context(), cache, q))
			want(t, get(t.Context(), q, "k"), larder.Miss, "v1")
		})
	}
}

type responseError struct{ body []byte }

func (responseError) Error() string   { return "404" }
func (responseError) StatusCode() int { return 404 }

func TestWhatACachedNotFoundHoldsIsCounted(t *testing.T) {
	cache, q, o := newQuery(t, larder.Config{}, larder.Policy{NotFoundMaxAge: time.Hour})
	o.fail(responseError{make([]byte, 1<<20)})
	wantFailure(t, get(t.Context(), q, "k"), larder.ErrNotFound)
	same(t, "whole MiB", cache.Stats().Bytes>>20, 1)
}

func TestDenialRemovesWhatWasBuiltFromTheValue(t *testing.T) {
	cache, inner, o := newQuery(t, larder.Config{}, larder.Long)
	outer := larder.Define(cache, "outer", larder.Long, func(ctx context.Context, key string) (string, error) {
		result, err := inner.Get(ctx, key)
		return result.Value, err
	})
	want(t, get(t.Context(), outer, "k"), larder.Miss, "v1")
	o.fail(larder.ErrDenied)
	_, err := inner.Refresh(t.Context(), "k")
	wantError(t, err, larder.ErrDenied)
	wantFailure(t, get(t.Context(), outer, "k"), larder.ErrDenied)
}
