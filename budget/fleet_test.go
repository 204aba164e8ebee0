package budget_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/internal/testorigin"
)

func newFleet(t *testing.T, size int, config budget.Config) (nodes []*node) {
	shared := memstore.New(1000)
	for range size {
		nodes = append(nodes, newNode(t, shared, config))
	}
	return nodes
}

// demand reads random keys on every node, 100 times a second in all, and returns how many reads failed.
func demand(ctx context.Context, queries []*query, keys []string, lasting time.Duration) (failed int) {
	random := rand.New(rand.NewPCG(1, 2))
	for range lasting / (10 * time.Millisecond) {
		failed += readAll(ctx, queries[random.IntN(len(queries))], []string{keys[random.IntN(len(keys))]})
		time.Sleep(10 * time.Millisecond)
	}
	return failed
}

func TestTenTimesTheQuota(t *testing.T) {
	for _, size := range []int{1, 4} {
		for how, config := range map[string]budget.Config{"learned": {}, "configured": {Requests: 20, Per: 2 * time.Second}, "both": {Requests: 20, Per: 2 * time.Second}} {
			inBubble(t, fmt.Sprintf("%s, on %d nodes", how, size), func(t *testing.T) {
				origin := &testorigin.BigCommerce{Requests: 20, Per: 2 * time.Second, Silent: how == "configured", Latency: 30 * time.Millisecond}
				var queries []*query
				for _, n := range newFleet(t, size, config) {
					queries = append(queries, n.define("q", lenient, observing(origin)))
				}
				keys := numbered("k", 100)
				must(t, queries[0].Warm(t.Context(), keys, larder.Warming{}))
				before, began := origin.Counts(), time.Now()
				between(t, "failed reads", demand(t.Context(), queries, keys, 30*time.Second), 0, 0)
				quota := int(time.Since(began) / (100 * time.Millisecond))
				between(t, "refusals", origin.Counts().Refused, 0, 0)
				used := 100 * (origin.Counts().Calls - before.Calls) / quota
				t.Logf("%d%% of the quota was used", used)
				between(t, "per cent of the quota", used, 80, 107)
			})
		}
	}
}

// flood has every node read new keys for a while, as fast as it may.
func flood(t *testing.T, nodes []*node, load loader, lasting time.Duration) {
	var readers sync.WaitGroup
	until := time.Now().Add(lasting)
	for i, n := range nodes {
		q := n.define("q", strict, load)
		for reader := range 10 {
			readers.Go(func() {
				for read := 0; time.Now().Before(until); read++ {
					if _, err := q.Get(t.Context(), fmt.Sprint(until.Unix(), ".", i, ".", reader, ".", read)); err != nil {
						time.Sleep(100 * time.Millisecond)
					}
				}
			})
		}
	}
	readers.Wait()
}

func TestOneBudgetForAFleet(t *testing.T) {
	config := budget.Config{Requests: 40, Per: 2 * time.Second}

	inBubble(t, "bounds its rate and its concurrency", func(t *testing.T) {
		origin := &calls{latency: 50 * time.Millisecond}
		flood(t, newFleet(t, 4, budget.Config{Requests: 40, Per: 2 * time.Second, Concurrency: 3}), origin.load, 10*time.Second)
		between(t, "calls in a period", origin.busiest(2*time.Second), 38, 40)
		between(t, "calls at once", origin.peak, 3, 3)
	})

	inBubble(t, "counts the calls in flight against a learned quota", func(t *testing.T) {
		origin := &testorigin.BigCommerce{Requests: 20, Per: 2 * time.Second, Latency: 300 * time.Millisecond}
		nodes := newFleet(t, 4, budget.Config{})
		readAll(t.Context(), nodes[0].define("q", strict, observing(origin)), []string{"first"})
		pass(100 * time.Millisecond)
		flood(t, nodes, observing(origin), 20*time.Second)
		between(t, "refusals", origin.Counts().Refused, 0, 0)
		between(t, "calls", origin.Counts().Calls, 160, 300)
	})

	inBubble(t, "a node that is cut off spends only its share, which the others leave it", func(t *testing.T) {
		nodes, all, own := newFleet(t, 4, config), new(calls), new(calls)
		flood(t, nodes, new(calls).load, 3*time.Second)
		nodes[0].link.down.Store(true)
		pass(4 * time.Second)
		var floods sync.WaitGroup
		floods.Go(func() { flood(t, nodes[1:], all.load, 20*time.Second) })
		flood(t, nodes[:1], func(ctx context.Context, key string) (string, error) {
			_, _ = own.load(ctx, key)
			return all.load(ctx, key)
		}, 20*time.Second)
		floods.Wait()
		between(t, "its calls in a period", own.busiest(2*time.Second), 10, 10)
		between(t, "all calls in a period", all.busiest(2*time.Second), 38, 40)

		nodes[0].link.down.Store(false)
		pass(2 * time.Second)
		alone := new(calls)
		flood(t, nodes[:1], alone.load, 10*time.Second)
		between(t, "its calls in a period afterwards", alone.busiest(2*time.Second), 38, 40)
	})

	inBubble(t, "nodes that are all cut off share a learned quota", func(t *testing.T) {
		origin := &testorigin.BigCommerce{Requests: 20, Per: 2 * time.Second, Latency: 30 * time.Millisecond}
		nodes := newFleet(t, 4, budget.Config{})
		readAll(t.Context(), nodes[0].define("q", strict, observing(origin)), []string{"first"})
		pass(100 * time.Millisecond)
		flood(t, nodes, observing(origin), 10*time.Second)
		for _, n := range nodes {
			n.link.down.Store(true)
		}
		// In the window of the cut, one node may have spent the others' shares already.
		flood(t, nodes, observing(origin), 2*time.Second)
		before := origin.Counts()
		flood(t, nodes, observing(origin), 20*time.Second)
		between(t, "refusals", origin.Counts().Refused-before.Refused, 0, 0)
		between(t, "calls", origin.Counts().Calls-before.Calls, 150, 300)
	})

	inBubble(t, "a node that closes gives its share back, but not what it has spent", func(t *testing.T) {
		nodes, origin := newFleet(t, 2, config), new(calls)
		readAll(t.Context(), nodes[0].define("q", strict, origin.load), numbered("k", 30))
		must(t, nodes[0].Close())
		flood(t, nodes[1:], origin.load, 10*time.Second)
		between(t, "calls in a period", origin.busiest(2*time.Second), 40, 40)
		between(t, "calls", origin.count(), 190, 250)
	})

	inBubble(t, "a refusal on one node holds the others back", func(t *testing.T) {
		nodes, origin := newFleet(t, 2, budget.Config{}), new(calls)
		origin.fail(&larder.RateLimitError{RetryAfter: time.Hour})
		readAll(t.Context(), nodes[0].define("q", strict, origin.load), []string{"k"})
		pass(10 * time.Millisecond)
		_, err := nodes[1].define("q", strict, origin.load).Get(t.Context(), "other")
		wantLimited(t, err, 59*time.Minute, time.Hour)
		between(t, "calls", origin.count(), 1, 1)
	})
}

func TestLeakyBucket(t *testing.T) {
	inBubble(t, "is kept from overflowing", func(t *testing.T) {
		var mu sync.Mutex
		level, at, served, refused := 0.0, time.Now(), 0, 0
		shopify := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			mu.Lock()
			level, at = max(0, level-2*time.Since(at).Seconds()), time.Now()
			if level+1 > 40 {
				refused++
			} else {
				level, served = level+1, served+1
			}
			w.Header().Set("X-Shopify-Shop-Api-Call-Limit", fmt.Sprintf("%d/40", int(level+0.999)))
			mu.Unlock()
			time.Sleep(100 * time.Millisecond)
		})
		flood(t, newFleet(t, 2, budget.Config{}), observing(shopify), time.Minute)
		between(t, "refusals", refused, 0, 0)
		between(t, "calls", served, 140, 200)
	})
}

func TestRefusalsAtAGateway(t *testing.T) {
	// The origin limits one visitor, with headers that do not say so.
	origin := testorigin.Transport(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Forwarded-For") == "192.0.2.1" {
			w.Header().Set("Ratelimit", `"api";r=0;t=3600`)
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	ask := func(t *testing.T, n *node, visitor, path string) error {
		r, err := http.NewRequestWithContext(t.Context(), "GET", "http://api.test"+path, nil)
		must(t, err)
		r.Header.Set("X-Forwarded-For", visitor)
		response, err := n.Transport(origin).RoundTrip(r)
		if err == nil {
			response.Body.Close()
		}
		return err
	}

	inBubble(t, "hold back only that URL, for that visitor", func(t *testing.T) {
		n := newNode(t, nil, budget.Config{Visitors: true})
		must(t, ask(t, n, "192.0.2.1", "/a"))
		wantLimited(t, ask(t, n, "192.0.2.1", "/a"), time.Minute, time.Minute)
		must(t, ask(t, n, "192.0.2.1", "/b"))
		must(t, ask(t, n, "192.0.2.2", "/a"))
	})

	inBubble(t, "hold back everyone if the quota is said to be shared", func(t *testing.T) {
		n := newNode(t, nil, budget.Config{Visitors: true, Shared: true})
		must(t, ask(t, n, "192.0.2.1", "/a"))
		wantLimited(t, ask(t, n, "192.0.2.2", "/b"), time.Hour, time.Hour)
	})
}
