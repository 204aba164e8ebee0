package larder

import (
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
}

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

	// Entries and Bytes are what memory holds now. An invalidated entry counts
	// until it is next read or swept, usually within 10 seconds.
	Entries int64 `json:"entries"`
	Bytes   int64 `json:"bytes"`
}

func (c *Counts) add(from engine.Counts) {
	c.Hits += from.Answers[engine.Hit]
	c.Misses += from.Answers[engine.Miss]
	c.Stale += from.Answers[engine.Stale]
	c.Bypasses += from.Answers[engine.Bypass]
	c.Fallbacks += from.Answers[engine.Fallback]
	c.Errors += from.Answers[0]
	c.MemoryHits += from.Answers[engine.Hit] - from.StoreHits
	c.StoreHits += from.StoreHits
	c.StoreErrors += from.StoreErrors
	c.Loads += from.Loads
	c.LoadErrors += from.Failures
	c.LoadTime += from.LoadTime
	c.Entries += from.Entries
	c.Bytes += from.Bytes
}

// Stats returns a snapshot of the cache.
func (c *Cache) Stats() Stats {
	from := engine.Of(c).Stats()
	stats := Stats{
		Queries:       make(map[string]Counts, len(from.Spaces)),
		Invalidations: from.Invalidations,
		Expirations:   from.Expirations,
		MemoryBudget:  from.Budget,
		OverheadBytes: from.Overhead,
		InFlightBytes: from.InFlight,
		Ledger:        LedgerStats(from.Ledger),
	}
	for _, edge := range from.Edges {
		stats.Edges = append(stats.Edges, EdgeStats(edge))
	}
	for name, space := range from.Spaces {
		var counts Counts
		counts.add(space)
		stats.Queries[name] = counts
		stats.add(space)
	}
	return stats
}
