package telemetry

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/larder-cache/larder"
)

// Collector returns the cache's metrics, for an application's own registry. Each scrape takes one Cache.Stats.
func Collector(cache *larder.Cache) prometheus.Collector { return newCollector(cache.Stats) }

// Handler serves the cache's metrics, those of Go and the process, and any more, as for admin.Config.Metrics.
// It asks for no token itself. Like prometheus.MustRegister, it panics if two collectors have one metric.
func Handler(cache *larder.Cache, more ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(Collector(cache), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(more...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector struct {
	stats func() larder.Stats
	descs []*prometheus.Desc
	// parts each send some of the metrics.
	parts []func(scrape, *larder.Stats)
}

func newCollector(stats func() larder.Stats) *collector {
	c := &collector{stats: stats}
	c.parts = append(c.parts, c.counts(), c.cache(), c.ledger(), c.budgets(), c.edges())
	return c
}

func (c *collector) declare(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc("larder_"+name, help, labels, nil)
	c.descs = append(c.descs, desc)
	return desc
}

func (c *collector) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		to <- desc
	}
}

func (c *collector) Collect(to chan<- prometheus.Metric) {
	stats := c.stats()
	for _, part := range c.parts {
		part(to, &stats)
	}
}

// counts gives routes and operations names of their own, so that a sum over any metric counts a read once.
func (c *collector) counts() func(scrape, *larder.Stats) {
	queries, routes, operations := c.newDivision("", "query", true), c.newDivision("route_", "route", true), c.newDivision("operation_", "operation", false)
	return func(to scrape, s *larder.Stats) {
		queries.collect(to, s.Queries)
		routes.collect(to, s.Routes)
		operations.collect(to, s.Operations)
	}
}

func (c *collector) cache() func(scrape, *larder.Stats) {
	var (
		uptime        = c.declare("uptime_seconds", "Time since the cache was made.")
		invalidations = c.declare("invalidations_total", "Invalidations that this process made, however many tags each had.", "kind")
		budget        = c.declare("memory_budget_bytes", "The limit on the sum of larder_memory_bytes.")
		memory        = c.declare("memory_bytes", "Memory in use.", "use")
	)
	return func(to scrape, s *larder.Stats) {
		to.gauge(uptime, s.Uptime.Seconds())
		to.counter(invalidations, s.Invalidations, "hard")
		to.counter(invalidations, s.Expirations, "soft")
		to.gauge(budget, float64(s.MemoryBudget))
		to.gauge(memory, float64(s.Bytes), "entries")
		to.gauge(memory, float64(s.OverheadBytes), "overhead")
		to.gauge(memory, float64(s.InFlightBytes), "in-flight")
	}
}

func (c *collector) ledger() func(scrape, *larder.Stats) {
	var (
		state    = c.declare("ledger_state", "1 for the state of the link to the shared ledger, and 0 for the others.", "state")
		position = c.declare("ledger_position", "Position of the newest invalidation that this process has heard of.")
		unsent   = c.declare("ledger_unsent_tags", "Tags that were invalidated here and have not reached the ledger.")
	)
	return func(to scrape, s *larder.Stats) {
		if s.Ledger.State == "" {
			return
		}
		for _, name := range [...]string{"leased", "idle", "leaseless", "cut off"} {
			to.flag(state, s.Ledger.State == name, name)
		}
		to.gauge(position, float64(s.Ledger.Position))
		to.gauge(unsent, float64(s.Ledger.Unsent))
	}
}

func (c *collector) budgets() func(scrape, *larder.Stats) {
	var (
		limit   = c.declare("budget_limit_requests", "The origin's rate limit, once it is known.", "budget")
		left    = c.declare("budget_left_requests", "What is left of that limit.", "budget")
		running = c.declare("budget_running_requests", "Calls of this process that are at the origin.", "budget")
		waiting = c.declare("budget_waiting_requests", "Calls of this process that wait for the budget.", "budget")
		paused  = c.declare("budget_paused_seconds", "How long the origin will be left alone, after a refusal or a run of failures.", "budget")
	)
	return func(to scrape, s *larder.Stats) {
		taken := labelSet{}
		for _, b := range s.Budgets[:min(len(s.Budgets), maxNames)] {
			name := taken.add(b.Name)
			if b.Limit > 0 { // or an alert on what is left would fire
				to.gauge(limit, float64(b.Limit), name)
				to.gauge(left, float64(b.Left), name)
			}
			to.gauge(running, float64(b.Running), name)
			to.gauge(waiting, float64(b.Waiting), name)
			to.gauge(paused, b.Paused.Seconds(), name)
		}
	}
}

func (c *collector) edges() func(scrape, *larder.Stats) {
	var (
		purging   = c.declare("edge_purging", "1 on the node that purges the CDN.", "edge")
		failing   = c.declare("edge_failing", "1 while the CDN or the store is failing.", "edge")
		pending   = c.declare("edge_pending_items", "Tags or paths that have not been purged once yet.", "edge")
		lag       = c.declare("edge_lag_seconds", "How long the oldest of those has waited.", "edge")
		calls     = c.declare("edge_calls_total", "Calls to the CDN.", "edge", "result")
		items     = c.declare("edge_purged_items_total", "Tags or paths in the calls that succeeded.", "edge")
		collapses = c.declare("edge_collapses_total", "Backlogs that became one purge of everything.", "edge")
	)
	return func(to scrape, s *larder.Stats) {
		taken := labelSet{}
		for _, e := range s.Edges[:min(len(s.Edges), maxNames)] {
			name := taken.add(e.Name)
			to.flag(purging, e.Purging, name)
			to.flag(failing, e.Error != "", name)
			to.gauge(pending, float64(e.Pending), name)
			to.gauge(lag, e.Lag.Seconds(), name)
			to.counter(calls, e.Calls, name, "ok")
			to.counter(calls, e.Failures, name, "failed")
			to.counter(items, e.Items, name)
			to.counter(collapses, e.Collapses, name)
		}
	}
}

// A labelSet tells apart the things of one name whose numbers cannot be added up.
type labelSet map[string]bool

func (taken labelSet) add(name string) string {
	label := printable(name)
	for n := 2; taken[label]; n++ {
		label = fmt.Sprintf("%s (%d)", printable(name), n)
	}
	taken[label] = true
	return label
}
