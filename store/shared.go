package store

import (
	"context"
	"time"
)

// Shared is a store that also carries invalidations and load locks between
// processes. A cache uses all of it or, given a plain Store, none of it.
// Package storetest checks an implementation.
//
// Keys and names may hold any bytes. Calls are made from many goroutines at
// once, and a batch has at most MaxBatch items, in which a key may be repeated.
type Shared interface {
	Store
	Ledger

	// Traits is called once by each cache.
	Traits() Traits

	// GetMany returns the value of each key, or nil for a key that has none.
	GetMany(ctx context.Context, keys []string) ([][]byte, error)

	// Lock tries to take each key's load lock for LockPeriod, and then reads the key.
	Lock(ctx context.Context, locks []Lock) ([]Locked, error)

	// Renew starts LockPeriod again for each lock that its Owner still holds. It takes none.
	Renew(ctx context.Context, locks []Lock) error

	// Write makes the writes, those to one key in order. It releases their locks even
	// if it has no room for their values, which it reports as an error.
	Write(ctx context.Context, writes []Write) error
}

// MaxBatch is the most keys, locks or writes in one call.
const MaxBatch = 256

// LockPeriod is how long a load lock lasts unless it is renewed.
const LockPeriod = 2 * time.Second

// Traits are the defaults that suit a store.
type Traits struct {
	// Timeout is the longest that a read should wait for it.
	Timeout time.Duration
	// Leaseless is set if caches must ask the ledger on every read, and never hold a lease.
	Leaseless bool
}

// A Lock asks for the right to load a key. It is granted if nobody holds the
// key's lock, or if Owner or Over does.
type Lock struct {
	Key string
	// Owner is up to 32 ASCII letters and digits, and never empty. Over may be empty.
	Owner, Over string
}

// Locked is the answer to a Lock.
type Locked struct {
	// Holder holds the lock now. It is the Owner if the lock was granted.
	Holder string
	// Value is the key's value, or nil. It includes every write that released the lock before.
	Value []byte
}

// A Write changes a key's value, releases its lock, or both.
type Write struct {
	Key string
	// Owner, unless it is empty, must hold the key's lock, which is then released.
	// If it does not, nothing is done: a later write has taken the lock over.
	Owner string

	// Value, unless it is nil, is stored for TTL, which is positive.
	Value []byte
	TTL   time.Duration
	// Delete removes the value. Value is then nil.
	Delete bool
}
