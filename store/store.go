// Package store is the contract for a cache's second tier: somewhere that
// outlives a process, or that several processes share.
//
// To use one, give larder.Config.Store a store from a package under this one, or let package storeurl open it by its URL.
// To write one, implement the three methods of [Store]. The rest of this package is for a [Shared] store, which also
// carries invalidations and load locks. Package storetest checks either kind.
package store

import (
	"context"
	"time"
)

// Store keeps values by key. Its methods are called from many goroutines at
// once, and should return when their context is done.
//
// A store may forget any value at any time. It need not check what it returns:
// values carry their own checksum and lifetime.
type Store interface {
	// Get returns the value of a key. A key that has none is not an error.
	// The caller may keep the value, and does not change it.
	Get(ctx context.Context, key string) (value []byte, found bool, err error)

	// Set replaces the value of a key. It is of no use after ttl, which is
	// positive. The store may keep the value, and must not change it.
	Set(ctx context.Context, key string, value []byte, ttl time.Duration) error

	// Delete removes the value of a key. A key that has none is not an error.
	Delete(ctx context.Context, key string) error
}

// A Measurer is a store that can say how full it is.
type Measurer interface {
	Usage(ctx context.Context) (Usage, error)
}

// Usage describes a whole store, with whatever else uses it. What the store cannot tell is zero.
type Usage struct {
	// Entries may be an estimate.
	Entries int64 `json:"entries"`
	Bytes   int64 `json:"bytes"`
	// MaxBytes is zero if it has no limit.
	MaxBytes int64 `json:"max_bytes"`
}
