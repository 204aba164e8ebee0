package larder

import (
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/engine"
)

// Stats is a snapshot of a cache. Counters run from its creation.
type Stats struct {
	// Counts is the sum over Queries.
	Counts
	// Queries holds the counts of each query by name. HTTP responses are under
	// "http", and the reads of the function Get under "get".
	Queries map[string]Counts `json:"queries"`

	// Routes divides "http" by rule, such as "/products/{id}". What no rule matches is under NoRule.
	Routes map[string]Counts `json:"routes,omitempty"`
	// Operations counts the reads of GraphQL queries by the operation's name. Clients choose
	// those, so all but the first 200 are under "(other)". Loads and entries are not divided.
	Operations map[string]Counts `json:"operations,omitempty"`

	// Uptime is the time since the cache was made.
	Uptime time.Duration `json:"uptime_ns"`

	// Invalidations and Expirations count hard and soft invalidations, however many tags each had.
	Invalidations int64 `json:"invalidations"`
	Expirations   int64 `json:"expirations"`

	// MemoryBudget bounds the sum of Bytes, OverheadBytes (marks and fixed tables)
	// and InFlightBytes (HTTP bodies being fetched or sent, pending writes and repeats).
	MemoryBudget  int64 `json:"memory_budget"`
	OverheadBytes int64 `json:"overhead_bytes"`
	InFlightBytes int64 `json:"in_flight_bytes"`

	// Ledger is zero without a shared store.
	Ledger LedgerStats `json:"ledger,omitzero"`
	// Edges has the CDNs that were given to edge.New.
	Edges []EdgeStats `json:"edges,omitempty"`
	// Budgets has each origin's rate limit, as this process knows it.
	Budgets []BudgetStats `json:"budgets,omitempty"`

	// Recent has the last 50 invalidations that this process made, the newest first.
	Recent []Invalidation `json:"recent,omitempty"`
	// Advice is drawn from the traffic so far.
	Advice []Advice `json:"advice,omitempty"`
}

// NoRule is the route of the requests that no rule matches.
const NoRule = "(no rule)"

// BudgetStats describe one budget. If it has several quotas, Limit and Left are those of the one that is nearest its end.
type BudgetStats struct {
	// Name is the budget's, or the origin's host.
	Name string `json:"name"`
	// Limit is zero while no limit is known.
	Limit int64 `json:"limit"`
	Left  int64 `json:"left"`
	// Running and Waiting count this process's calls.
	Running int `json:"running"`
	Waiting int `json:"waiting"`
	// Paused is how long the origin will be left alone, after a refusal or a run of failures.
	Paused time.Duration `json:"paused_ns"`
}

// An Invalidation is one call of Invalidate, Expire or the like.
type Invalidation struct {
	At time.Time `json:"at"`
	// Tags are the first few of Count. Those of URLs and keys are cut short, since they may hold a secret.
	Tags  []string `json:"tags"`
	Count int      `json:"count"`
	Soft  bool     `json:"soft"`
	// Took is how long it took to reach every node, and Error is set if it may not have.
	Took  time.Duration `json:"took_ns"`
	Error string        `json:"error,omitempty"`
}

// Advice is something that would make the cache answer more.
type Advice struct {
	// Kind is "split-key", "low-hit-ratio" or "unread".
	Kind string `json:"kind"`
	// Subject is a route or a query, and Text says what was seen and what to do.
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

// A Histogram counts durations. Buckets[i] has those up to HistogramBounds()[i] that no earlier one has, and the last has the rest.
type Histogram struct {
	Buckets [engine.Buckets]int64 `json:"buckets"`
	Sum     time.Duration         `json:"sum_ns"`
}

// HistogramBounds returns the upper bounds of all but the last of a Histogram's buckets.
func HistogramBounds() []time.Duration { return slices.Clone(engine.Bounds[:]) }

// EdgeStats describe the purging of one CDN. They are those of the node that purges it, a second or two old on any other.
type EdgeStats struct {
	Name string `json:"name"`
	// Purging is set on that node.
	Purging bool `json:"purging"`
	// Pending counts the tags or paths that have not been purged once yet, and Lag is how long the oldest has waited.
	Pending int           `json:"pending"`
	Lag     time.Duration `json:"lag_ns"`
	// Calls counts the calls that succeeded, Items what was in them, and Failures the other calls.
	Calls    int64 `json:"calls"`
	Items    int64 `json:"items"`
	Failures int64 `json:"failures"`
	// Collapses counts the backlogs that became one purge of everything.
	Collapses int64 `json:"collapses"`
	// Error says why the CDN or the store is failing, while it is.
	Error string `json:"error,omitempty"`
}

// LedgerStats describe a cache's link to a shared ledger.
type LedgerStats struct {
	// State is "leased" while memory answers without asking, "idle" if the next read
	// must first take a lease, "leaseless" if every read asks, or "cut off".
	State string `json:"state"`
	// Position is that of the newest invalidation that this cache has heard of.
	Position uint64 `json:"position"`
	// Unsent counts the tags that were invalidated here and have not reached the ledger.
	Unsent int `json:"unsent"`
}

// Counts are the statistics of one query, or of all.
type Counts struct {
	// Reads, by the status of their answers. Errors are those that got none.
	Hits      int64 `json:"hits"`
	Misses    int64 `json:"misses"`
	Stale     int64 `json:"stale"`
	Fallbacks int64 `json:"fallbacks"`
	Bypasses  int64 `json:"bypasses"`
	Errors    int64 `json:"errors"`

	// MemoryHits and StoreHits divide Hits by whether the read waited for the store.
	MemoryHits int64 `json:"memory_hits"`
	StoreHits  int64 `json:"store_hits"`
	// StoreErrors counts calls to the store that failed or were skipped, and values that could not be encoded or decoded.
	StoreErrors int64 `json:"store_errors"`

	// Loads counts finished loads, LoadErrors those that failed, and LoadTime is their total duration.
	Loads      int64         `json:"loads"`
	LoadErrors int64         `json:"load_errors"`
	LoadTime   time.Duration `json:"load_time_ns"`

	// Passes counts the HTTP requests that went to the origin without a load, such as writes.
	Passes int64 `json:"passes"`

	// Reasons counts the reads that were not hits, by why not, such as "cold", "invalidated" or "set-cookie".
	// There is a fixed set of them, which docs/explain.md explains.
	Reasons map[string]int64 `json:"reasons,omitempty"`
	// Waits has the time of each read that memory could not answer. The others are not timed, which would slow them.
	Waits Histogram `json:"waits"`
	// LoadTimes has the time of each load.
	LoadTimes Histogram `json:"load_times"`

	// Entries and Bytes are what memory holds now. An invalidated entry counts
	// until it is next read or swept, usually within 10 seconds.
	Entries int64 `json:"entries"`
	Bytes   int64 `json:"bytes"`
}

func newCounts(from *engine.Counts) Counts {
	a := &from.Answers
	return Counts{
		Hits: a[engine.Hit], Misses: a[engine.Miss], Stale: a[engine.Stale], Fallbacks: a[engine.Fallback], Bypasses: a[engine.Bypass], Errors: a[0],
		MemoryHits: a[engine.Hit] - from.StoreHits, StoreHits: from.StoreHits, StoreErrors: from.StoreErrors,
		Loads: from.LoadTimes.Count(), Passes: from.Passes, LoadErrors: from.Failures, LoadTime: from.LoadTimes.Sum,
		Reasons: from.Reasons, Waits: Histogram(from.Waits), LoadTimes: Histogram(from.LoadTimes),
		Entries: from.Entries, Bytes: from.Bytes,
	}
}

func countsByName(from map[string]*engine.Counts) map[string]Counts {
	byName := make(map[string]Counts, len(from))
	for name, counts := range from {
		byName[name] = newCounts(counts)
	}
	return byName
}

// Stats returns a snapshot of the cache.
func (c *Cache) Stats() Stats {
	from := engine.Of(c).Stats()
	var total engine.Counts
	for _, counts := range from.Spaces {
		total.Add(counts)
	}
	stats := Stats{
		Counts:        newCounts(&total),
		Queries:       countsByName(from.Spaces),
		Routes:        countsByName(from.Routes),
		Operations:    countsByName(from.Operations),
		Uptime:        engine.Of(c).Now(),
		Invalidations: from.Invalidations,
		Expirations:   from.Expirations,
		MemoryBudget:  from.Budget,
		OverheadBytes: from.Overhead,
		InFlightBytes: from.InFlight,
		Ledger:        LedgerStats(from.Ledger),
		Advice:        advise(&from),
	}
	for _, edge := range from.Edges {
		stats.Edges = append(stats.Edges, EdgeStats(edge))
	}
	for _, budget := range from.Budgets {
		stats.Budgets = append(stats.Budgets, BudgetStats(budget))
	}
	for _, made := range from.Recent {
		made.Tags = loggable(made.Tags)
		stats.Recent = append(stats.Recent, Invalidation(made))
	}
	return stats
}
