package larder

import (
	"context"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/store"
)

// A Survey is what a cache can only learn by looking through its memory and asking its store.
type Survey struct {
	// Tags is about how many different tags the entries in memory have, besides those that Larder gives them.
	Tags int64 `json:"tags"`
	// Store is zero without a store that can tell.
	Store store.Usage `json:"store,omitzero"`
	// Nodes has this process first, then those on its ledger that have answered a read in the last few seconds.
	Nodes []Node `json:"nodes"`
	// Error says why the store could not be asked, if so.
	Error string `json:"error,omitempty"`
}

// A Node is one process of a fleet, as it last described itself.
type Node struct {
	// Name is its host's name and its process id.
	Name   string `json:"name"`
	Deploy string `json:"deploy,omitempty"`
	// State is as in LedgerStats, or "alone".
	State string `json:"state"`
	// Behind counts the invalidations that it had yet to hear of, and RoundTrip is what its last call to the ledger took.
	Behind    uint64        `json:"behind"`
	RoundTrip time.Duration `json:"round_trip_ns"`
	// Age is how old this description is.
	Age     time.Duration `json:"age_ns"`
	Entries int64         `json:"entries"`
	Bytes   int64         `json:"bytes"`
}

// Survey looks through memory, at most every ten seconds, and asks the store.
func (c *Cache) Survey(ctx context.Context) Survey {
	e := engine.Of(c)
	survey := Survey{Tags: e.CountTags()}
	nodes, err := e.Nodes(ctx)
	for _, node := range nodes {
		survey.Nodes = append(survey.Nodes, Node(node))
	}
	if measurer, ok := c.config.Store.(store.Measurer); ok && err == nil {
		ctx, cancel := context.WithTimeout(ctx, engine.SurveyPatience)
		defer cancel()
		survey.Store, err = measurer.Usage(ctx)
	}
	if err != nil {
		survey.Error = err.Error()
	}
	return survey
}
