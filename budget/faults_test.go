package budget_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/internal/testorigin"
	"github.com/larder-cache/larder/store"
)

// A faulty link fails its reads too when it is down, and can fail only its writes.
type faulty struct {
	*link
	full atomic.Bool
}

func (f *faulty) Get(ctx context.Context, key string) ([]byte, bool, error) {
	if err := f.cross(); err != nil {
		return nil, false, err
	}
	return f.Shared.Get(ctx, key)
}

func (f *faulty) Write(ctx context.Context, writes []store.Write) error {
	if f.full.Load() {
		return errors.New("out of memory")
	}
	return f.link.Write(ctx, writes)
}

func faultyFleet(t *testing.T, size int, config budget.Config) (nodes []*node, links []*faulty) {
	shared := memstore.New(100000)
	config.Name = "api"
	for range size {
		f := &faulty{link: &link{Shared: shared}}
		cache, err := larder.New(larder.Config{Memory: 16 << 20, Logger: slog.New(slog.DiscardHandler), Store: f})
		must(t, err)
		t.Cleanup(func() { _ = cache.Close() })
		b, err := budget.New(cache, config)
		must(t, err)
		nodes, links = append(nodes, &node{cache, b, t, f.link}), append(links, f)
	}
	return nodes, links
}

func (n *node) spend(credential string, load loader) error {
	return n.Spend(n.t.Context(), credential, func(ctx context.Context) error {
		_, err := load(ctx, "k")
		return err
	})
}

// press has every node spend for a while, as fast as it may.
func press(nodes []*node, load loader, lasting time.Duration) {
	var callers sync.WaitGroup
	until := time.Now().Add(lasting)
	for _, n := range nodes {
		for range 5 {
			callers.Go(func() {
				for ; time.Now().Before(until); time.Sleep(20 * time.Millisecond) {
					_ = n.spend("", load)
				}
			})
		}
	}
	callers.Wait()
}

func TestSharesOutlastALongStoreOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, links := faultyFleet(t, 4, budget.Config{Requests: 40, Per: 2 * time.Second})
		press(nodes, new(calls).load, 3*time.Second)
		for _, l := range links {
			l.down.Store(true)
		}
		press(nodes, new(calls).load, 70*time.Second)
		origin := new(calls)
		press(nodes, origin.load, 6*time.Second)
		between(t, "calls in a period", origin.busiest(2*time.Second), 30, 40)
	})
}

func TestQueuedCallsHeedWhatIsLearnedMeanwhile(t *testing.T) {
	inBubble(t, "a refusal", func(t *testing.T) {
		n, origin := newNode(t, nil, budget.Config{Concurrency: 1}), &calls{latency: 50 * time.Millisecond}
		origin.fail(&larder.RateLimitError{RetryAfter: time.Hour})
		readAll(t.Context(), n.define("q", strict, origin.load), numbered("k", 50))
		between(t, "calls", origin.count(), 1, 1)
	})
	inBubble(t, "a quota", func(t *testing.T) {
		n := newNode(t, nil, budget.Config{Concurrency: 2})
		origin := &testorigin.BigCommerce{Requests: 20, Per: 2 * time.Second, Latency: 30 * time.Millisecond}
		failed := readAll(t.Context(), n.define("q", strict, observing(origin)), numbered("k", 60))
		between(t, "refusals", origin.Counts().Refused, 0, 0)
		between(t, "failed reads", failed, 0, 0)
	})
}

func TestOneAnswerWithoutHeadersDoesNotLiftAQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin := &testorigin.BigCommerce{Requests: 20, Per: 2 * time.Second, Latency: 30 * time.Millisecond}
		var hiccup atomic.Bool
		n := newNode(t, nil, budget.Config{})
		q := n.define("q", strict, observing(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if hiccup.Swap(false) {
				time.Sleep(30 * time.Millisecond)
				w.WriteHeader(http.StatusNotFound)
				return
			}
			origin.ServeHTTP(w, r)
		})))
		readAll(t.Context(), q, []string{"first"})
		pass(3 * time.Second)
		hiccup.Store(true)
		readAll(t.Context(), q, numbered("k", 60))
		between(t, "refusals", origin.Counts().Refused, 0, 0)
	})
}

func TestAStoreThatTakesNoWrites(t *testing.T) {
	inBubble(t, "leaves each node its share", func(t *testing.T) {
		nodes, links := faultyFleet(t, 4, budget.Config{Requests: 40, Per: 2 * time.Second})
		for _, l := range links {
			l.full.Store(true)
		}
		press(nodes, new(calls).load, 5*time.Second)
		origin := new(calls)
		press(nodes, origin.load, 10*time.Second)
		between(t, "calls in a period", origin.busiest(2*time.Second), 30, 40)
	})
	inBubble(t, "makes calls wait once", func(t *testing.T) {
		nodes, links := faultyFleet(t, 1, budget.Config{Requests: 4000, Per: time.Second})
		links[0].full.Store(true)
		waits, longest := 0, time.Duration(0)
		for range 200 {
			if took := timed(func() { must(t, nodes[0].spend("", new(calls).load)) }); took > 50*time.Millisecond {
				waits, longest = waits+1, max(longest, took)
			}
			time.Sleep(100 * time.Millisecond)
		}
		between(t, fmt.Sprint("waits, of up to ", longest), waits, 0, 1)
	})
}

func TestARefusalSurvivesAFailedWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, links := faultyFleet(t, 1, budget.Config{})
		origin := new(calls)
		origin.fail(&larder.RateLimitError{RetryAfter: time.Second})
		_ = nodes[0].spend("", origin.load) // so that the store has a record
		pass(2 * time.Second)
		origin.latency = 100 * time.Millisecond
		origin.fail(&larder.RateLimitError{RetryAfter: time.Hour})
		time.AfterFunc(50*time.Millisecond, func() { links[0].full.Store(true) })
		_ = nodes[0].spend("", origin.load)
		pass(100 * time.Millisecond)
		links[0].full.Store(false)
		pass(5 * time.Second)
		_ = nodes[0].spend("", origin.load)
		between(t, "calls", origin.count(), 2, 2)
	})
}

func TestANodeHearsOfRefusalsAgainAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, links := faultyFleet(t, 2, budget.Config{})
		links[1].down.Store(true)
		must(t, nodes[1].spend("", new(calls).load))
		links[1].down.Store(false)
		press(nodes[1:], new(calls).load, 30*time.Second)
		origin := new(calls)
		origin.fail(&larder.RateLimitError{RetryAfter: time.Hour})
		_ = nodes[0].spend("", origin.load)
		pass(5 * time.Second)
		_ = nodes[1].spend("", origin.load)
		between(t, "calls", origin.count(), 1, 1)
	})
}

func TestANodeThatClosesMidCallFreesItsPlaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := newFleet(t, 2, budget.Config{Requests: 5000, Per: time.Hour, Concurrency: 2})
		must(t, nodes[0].spend("", new(calls).load))
		slow := &calls{latency: time.Second}
		go readAll(t.Context(), nodes[0].define("q", strict, slow.load), numbered("k", 2))
		pass(100 * time.Millisecond)
		must(t, nodes[0].Close())
		pass(30 * time.Minute)
		must(t, nodes[1].spend("", new(calls).load))
	})
}

func TestLoadersDoNotKeepARateFromTheirOwnParts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, nil, budget.Config{Requests: 10, Per: time.Second})
		part := n.define("part", strict, new(calls).load)
		whole := n.define("whole", strict, func(ctx context.Context, key string) (string, error) {
			time.Sleep(10 * time.Millisecond)
			got, err := part.Get(ctx, key)
			return got.Value, err
		})
		var failed int
		took := timed(func() { failed = readAll(t.Context(), whole, numbered("k", 10)) })
		between(t, fmt.Sprint("failed reads, after ", took), failed, 0, 0)
		between(t, "time", took, 0, 4*time.Second)
	})
}

func TestARefusalWhoseTimeHasPassedStillHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, origin := newNode(t, nil, budget.Config{}), &calls{latency: 10 * time.Millisecond}
		origin.fail(&larder.RateLimitError{RetryAfter: -time.Second}) // time.Until(reset), by a clock that is ahead
		press([]*node{n}, origin.load, 5*time.Second)
		between(t, "calls", origin.count(), 1, 12)
	})
}

func TestAShareOfLessThanOneIsKeptFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, links := faultyFleet(t, 4, budget.Config{Concurrency: 3})
		press(nodes, new(calls).load, time.Second)
		links[0].down.Store(true)
		pass(3 * time.Second)
		origin := &calls{latency: 200 * time.Millisecond}
		press(nodes, origin.load, 3*time.Second)
		between(t, "calls at once", origin.peak, 2, 3)
	})
}

func TestAForgottenCredentialsSpendingIsReadFromTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, _ := faultyFleet(t, 1, budget.Config{Requests: 1, Per: time.Hour, PerCredential: true})
		origin, users := new(calls), numbered("user", 5500)
		for _, user := range users {
			must(t, nodes[0].spend(user, origin.load))
			time.Sleep(200 * time.Millisecond)
		}
		for _, user := range users[:200] {
			_ = nodes[0].spend(user, origin.load)
		}
		between(t, "second calls", origin.count()-len(users), 0, 0)
	})
}

func TestOneCallersDeadlinesDoNotOpenTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, nil, budget.Config{})
		healthy := func(ctx context.Context) error {
			select {
			case <-time.After(50 * time.Millisecond):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		for range 20 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			_ = n.Spend(ctx, "hasty", healthy)
			cancel()
		}
		_, err := n.define("q", strict, new(calls).load).Get(t.Context(), "k")
		must(t, err)
	})
}

func TestOneCredentialsQueueHoldsNoSharedQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, nil, budget.Config{Requests: 1, Per: 10 * time.Second, PerCredential: true})
		load := observing(&testorigin.BigCommerce{Requests: 20, Per: time.Minute})
		must(t, n.spend("greedy", load))
		var greedy sync.WaitGroup
		defer greedy.Wait()
		for range 30 {
			greedy.Go(func() { _ = n.spend("greedy", load) })
		}
		pass(time.Second)
		var err error
		took := timed(func() { err = n.spend("modest", load) })
		between(t, fmt.Sprint("the other's wait, ending in ", err), took, 0, time.Second)
	})
}

func TestAWriteOvertakesReadsThatWaitForAnotherLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, nil, budget.Config{Concurrency: 1})
		load := observing(&testorigin.BigCommerce{Requests: 20, Per: time.Minute, Latency: 500 * time.Millisecond})
		must(t, n.spend("", load))
		var reads sync.WaitGroup
		defer reads.Wait()
		reads.Go(func() { readAll(t.Context(), n.define("q", strict, load), numbered("k", 30)) })
		pass(100 * time.Millisecond)
		must(t, n.spend("", load)) // 18 of the 20 are unspent
	})
}

func TestSlowCallsLeaveAConfiguredRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, slow := newNode(t, nil, budget.Config{Requests: 10, Per: time.Second}), &calls{latency: 20 * time.Second}
		var reads sync.WaitGroup
		defer reads.Wait()
		reads.Go(func() { readAll(t.Context(), n.define("q", strict, slow.load), numbered("k", 10)) })
		pass(3 * time.Second)
		between(t, "wait", timed(func() { _ = n.spend("", new(calls).load) }), 0, time.Second)
	})
}

func TestOneVisitorsBadURLDoesNotOpenTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		paced := newNode(t, nil, budget.Config{Visitors: true}).Transport(testorigin.Transport(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/broken" {
				w.WriteHeader(http.StatusBadGateway)
			}
		})))
		ask := func(method, visitor, path string) error {
			r, err := http.NewRequestWithContext(t.Context(), method, "http://api.test"+path, nil)
			must(t, err)
			r.Header.Set("X-Forwarded-For", visitor)
			response, err := paced.RoundTrip(r)
			if err == nil {
				response.Body.Close()
			}
			return err
		}
		for range 20 {
			_ = ask("GET", "192.0.2.1", "/broken")
		}
		must(t, ask("GET", "192.0.2.2", "/fine"))
	})
}
