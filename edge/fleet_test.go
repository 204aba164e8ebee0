package edge_test

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/memstore"
)

// takeover is the longest that a CDN goes without a node to purge it.
const takeover = 3 * time.Second

// newFleet returns a site whose nodes share a store that keeps so many marks.
func newFleet(marks int) (site, *memstore.Store) {
	shared := memstore.New(marks)
	return site{cache: larder.Config{Store: shared}}, shared
}

func TestOneNodePurgesForTheFleet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newFleet(100)
		c := newCDN()
		first, second, application := start(t, s, c), start(t, s, c), start(t, s)
		pass(time.Minute)
		c.takeCalls()
		c.fill(second, "/p/1", "/p/2")
		application.invalidate("p:1")
		must(t, second.edge.Flush(t.Context()))
		c.expect(t, "after Flush on another node", "/p/2")
		pass(time.Minute)
		if calls := c.takeCalls(); len(calls) != 2 {
			t.Errorf("calls: %v", calls)
		}
		if a, b := first.stats(), second.stats(); !a.Purging || b.Purging || a.Calls != 3 || b.Calls != 3 {
			t.Errorf("stats: %+v and %+v", a, b)
		}
	})
}

func TestAPurgeWaitsUntilEveryNodeHasTheMark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newFleet(100)
		c := newCDN()
		purging, deaf := start(t, s, c), start(t, s, c)
		pass(time.Minute)
		c.fill(deaf, "/p/1")
		pass(soon)
		deaf.dead.Store(true)
		go purging.invalidate("p:1")
		for range 30 {
			pass(100 * time.Millisecond)
			if h := deaf.get("/p/1"); h.Get("X-Cache") == "HIT" {
				c.keep("/p/1", h)
			}
		}
		c.expect(t, "once its lease has run out")
	})
}

func TestKillingThePurgingNodeLosesNoPurge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newFleet(100)
		c := newCDN()
		doomed, heir := start(t, s, c), start(t, s, c)
		pass(time.Minute)
		c.fill(heir, "/p/after", "/p/other", "/p/owed", "/p/repeat")
		inFlight := heir.get("/p/repeat")
		heir.invalidate("p:repeat")
		pass(time.Second)
		c.fail(errDown)
		heir.invalidate("p:owed")
		pass(time.Second)
		doomed.dead.Store(true)
		c.fail(nil)
		heir.invalidate("p:after")
		pass(takeover)
		c.expect(t, "after the takeover", "/p/other")
		c.keep("/p/repeat", inFlight)
		pass(loadTimeout)
		c.expect(t, "after the repeat", "/p/other")

		doomed.dead.Store(false)
		if pass(time.Second); doomed.stats().Purging || !heir.stats().Purging {
			t.Errorf("stats: %+v and %+v", doomed.stats(), heir.stats())
		}
	})
}

func TestARestartGoesOnFromTheCursor(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*testing.T, *memstore.Store, *node)
		left      []string
	}{
		"kept": {func(*testing.T, *memstore.Store, *node) {}, []string{"/p/2"}},
		"trimmed": {func(_ *testing.T, _ *memstore.Store, n *node) {
			for _, tag := range numbered("noise:%d", 20) {
				n.invalidate(tag)
			}
		}, nil},
		"another epoch": {func(_ *testing.T, shared *memstore.Store, _ *node) { shared.Restart() }, nil},
		"evicted": {func(t *testing.T, shared *memstore.Store, _ *node) {
			for _, key := range shared.Keys() {
				must(t, shared.Delete(t.Context(), key))
			}
		}, nil},
		"damaged": {func(t *testing.T, shared *memstore.Store, _ *node) {
			for _, key := range shared.Keys() {
				must(t, shared.Set(t.Context(), key, []byte("{"), time.Hour))
			}
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, shared := newFleet(10)
				cdn := newCDN()
				before, application := start(t, s, cdn), start(t, s)
				pass(time.Minute)
				cdn.fill(before, "/p/1", "/p/2")
				must(t, before.Close())
				application.invalidate("p:1")
				c.meanwhile(t, shared, application)
				must(t, start(t, s, cdn).edge.Flush(t.Context()))
				cdn.expect(t, "after the restart", c.left...)
			})
		})
	}
}

func TestANewEpochPurgesEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, shared := newFleet(100)
		c := newCDN()
		n := start(t, s, c)
		pass(time.Minute)
		c.fill(n, "/p/1")
		shared.Restart()
		pass(takeover)
		c.expect(t, "after the ledger was lost")
	})
}

func TestADeployPurgesWhatItNamespaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newFleet(100)
		lasting := edgeRule
		lasting.Path, lasting.AcrossDeploys = "/assets/{id}", true
		s.pages.Rules = []httpcache.Rule{edgeRule, lasting}
		c := newCDN()
		old := start(t, s, c)
		pass(time.Minute)
		c.fill(old, "/assets/1", "/p/old")
		twin := start(t, s, c)
		pass(time.Minute)
		must(t, twin.Close())
		pass(time.Minute)
		c.expect(t, "after a node of the same deploy came and went", "/assets/1", "/p/old")

		s.cache.Deploy = "second"
		next := start(t, s, c)
		c.fill(next, "/p/new")
		pass(2 * time.Second)
		c.expect(t, "once the new deploy has started", "/assets/1", "/p/new")
		pass(10 * time.Minute)
		c.fill(old, "/p/old")
		pass(time.Minute)
		c.expect(t, "while both run", "/assets/1", "/p/new", "/p/old")
		old.dead.Store(true)
		pass(15 * time.Second)
		c.expect(t, "once the old one has gone", "/assets/1", "/p/new")

		must(t, next.Close())
		s.pages.Rules[0].Scope = httpcache.ScopeAuto
		start(t, s, c)
		pass(2 * time.Second)
		c.expect(t, "after a change of the rules", "/assets/1")
		s.pages.Rules[1] = httpcache.Rule{Path: lasting.Path, Policy: larder.NoStore}
		start(t, s, c)
		pass(2 * time.Second)
		c.expect(t, "after a change of the rule that outlives deploys")
	})
}

// TestNoFaultLosesAPurge has nodes die, the CDN fail and the ledger restart while pages change.
// Refills arrive late, and the CDN must end up with no old version.
func TestNoFaultLosesAPurge(t *testing.T) {
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			s, shared := newFleet(30 + random.IntN(100))
			var versions [40]int
			s.handler = func(w http.ResponseWriter, r *http.Request) {
				i, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/p/"))
				w.Header().Set("Version", strconv.Itoa(versions[i]))
			}
			c := newCDN()
			c.Limits = edge.Limits{Batch: 1 + random.IntN(10), Gather: time.Duration(random.IntN(2)) * time.Second}
			c.Limits.Calls = []edge.Rate{{N: 1 + random.IntN(10), Per: time.Second, Burst: 1}}
			nodes := []*node{start(t, s, c), start(t, s, c), start(t, s, c)}
			for range 150 {
				i, at := random.IntN(len(versions)), random.IntN(len(nodes))
				switch page, chance := "/p/"+strconv.Itoa(i), random.IntN(100); {
				case chance < 50:
					h := nodes[at].get(page)
					time.AfterFunc(time.Duration(random.Int64N(int64(loadTimeout))), func() { c.keep(page, h) })
				case chance < 88:
					versions[i]++
					nodes[at].invalidate("p:" + strconv.Itoa(i))
				case chance < 92:
					nodes[at].dead.Store(true)
					nodes[at] = start(t, s, c)
				case chance < 99:
					c.fail([]error{nil, nil, errDown}[random.IntN(3)])
				case seed%4 == 0:
					shared.Restart()
				}
				pass(time.Duration(random.IntN(500)) * time.Millisecond)
			}
			c.fail(nil)
			pass(4 * time.Minute)
			for _, page := range c.holding() {
				want := strconv.Itoa(versions[slices.Index(numbered("/p/%d", len(versions)), page)])
				if got := c.held[page].Get("Version"); got != want {
					t.Errorf("seed %d: the CDN holds version %s of %s, which is at %s", seed, got, page, want)
				}
			}
		})
	}
}

func TestShortLivedNodesDoNotPurgeTheSameAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newFleet(1000)
		c := newCDN()
		c.Limits.Gather = time.Second
		start(t, s).invalidate("before") // so that the first purge of everything has a repeat
		const nodes = 30
		for _, tag := range numbered("p:%d", nodes) {
			n := start(t, s, c)
			n.invalidate(tag)
			must(t, n.edge.Flush(t.Context()))
			must(t, n.Close())
			pass(5 * time.Second)
		}
		start(t, s, c)
		pass(2 * loadTimeout)
		times := map[string]int{}
		for _, call := range c.takeCalls() {
			for _, item := range call.items {
				times[item]++
			}
		}
		// Everything and each tag twice, and the tag for responses with too many along with each.
		counts := slices.Sorted(maps.Values(times))
		if len(counts) != nodes+2 || counts[0] != 2 || counts[nodes] != 2 {
			t.Errorf("the items were purged %v times", counts)
		}
	})
}
