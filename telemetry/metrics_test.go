package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/larder-cache/larder"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCache(t *testing.T) *larder.Cache {
	cache, err := larder.New(larder.Config{Memory: 4 << 20, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { _ = cache.Close() })
	return cache
}

// scraped returns a scrape that a pedantic registry and the linter accept, and that has each of the lines.
func scraped(t *testing.T, c prometheus.Collector, lines ...string) string {
	t.Helper()
	registry, w := prometheus.NewPedanticRegistry(), httptest.NewRecorder()
	must(t, registry.Register(c))
	if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
		t.Fatalf("the linter says %v, %v", problems, err)
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
	for _, line := range lines {
		if !strings.Contains(w.Body.String(), "\n"+line+"\n") {
			t.Errorf("the scrape has no line %s", line)
		}
	}
	return w.Body.String()
}

func TestMetricsFollowTheReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, ctx := newCache(t), t.Context()
		product := larder.Define(cache, "product", larder.Long, func(ctx context.Context, id string) (string, error) {
			larder.Tag(ctx, id)
			if time.Sleep(20 * time.Millisecond); id == "bad" {
				return "", errors.New("down")
			}
			return id, nil
		})
		for _, id := range []string{"1", "1", "1", "bad"} {
			_, _ = product.Get(ctx, id)
		}
		must(t, cache.Invalidate(ctx, "1"))
		_, _ = product.Get(ctx, "1")
		text := scraped(t, Collector(cache),
			`larder_reads_total{query="product",status="hit"} 2`,
			`larder_reads_total{query="product",status="miss"} 2`,
			`larder_reads_total{query="product",status="error"} 1`,
			`larder_reasons_total{query="product",reason="cold"} 1`,
			`larder_reasons_total{query="product",reason="invalidated"} 1`,
			`larder_load_duration_seconds_bucket{query="product",le="0.01"} 0`,
			`larder_load_duration_seconds_bucket{query="product",le="0.025"} 3`,
			`larder_load_duration_seconds_bucket{query="product",le="10"} 3`,
			`larder_load_duration_seconds_sum{query="product"} 0.06`,
			`larder_wait_duration_seconds_count{query="product"} 3`,
			`larder_load_errors_total{query="product"} 1`,
			`larder_entries{query="product"} 1`,
			`larder_invalidations_total{kind="hard"} 1`,
			`larder_memory_budget_bytes 4.194304e+06`,
		)
		if strings.Contains(text, "larder_ledger") {
			t.Error("a cache without a store has a ledger's metrics")
		}
	})
}

func TestEveryPartOfTheStatisticsIsScraped(t *testing.T) {
	counts := larder.Counts{Hits: 5, StoreHits: 2, Stale: 3, Bytes: 70, Reasons: map[string]int64{"aged": 3}}
	counts.Waits.Buckets[len(counts.Waits.Buckets)-1] = 1
	all := map[string]larder.Counts{"a": counts}
	c := newCollector(func() larder.Stats {
		return larder.Stats{
			Queries: all, Routes: all, Operations: all, InFlightBytes: 9,
			Ledger:  larder.LedgerStats{State: "cut off", Position: 7, Unsent: 2},
			Budgets: []larder.BudgetStats{{Name: "api", Limit: 60, Left: 12, Paused: time.Second / 2}, {Name: "new"}},
			Edges:   []larder.EdgeStats{{Name: "varnish", Lag: 2 * time.Second, Error: "refused"}, {Name: "varnish", Failures: 4}},
		}
	})
	text := scraped(t, c,
		`larder_route_store_hits_total{route="a"} 2`,
		`larder_route_entry_bytes{route="a"} 70`,
		`larder_operation_reasons_total{operation="a",reason="aged"} 3`,
		`larder_operation_wait_duration_seconds_bucket{operation="a",le="10"} 0`,
		`larder_operation_wait_duration_seconds_bucket{operation="a",le="+Inf"} 1`,
		`larder_memory_bytes{use="in-flight"} 9`,
		`larder_ledger_state{state="cut off"} 1`,
		`larder_ledger_state{state="leased"} 0`,
		`larder_budget_left_requests{budget="api"} 12`,
		`larder_budget_paused_seconds{budget="api"} 0.5`,
		`larder_edge_lag_seconds{edge="varnish"} 2`,
		`larder_edge_failing{edge="varnish"} 1`,
		`larder_edge_calls_total{edge="varnish (2)",result="failed"} 4`,
	)
	if strings.Contains(text, `larder_budget_left_requests{budget="new"}`) {
		t.Error("a budget with no known limit seems to be used up")
	}
	if sent := strings.Count(text, "# TYPE"); sent != len(c.descs) {
		t.Errorf("%d metrics are declared and %d sent", len(c.descs), sent)
	}
}

func TestNoNameBreaksAScrape(t *testing.T) {
	long := strings.Repeat("é", maxText)
	all := map[string]larder.Counts{"a\xff": {Hits: 1}, "a\xfe": {Hits: 2}, "\"\n": {Hits: 4}, "x" + long + "1": {Hits: 8}, "x" + long + "2": {Hits: 8}}
	scraped(t, newCollector(func() larder.Stats {
		return larder.Stats{Queries: all, Routes: all, Operations: all, Edges: []larder.EdgeStats{{Name: "\xff"}}, Budgets: []larder.BudgetStats{{Name: "\xff"}, {Name: "\xfe"}}}
	}),
		"larder_reads_total{query=\"a\uFFFD\",status=\"hit\"} 3",
		`larder_reads_total{query="\"\n",status="hit"} 4`,
		"larder_reads_total{query=\"x"+long[:maxText-2]+"\uFFFD\",status=\"hit\"} 16",
	)
}

func TestNamesAreBoundedAndKeepTheirPlaces(t *testing.T) {
	var known names
	all := map[string]larder.Counts{"z": {Hits: 7}}
	known.group(all)
	for i := range maxNames + 9 {
		all[fmt.Sprint(i)] = larder.Counts{Hits: 1}
	}
	grouped := known.group(all)
	if len(grouped) != maxNames+1 || grouped[other].Hits != 10 || grouped["z"].Hits != 7 {
		t.Errorf("there are %d labels, with %v for the others and %v for the first", len(grouped), grouped[other], grouped["z"])
	}
}

func TestOnlyThoseWhoAskLinkTheLibraries(t *testing.T) {
	for packages, unwanted := range map[string][]string{
		".. ../httpcache ../graphql ../admin": {"prometheus", "opentelemetry"},
		".":                                   {"opentelemetry.io/otel/sdk", "grpc", "pgx"},
	} {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, strings.Fields(packages)...)...).Output()
		must(t, err)
		for _, name := range unwanted {
			if strings.Contains(string(out), name) {
				t.Errorf("one of %s links %s", packages, name)
			}
		}
	}
}
