package browsertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/reasons"
	"github.com/larder-cache/larder/store"
)

// steady is 100 reads a second, of which 20 wait between 50 and 100 ms for one of 10 loads.
func steady(n int64) larder.Stats {
	c := larder.Counts{
		Hits: 75 * n, MemoryHits: 60 * n, StoreHits: 15 * n, Stale: 5 * n, Misses: 20 * n, Loads: 10 * n,
		Reasons: map[string]int64{"cold": 15 * n, "invalidated": 5 * n}, Entries: 1234, Bytes: 3 << 20,
	}
	c.Waits.Buckets[slices.Index(larder.HistogramBounds(), 100*time.Millisecond)] = 20 * n
	return larder.Stats{
		Counts: c, Queries: map[string]larder.Counts{"http": c}, MemoryBudget: 64 << 20, OverheadBytes: 1 << 20,
		Routes:  map[string]larder.Counts{"/products/{id}": c, "/login": {Bypasses: 7, Reasons: map[string]int64{"set-cookie": 7}}},
		Budgets: []larder.BudgetStats{{Name: "shop", Limit: 200, Left: 50, Waiting: 3, Paused: 2 * time.Second}},
		Edges:   []larder.EdgeStats{{Name: "varnish", Pending: 4, Lag: 90 * time.Second}},
		Advice:  []larder.Advice{{Kind: "split-key", Subject: "/offers", Text: "A cookie splits it."}},
	}
}

const alternatives = `[...document.querySelectorAll("[role=img]")].map(e => e.ariaLabel).join(" ")`

func testFigures(t *testing.T, b *browser) {
	s := newScript(t, larder.Survey{
		Tags: 321, Store: store.Usage{Entries: 5000, Bytes: 12 << 20, MaxBytes: 1 << 30},
		Nodes: []larder.Node{{Name: "web-1", State: "leased"}, {Name: "web-2", State: "cut off", Behind: 9, RoundTrip: 2 * time.Millisecond}},
	}, steady)
	p := b.visit(t, s, "/", "/")
	p.sees("#charts", "Memory 60% Store 15% Stale 5%", "Made 10/s Saved 90/s", "p50 75 ms p99 99.5 ms", "Entries 3 MiB", "shop 25%", "varnish 1m 30s")
	p.until(alternatives, "Saved: from 90/s to 90/s, now 90/s.")
	p.sees("#totals", "Hit ratio 80%", "1,234 with about 321 tags", "4 MiB of 64 MiB", "12 MiB of 1 GiB, 5,000 entries")
	p.sees("#troubles", "Cut off from the ledger: 1 node. Calls to shop are paused.")
	p.sees("#advice", "/offers A cookie splits it.")
	p.sees("#nodes", "web-1 this one", "cut off 9 2 ms")
	p.sees("#budgets", "shop paused 2 s 50 of 200 0 3")
	p.sees("#edges", "varnish purging 4 1m 30s")
	sentence, fix := reasons.Of("invalidated")
	p.sees("#reasons-table", "25% "+sentence+" "+fix)

	p.click("#pause")
	p.sees("#state", "Paused")
	p.click("#pause")
	p.sees("#state", "Live")

	s.restart(nil)
	p.sees("#state", "Disconnected")
	p.sees("#alert", "the server did not answer. These figures are from")
	p.sees("#totals", "Hit ratio 80%")

	// Differences across the restart would be negative, or nonsense.
	s.restart(func(n int64) larder.Stats { return steady(2 * n) })
	p.sees("#uptime", "restarted at")
	p.until(alternatives, "Saved: from 90/s to 180/s, now 180/s.")
	if alert := p.eval(`document.querySelector("#alert").innerText`); alert != "" {
		t.Errorf("the alert still says %q", alert)
	}
}

func testColourSchemes(t *testing.T, b *browser) {
	p := b.visit(t, newScript(t, larder.Survey{}, steady), "/", "/")
	p.sees("#state", "Live")
	for scheme, background := range map[string]string{"light": "rgb(244, 245, 247)", "dark": "rgb(15, 19, 23)"} {
		_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		must(t, err)
		p.until("getComputedStyle(document.body).backgroundColor", background)
	}
}

// hostile returns a text that is markup in an element, in an attribute and in a script, and too long for a phone.
func hostile(what string) string {
	return `"'></script><img/src=x/onerror=alert(1)><marquee>` + what + strings.Repeat("W", 100)
}

// isInert checks that no text has become an element, or pushed the page wider than a phone.
func (p *tab) isInert() {
	p.t.Helper()
	if n := p.eval(`document.querySelectorAll("main img, marquee, [onerror], body script").length`); n != "0" {
		p.t.Errorf("%s elements were made from text", n)
	}
	p.do(chromedp.EmulateViewport(360, 700))
	p.until("document.documentElement.scrollWidth <= innerWidth", "true")
}

// Some of these could not come from a real cache today, such as an operation's name that is not a GraphQL name.
func testHostileStatistics(t *testing.T, b *browser) {
	named := func(what string) map[string]larder.Counts {
		return map[string]larder.Counts{hostile(what): {Misses: 2, Reasons: map[string]int64{hostile("reason"): 1, "constructor": 1}}, "__proto__": {Hits: 1}}
	}
	survey := larder.Survey{Error: hostile("store"), Nodes: []larder.Node{{Name: hostile("node"), Deploy: hostile("deploy"), State: hostile("state")}}}
	p := b.visit(t, newScript(t, survey, func(int64) larder.Stats {
		return larder.Stats{
			Routes: named("route"), Queries: named("query"), Operations: named("operation"),
			Budgets: []larder.BudgetStats{{Name: hostile("origin"), Limit: 1}},
			Edges:   []larder.EdgeStats{{Name: hostile("cdn"), Error: hostile("purge")}},
			Recent:  []larder.Invalidation{{At: time.Now(), Tags: []string{hostile("tag")}, Count: 3, Error: hostile("ledger")}},
			Advice:  []larder.Advice{{Kind: "unread", Subject: hostile("subject"), Text: hostile("advice")}},
		}
	}), "/", "/")
	p.sees("#nodes", hostile("store"), hostile("node"), hostile("deploy"), hostile("state"))
	p.sees("#charts", hostile("origin"), hostile("cdn"))
	p.sees("#edges", hostile("purge"))
	p.sees("#troubles", hostile("cdn"))
	p.sees("#recent", hostile("tag"), "and 2 more", hostile("ledger"))
	p.sees("#advice", hostile("subject"), hostile("advice"))
	for view, what := range map[string]string{"routes": "route", "queries": "query", "operations": "operation"} {
		p.click(fmt.Sprintf("[data-view=%s]", view))
		p.sees("#traffic-table", hostile(what), "__proto__")
		p.click("[data-row]")
		p.sees("#reasons-subject", hostile(what))
		p.sees("#reasons-table", hostile("reason"))
		p.isInert()
	}
}
