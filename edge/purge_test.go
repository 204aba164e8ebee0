package edge_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/memstore"
)

// eachLedger runs a test on a node that is alone, and on one with a shared store, once the first purge is over.
func eachLedger(t *testing.T, limits edge.Limits, test func(*testing.T, *node, *cdn)) {
	for _, name := range []string{"alone", "shared"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, s := newCDN(), site{}
				if c.Limits = limits; name == "shared" {
					s.cache.Store = memstore.New(1 << 20)
				}
				n := start(t, s, c)
				pass(2 * time.Minute)
				if calls := c.takeCalls(); len(calls) != 1 || len(calls[0].items) != 1 {
					t.Fatalf("the start cost %v, want one purge of everything", calls)
				}
				test(t, n, c)
			})
		})
	}
}

// soon is more than a shared ledger takes.
const soon = 10 * time.Millisecond

func TestAPurgeIsRepeatedForRefillsInFlight(t *testing.T) {
	eachLedger(t, edge.Limits{Batch: 10, Echo: time.Second}, func(t *testing.T, n *node, c *cdn) {
		c.fill(n, "/p/1", "/p/2")
		old := n.get("/p/1")
		n.invalidate("p:1")
		pass(soon)
		for _, after := range []time.Duration{time.Second, loadTimeout} {
			c.expect(t, "after a purge", "/p/2")
			c.keep("/p/1", old)
			pass(after - 2*soon)
			c.expect(t, "before its repeat", "/p/1", "/p/2")
			pass(2 * soon)
		}
		c.expect(t, "in the end", "/p/2")
		pass(5 * time.Minute)
		if calls, stats := c.takeCalls(), n.stats(); len(calls) != 3 || stats.Calls != 4 || stats.Items != 7 || stats.Pending != 0 || !stats.Purging {
			t.Errorf("calls %v, stats %+v", calls, stats)
		}
	})
}

func TestExpireIsASoftPurge(t *testing.T) {
	eachLedger(t, edge.Limits{Batch: 10, Gather: time.Second}, func(t *testing.T, n *node, c *cdn) {
		must(t, n.Expire(t.Context(), "a", "b"))
		pass(soon)
		n.invalidate("c")
		must(t, n.edge.Flush(t.Context()))
		items := map[bool]int{}
		for _, call := range c.takeCalls() {
			items[call.soft] += len(call.items)
		}
		if items[true] != 3 || items[false] != 2 { // each with the tag of the responses that have too many
			t.Errorf("items by softness: %v", items)
		}
	})
}

func TestATrickleAndAHotTagAreGathered(t *testing.T) {
	eachLedger(t, edge.Limits{Batch: 100, Gather: time.Second}, func(t *testing.T, n *node, c *cdn) {
		for _, tag := range numbered("cold:%d", 200) {
			c.fill(n, "/p/hot")
			n.invalidate("p:hot", tag)
			if pass(50 * time.Millisecond); n.stats().Lag > 2*time.Second+soon {
				t.Fatalf("the lag is %v", n.stats().Lag)
			}
		}
		pass(2*time.Second + soon)
		c.expect(t, "in the end")
		if calls := c.takeCalls(); len(calls) < 9 || len(calls) > 12 {
			t.Errorf("12 seconds took %d calls", len(calls))
		}
	})
}

func TestAMarkDuringACallIsPurgedAgain(t *testing.T) {
	eachLedger(t, edge.Limits{Batch: 10}, func(t *testing.T, n *node, c *cdn) {
		c.mu.Lock()
		c.delay = time.Second
		c.mu.Unlock()
		n.invalidate("p:1")
		pass(soon)
		c.fill(n, "/p/1")
		n.invalidate("p:1")
		must(t, n.edge.Flush(t.Context()))
		c.expect(t, "after Flush")
	})
}

func TestPurgesKeepToTheLimits(t *testing.T) {
	limits := edge.Limits{Batch: 16, Calls: []edge.Rate{{N: 5, Per: time.Second, Burst: 2}}, Items: []edge.Rate{{N: 50, Per: time.Second, Burst: 40}}}
	eachLedger(t, limits, func(t *testing.T, n *node, c *cdn) {
		c.fill(n, append(numbered("/p/%d", 500), "/p/other")...)
		n.invalidate(numbered("p:%d", 500)...)
		must(t, n.edge.Flush(t.Context()))
		c.expect(t, "in the end", "/p/other")
		calls, items := c.takeCalls(), 0
		for i, call := range calls {
			seconds := call.at.Sub(calls[0].at).Seconds()
			if items += len(call.items); len(call.items) > 16 || float64(i+1) > 2+5*seconds || float64(items) > 40+50*seconds {
				t.Fatalf("call %d has %d items after %v s, %d in all", i, len(call.items), seconds, items)
			}
		}
		if took := calls[len(calls)-1].at.Sub(calls[0].at); took > 10*time.Second {
			t.Errorf("it took %v", took)
		}
	})
}

func TestABacklogBecomesOnePurgeOfEverything(t *testing.T) {
	eachLedger(t, edge.Limits{Batch: 100, Items: []edge.Rate{{N: 60, Per: time.Hour, Burst: 20}}}, func(t *testing.T, n *node, c *cdn) {
		for _, tags := range slices.Collect(slices.Chunk(numbered("p:%d", 600), 10)) {
			page := "/p/" + tags[9][2:]
			c.fill(n, page)
			n.invalidate(tags...)
			if pass(time.Minute + time.Second); slices.Contains(c.holding(), page) {
				t.Fatalf("%s is still there after a minute", page)
			}
		}
		if stats := n.stats(); stats.Items > 1+20+61 || stats.Collapses == 0 {
			t.Errorf("an hour cost %+v", stats)
		}
	})
}

func TestAnOutageOfTheCDNLosesNoPurge(t *testing.T) {
	eachLedger(t, edge.Limits{Batch: 10}, func(t *testing.T, n *node, c *cdn) {
		c.fill(n, append(numbered("/p/%d", 60), "/p/other")...)
		c.fail(errDown)
		for _, tag := range numbered("p:%d", 60) {
			n.invalidate(tag)
			pass(time.Second)
		}
		if s := n.stats(); s.Pending != 61 || s.Lag < time.Minute-soon || s.Failures < 10 || s.Failures > 30 || s.Error != errDown.Error() {
			t.Errorf("stats in the outage: %+v", s)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := n.edge.Flush(ctx); err == nil || !strings.Contains(err.Error(), errDown.Error()) {
			t.Errorf("Flush in the outage: %v", err)
		}
		c.fail(nil)
		pass(5 * time.Second)
		c.expect(t, "after the outage", "/p/other")
		if s := n.stats(); s.Pending != 0 || s.Lag != 0 || s.Error != "" {
			t.Errorf("stats after it: %+v", s)
		}
	})
}

func TestRetryAfterIsObeyed(t *testing.T) {
	eachLedger(t, edge.Limits{Batch: 10}, func(t *testing.T, n *node, c *cdn) {
		c.fill(n, "/p/1")
		c.fail(&larder.RateLimitError{RetryAfter: 20 * time.Second})
		n.invalidate("p:1")
		pass(soon)
		c.fail(nil)
		n.invalidate("p:2")
		pass(19 * time.Second)
		c.expect(t, "before its time", "/p/1")
		pass(time.Second)
		c.expect(t, "after it")
	})
}

func TestCloseSendsWhatIsOwed(t *testing.T) {
	eachLedger(t, edge.Limits{Batch: 10, Gather: time.Second}, func(t *testing.T, n *node, c *cdn) {
		c.fill(n, "/p/1", "/p/2")
		n.invalidate("p:1")
		must(t, n.Close())
		c.expect(t, "after Close", "/p/2")
	})
}

func TestAQueueStaysInsideItsShareOfMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCDN()
		n := start(t, site{cache: larder.Config{Memory: 1 << 20}}, c)
		c.fill(n, "/p/0")
		c.fail(errDown)
		for _, tag := range numbered("p:%d", 2000) {
			n.invalidate(tag)
			if synctest.Wait(); n.stats().Pending > 110 {
				t.Fatalf("stats: %+v", n.stats())
			}
		}
		c.fail(nil)
		must(t, n.edge.Flush(t.Context()))
		c.expect(t, "in the end")
	})
}

func TestAPanicInPurgeIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCDN()
		c.Purge = func(context.Context, []string, bool) error { panic("broken") }
		if s := start(t, site{}, c).stats(); s.Failures != 1 || !strings.Contains(s.Error, "broken") {
			t.Errorf("stats: %+v", s)
		}
	})
}

func TestACDNWithoutTagsIsPurgedByPath(t *testing.T) {
	for _, name := range []string{"alone", "from another node"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, s := newCDN(), site{}
				c.Headers, c.Paths = edge.Headers{}, map[string][]string{"p:{id}": {"/p/{id}*", "/list"}}
				list, stray, other := edgeRule, edgeRule, edgeRule
				list.Path, list.Tags = "/list", []string{"p:1"}
				stray.Path, stray.Tags = "/stray", []string{"p:1"}
				other.Path, other.Tags = "/", []string{"unmapped"}
				if s.pages.Rules = []httpcache.Rule{edgeRule, list, stray, other}; name != "alone" {
					s.cache.Store = memstore.New(100)
				}
				purging := start(t, s, c)
				serving, marking := purging, purging
				if name != "alone" {
					serving, marking = start(t, s, c), start(t, s)
				}
				url, err := httpcache.URLTag("/gr%C3%B6%C3%9Fe?a=1")
				must(t, err)
				all := []string{"/gr%C3%B6%C3%9Fe?a=1&utm_source=x", "/list", "/p/1?page=2", "/p/2", "/p/a%20b"}
				for tag, left := range map[string][]string{
					"p:1":      {all[0], all[3], all[4]},
					"p:a b":    {all[0], all[2], all[3]},
					url:        all[1:],
					"unmapped": nil,
				} {
					c.fill(serving, all...)
					marking.invalidate(tag)
					must(t, purging.edge.Flush(t.Context()))
					c.expect(t, "after "+tag, left...)
					pass(2 * loadTimeout)
				}
				for _, unreachable := range []string{"/stray", "/list?page=2", "/p/%31"} {
					expectWithheld(t, serving.get(unreachable))
				}
			})
		})
	}
}

func TestFailedCallsCountAgainstTheItems(t *testing.T) {
	eachLedger(t, edge.Limits{Batch: 50, Items: []edge.Rate{{N: 60, Per: time.Hour, Burst: 300}}}, func(t *testing.T, n *node, c *cdn) {
		c.fail(errDown)
		n.invalidate(numbered("p:%d", 49)...)
		if pass(time.Minute); n.stats().Failures > 300/50+2 {
			t.Errorf("stats: %+v", n.stats())
		}
	})
}

func TestAnOuterCDNIsPurgedAfterALateInnerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer, inner, beside := newCDN(), newCDN(), newCDN()
		inner.Name, inner.Headers.Control = "inner", ""
		beside.Name, beside.Headers.Control = "beside", ""
		n := start(t, site{cache: larder.Config{Store: memstore.New(100)}}, outer, beside, inner)
		pass(time.Minute)
		beside.fill(n, "/p/2")
		old := n.get("/p/1")
		inner.fail(errDown)
		n.invalidate("p:1")
		pass(2 * loadTimeout)
		outer.keep("/p/1", old)
		inner.fail(nil)
		pass(10 * time.Second)
		outer.expect(t, "once the inner one works")
		beside.expect(t, "once its twin works", "/p/2")
	})
}
