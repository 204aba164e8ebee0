package budget_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
)

func TestConfigIsChecked(t *testing.T) {
	cache, err := larder.New(larder.Config{})
	must(t, err)
	defer cache.Close()
	for cause, config := range map[string]budget.Config{
		"Name":        {},
		"negative":    {Name: "a", Concurrency: -1},
		"both":        {Name: "a", Requests: 5},
		"millisecond": {Name: "a", Requests: 5, Per: 30},
		"than a year": {Name: "a", MaxWait: 1 << 62},
	} {
		if _, err := budget.New(cache, config); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v gave the error %v, want one that mentions %q", config, err, cause)
		}
	}
}

func TestConfiguredLimits(t *testing.T) {
	tenASecond := budget.Config{Requests: 10, Per: time.Second}

	inBubble(t, "reads with nothing to serve wait their turn", func(t *testing.T) {
		origin := &calls{latency: 10 * time.Millisecond}
		q := newNode(t, nil, tenASecond).define("q", strict, origin.load)
		took := timed(func() { between(t, "failed reads", readAll(t.Context(), q, numbered("k", 50)), 0, 0) })
		between(t, "the reads", took, 4*time.Second, 4300*time.Millisecond)
		between(t, "calls in a second", origin.busiest(time.Second), 10, 10)
	})

	inBubble(t, "concurrency is bounded", func(t *testing.T) {
		origin := &calls{latency: time.Second}
		q := newNode(t, nil, budget.Config{Concurrency: 3}).define("q", strict, origin.load)
		between(t, "the reads", timed(func() { readAll(t.Context(), q, numbered("k", 9)) }), 3*time.Second, 3*time.Second)
		between(t, "calls at once", origin.peak, 3, 3)
	})

	inBubble(t, "without a reserve, stale is served only when no call is left", func(t *testing.T) {
		origin, keys := &calls{latency: time.Second}, numbered("k", 10)
		config := budget.Config{Requests: 20, Per: time.Hour, Concurrency: 2, NoReserve: true}
		q := newNode(t, nil, config).define("q", resilient, origin.load)
		for _, want := range []larder.Status{larder.Miss, larder.Miss, larder.Stale} {
			results, err := q.GetMany(t.Context(), keys)
			must(t, err)
			for _, got := range results {
				if got.Status != want {
					t.Fatalf("got %s, want %v", got.Summary(), want)
				}
			}
			pass(time.Minute)
		}
		between(t, "calls", origin.count(), 20, 20)
	})

	inBubble(t, "a loader that reads a part under the same budget does not wait for itself", func(t *testing.T) {
		n, origin := newNode(t, nil, budget.Config{Concurrency: 2}), &calls{latency: time.Second}
		part := n.define("part", strict, origin.load)
		whole := n.define("whole", strict, func(ctx context.Context, key string) (string, error) {
			if _, err := part.Get(ctx, key); err != nil {
				return "", err
			}
			return origin.load(ctx, key)
		})
		between(t, "failed reads", readAll(t.Context(), whole, numbered("k", 6)), 0, 0)
		between(t, "calls at once", origin.peak, 2, 2)
	})

	inBubble(t, "a wait ends at the caller's deadline, or at once if it is hopeless", func(t *testing.T) {
		for period, wait := range map[time.Duration]time.Duration{20 * time.Second: time.Second, time.Hour: 0} {
			q := newNode(t, nil, budget.Config{Requests: 1, Per: period}).define("q", strict, new(calls).load)
			readAll(t.Context(), q, []string{"first"})
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			between(t, "the wait", timed(func() {
				_, err := q.Get(ctx, "second")
				wantLimited(t, err, period, period*11/10)
			}), wait, wait)
			cancel()
		}
	})

	inBubble(t, "reads whose callers have left give up their places", func(t *testing.T) {
		origin := new(calls)
		q := newNode(t, nil, budget.Config{Requests: 1, Per: time.Second}).define("q", strict, origin.load)
		hasty, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		between(t, "failed reads", readAll(hasty, q, numbered("k", 20)), 19, 19)
		between(t, "the next read", timed(func() { readAll(t.Context(), q, []string{"patient"}) }), 900*time.Millisecond, time.Second)
		between(t, "calls", origin.count(), 2, 2)
	})

	inBubble(t, "the queue is bounded", func(t *testing.T) {
		q := newNode(t, nil, budget.Config{Requests: 1, Per: time.Second, Queue: 3}).define("q", strict, new(calls).load)
		between(t, "failed reads", readAll(t.Context(), q, numbered("k", 10)), 6, 6)
	})

	inBubble(t, "Close ends the waits", func(t *testing.T) {
		n := newNode(t, nil, budget.Config{Requests: 1, Per: 20 * time.Second})
		spend := func() error { return n.Spend(t.Context(), "", func(context.Context) error { return nil }) }
		must(t, spend())
		time.AfterFunc(time.Second, func() { _ = n.Close() })
		if err := spend(); !errors.Is(err, larder.ErrClosed) {
			t.Fatalf("got the error %v", err)
		}
	})

	inBubble(t, "each credential can have its own", func(t *testing.T) {
		n := newNode(t, nil, budget.Config{Requests: 1, Per: time.Hour, PerCredential: true})
		q := larder.Define(n.Cache, "q", strict, new(calls).load, options{Budget: n.Budget, Credential: func(key string) string { return key[:3] }})
		between(t, "failed reads", readAll(t.Context(), q, []string{"ann/1", "ann/2", "bob/1"}), 1, 1)
	})

	inBubble(t, "a refresh by hand, a bypass and a batch each spend one, and a hit none", func(t *testing.T) {
		n, origin := newNode(t, nil, budget.Config{Requests: 3, Per: time.Hour}), new(calls)
		q := larder.Define(n.Cache, "q", larder.Long, origin.load, options{Budget: n.Budget, RefreshInterval: -1,
			LoadMany: func(_ context.Context, keys []string, found func(string, string, ...string)) error {
				for _, key := range keys {
					found(key, key)
				}
				return nil
			}})
		_, batch := q.GetMany(t.Context(), numbered("k", 50))
		_, refresh := q.Refresh(t.Context(), "k0")
		_, bypass := q.Get(larder.WithBypass(t.Context()), "k0")
		must(t, errors.Join(batch, refresh, bypass))
		between(t, "failed hits", readAll(t.Context(), q, numbered("k", 50)), 0, 0)
		_, refresh = q.Refresh(t.Context(), "k0")
		_, bypass = q.Get(larder.WithBypass(t.Context()), "k0")
		wantLimited(t, refresh, time.Hour, 2*time.Hour)
		wantLimited(t, bypass, time.Hour, 2*time.Hour)
	})
}

func TestWhoGoesFirst(t *testing.T) {
	inBubble(t, "a write, then a read with nothing to serve; what is stale is served at once", func(t *testing.T) {
		n, origin := newNode(t, nil, budget.Config{Requests: 1, Per: 5 * time.Second}), new(calls)
		q := n.define("q", resilient, origin.load)
		readAll(t.Context(), q, []string{"stale"})
		pass(2 * time.Second)
		var callers sync.WaitGroup
		callers.Go(func() { readAll(t.Context(), q, []string{"cold"}) })
		pass(time.Second)
		callers.Go(func() {
			_ = n.Spend(t.Context(), "", func(ctx context.Context) error { _, err := origin.load(ctx, "write"); return err })
		})
		between(t, "the stale read", timed(func() { wantStale(t, q, "stale", larder.ErrRateLimited) }), 0, 0)
		callers.Wait()
		if got := origin.asked(1); !slices.Equal(got, []string{"write", "cold"}) {
			t.Fatalf("the calls were %q", got)
		}
	})

	inBubble(t, "the hottest refreshes, while a cold read still finds room", func(t *testing.T) {
		origin, keys := new(calls), numbered("k", 60)
		q := newNode(t, nil, budget.Config{Requests: 20, Per: 10 * time.Second}).define("q", lenient, origin.load)
		between(t, "failed reads", readAll(t.Context(), q, keys), 0, 0)
		before := origin.count()
		for tick := range 6000 {
			readAll(t.Context(), q, []string{"k0", "k1", keys[tick%len(keys)]})
			if pass(10 * time.Millisecond); tick > 2000 && tick%1000 == 0 {
				between(t, "a cold read", timed(func() { readAll(t.Context(), q, []string{fmt.Sprint("cold", tick)}) }), 0, 0)
			}
		}
		hot := len(slices.DeleteFunc(origin.asked(before), func(key string) bool { return key != "k0" && key != "k1" }))
		// Taken in turn, two keys of sixty would get about four calls.
		between(t, "refreshes of the hot keys", hot, 35, 120)
		between(t, "calls in a period", origin.busiest(10*time.Second), 1, 20)
	})

	inBubble(t, "warming leaves room, and ends once it has had its turns", func(t *testing.T) {
		origin := new(calls)
		q := newNode(t, nil, budget.Config{Requests: 10, Per: time.Minute}).define("q", larder.Long, origin.load)
		warmed := make(chan error)
		go func() { warmed <- q.Warm(t.Context(), numbered("k", 30), larder.Warming{}) }()
		pass(50 * time.Second)
		between(t, "cold reads", timed(func() { readAll(t.Context(), q, []string{"cold", "k7", "k29"}) }), 0, 0)
		must(t, <-warmed)
		between(t, "calls", origin.count(), 31, 31)
		between(t, "calls in a period", origin.busiest(time.Minute), 1, 10)
	})

	inBubble(t, "a read whose stale value goes during the refusal waits after all", func(t *testing.T) {
		n := newNode(t, nil, budget.Config{Requests: 1, Per: 5 * time.Second})
		invalidating := spendFunc(func(ctx context.Context, credential string, call func(context.Context) error) error {
			err := n.Spend(ctx, credential, call)
			if err != nil {
				must(t, n.Invalidate(ctx, larder.Everything))
			}
			return err
		})
		q := larder.Define(n.Cache, "q", resilient, new(calls).load, options{Budget: invalidating})
		readAll(t.Context(), q, []string{"k"})
		pass(2 * time.Second)
		if got, _ := q.Get(t.Context(), "k"); got.Status != larder.Miss {
			t.Fatalf("got %s", got.Summary())
		}
	})
}

type spendFunc func(context.Context, string, func(context.Context) error) error

func (f spendFunc) Spend(ctx context.Context, credential string, call func(context.Context) error) error {
	return f(ctx, credential, call)
}

type statusError int

func (e statusError) Error() string   { return fmt.Sprint("status ", int(e)) }
func (e statusError) StatusCode() int { return int(e) }

func TestLimitThatALoaderReports(t *testing.T) {
	inBubble(t, "holds every key until its time, and then lets one call go first", func(t *testing.T) {
		origin := &calls{latency: 100 * time.Millisecond}
		q := newNode(t, nil, budget.Config{}).define("q", resilient, origin.load)
		readAll(t.Context(), q, []string{"stale"})
		pass(2 * time.Second)
		origin.fail(fmt.Errorf("products: %w", &larder.RateLimitError{RetryAfter: 10 * time.Second, Err: statusError(403)}))
		wantStale(t, q, "stale", larder.ErrRateLimited)
		origin.fail(nil)
		wantStale(t, q, "stale", larder.ErrRateLimited)
		between(t, "calls", origin.count(), 2, 2)
		between(t, "cold reads", timed(func() { readAll(t.Context(), q, numbered("k", 5)) }), 10200*time.Millisecond, 10200*time.Millisecond)
	})

	inBubble(t, "without a time, doubles while it goes on", func(t *testing.T) {
		origin := new(calls)
		q := newNode(t, nil, budget.Config{}).define("q", strict, origin.load)
		origin.fail(statusError(429))
		for _, wait := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second} {
			_, err := q.Get(t.Context(), "k")
			wantLimited(t, err, wait, wait)
		}
	})

	inBubble(t, "is one user's, unless the budget is shared", func(t *testing.T) {
		for shared, failures := range map[bool]int{false: 0, true: 1} {
			origin := new(calls)
			q := newNode(t, nil, budget.Config{Shared: shared}).define("q", larder.Policy{Private: true}, origin.load)
			origin.fail(&larder.RateLimitError{RetryAfter: time.Hour})
			between(t, "ann's failures", readAll(larder.WithUser(t.Context(), "ann"), q, []string{"k"}), 1, 1)
			origin.fail(nil)
			between(t, "bob's failures", readAll(larder.WithUser(t.Context(), "bob"), q, []string{"k"}), failures, failures)
		}
	})

	inBubble(t, "is not taken for that of the origin around it", func(t *testing.T) {
		n := newNode(t, nil, budget.Config{})
		other, err := budget.New(n.Cache, budget.Config{Name: "other"})
		must(t, err)
		part := larder.Define(n.Cache, "part", strict, func(context.Context, string) (string, error) {
			return "", &larder.RateLimitError{RetryAfter: time.Hour}
		}, options{Budget: other})
		whole := n.define("whole", strict, func(ctx context.Context, key string) (string, error) {
			_, err := part.Get(ctx, key)
			return "", err
		})
		_, err = whole.Get(t.Context(), "k")
		wantLimited(t, err, time.Hour, time.Hour)
		between(t, "failures", readAll(t.Context(), n.define("plain", strict, new(calls).load), []string{"k"}), 0, 0)
	})
}

func TestFailingOrigin(t *testing.T) {
	inBubble(t, "is asked ever less often for what can be served stale, and recovers", func(t *testing.T) {
		for _, policy := range []larder.Policy{resilient, lenient} {
			origin := new(calls)
			q := newNode(t, nil, budget.Config{}).define("q", policy, origin.load)
			readAll(t.Context(), q, []string{"k"})
			origin.fail(errDown)
			for range 600 {
				pass(100 * time.Millisecond)
				between(t, "failures", readAll(t.Context(), q, []string{"k"}), 0, 0)
			}
			between(t, "calls in a minute", origin.count(), 6, 12)
			origin.fail(nil)
			pass(time.Minute)
			readAll(t.Context(), q, []string{"k"})
			pass(0)
			if got, _ := q.Get(t.Context(), "k"); got.Status != larder.Hit {
				t.Fatalf("got %s", got.Summary())
			}
		}
	})

	inBubble(t, "does not get stale values past StaleIf", func(t *testing.T) {
		n, origin := newNode(t, nil, budget.Config{}), new(calls)
		q := larder.Define(n.Cache, "q", resilient, origin.load,
			options{Budget: n.Budget, StaleIf: func(err error) bool { return errors.Is(err, larder.ErrRateLimited) }})
		readAll(t.Context(), q, []string{"k"})
		pass(time.Minute)
		origin.fail(errDown)
		for i := range 30 {
			// With nothing to serve, these are cold reads.
			want := errDown
			if i >= 20 {
				want = larder.ErrOriginDown
			}
			if got, err := q.Get(t.Context(), "k"); !errors.Is(err, want) {
				t.Fatalf("read %d got %s, want the error %v", i, got.Summary(), want)
			}
		}
	})

	inBubble(t, "stops cold reads too, but no write", func(t *testing.T) {
		n, origin := newNode(t, nil, budget.Config{}), new(calls)
		q := n.define("q", strict, origin.load)
		origin.fail(errDown)
		var err error
		for _, key := range numbered("k", 100) {
			_, err = q.Get(t.Context(), key)
		}
		if between(t, "calls", origin.count(), 20, 20); !errors.Is(err, larder.ErrOriginDown) {
			t.Fatalf("got the error %v", err)
		}
		origin.fail(nil)
		must(t, n.Spend(t.Context(), "", func(context.Context) error { return nil }))
		between(t, "failures", readAll(t.Context(), q, numbered("k", 100)), 0, 0)
	})

	inBubble(t, "is not one that says not found", func(t *testing.T) {
		origin := new(calls)
		q := newNode(t, nil, budget.Config{}).define("q", strict, origin.load)
		origin.fail(larder.ErrNotFound)
		for _, key := range numbered("k", 100) {
			if _, err := q.Get(t.Context(), key); !errors.Is(err, larder.ErrNotFound) {
				t.Fatalf("got the error %v", err)
			}
		}
	})
}
