package engine

import (
	"encoding/json"

	"github.com/larder-cache/larder/internal/ledger"
)

// This file finds what an operator has asked to have loaded again.

// QueryTag returns the tag of every value of a query, and of every answer to a GraphQL operation, with a name.
func QueryTag(name string) string { return "larder:query:" + name }

// A KeyReader returns a query's recipes for keys in JSON, one for each and nil for a repeated one. Given
// no keys it returns that of the only key, if the query has just one. It fails for a query that cannot be rebuilt.
type KeyReader func(keys []json.RawMessage) ([]Recipe, error)

// Register makes a query known by its name. The last with that name counts.
func (e *Engine) Register(name string, read KeyReader) { e.reloads.queries.Store(name, read) }

// Registered returns nil for a name that no query has.
func (e *Engine) Registered(name string) KeyReader {
	found, _ := e.reloads.queries.Load(name)
	read, _ := found.(KeyReader)
	return read
}

// Held calls found, in one pass over memory, with each entry that has a recipe and one of the tags.
func (e *Engine) Held(tags []string, found func(*Entry, Recipe)) {
	hashes := make(map[ledger.Tag]struct{}, len(tags))
	for _, tag := range tags {
		hashes[ledger.Hash(tag)] = struct{}{}
	}
	for entry := range e.withRecipes(hashes) {
		found(entry, entry.recipe)
	}
}
