package larder

import (
	"context"
	"time"

	"github.com/larder-cache/larder/internal/keys"
)

// Options are the less common settings of a query. The zero Options work.
type Options[K, V any] struct {
	// Version is part of the key. Raise it when the loader changes what it
	// returns but not its type. The default is 1.
	Version int

	// Settings is whatever else changes the loader's result, such as a scan limit
	// or an API's address. It can be of any type that a key can. Its hash is part
	// of the key, so it must hold no secret.
	Settings any

	// AcrossDeploys leaves Config.Deploy out of the key.
	AcrossDeploys bool

	// StaleIf chooses the errors that a stale value may stand in for, inside the
	// policy's StaleIfError. By default those are all but ErrNotFound and ErrDenied.
	// A budget's ErrOriginDown is among those that it is asked about; ErrRateLimited always allows stale.
	StaleIf func(error) bool

	// Fallback gives the value to serve when a load fails and no stale value can
	// stand in. It is marked and never stored. ErrNotFound and ErrDenied get none.
	Fallback func(key K, cause error) V

	// LoadMany loads the keys that GetMany misses, in one call. It calls found
	// for each key that has a value, with that value's own tags; the others are not
	// found. Tags given to Tag, or from nested reads, go on every value of the call.
	// If it returns an error, that is the error of every key.
	LoadMany func(ctx context.Context, keys []K, found func(key K, value V, tags ...string)) error

	// Budget paces the loaders by the origin's rate limit: see package budget. Each call
	// of a loader spends one request. Leave it out if the loader uses an httpcache.Transport.
	Budget Budget

	// Credential returns what the origin counts a key's calls by, such as the token in it.
	// The default is a Private query's user. A batch is counted by its first key.
	Credential func(key K) string

	// RefreshInterval is the least time between two calls of Refresh for one key.
	// The default is 10 seconds; a negative value means no limit.
	RefreshInterval time.Duration

	// CopyOnRead gives each reader a deep copy of the value, which it may change.
	// Errors, functions, channels and structs that hold a lock stay shared.
	CopyOnRead bool

	// MemoryOnly keeps the values out of Config.Store.
	MemoryOnly bool

	// Codec encodes values for Config.Store. The default is JSON, as encoding/json writes and reads it.
	Codec Codec
}

// Secret is a string, such as a token, that a key needs to hold. Only its hash
// reaches the store and the log, and it prints as [secret].
type Secret = keys.Secret
