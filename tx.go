package larder

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// Tx collects the invalidations of one database transaction. Made before the
// commit, they would let a reader cache the old rows again. A Tx that is never
// committed does nothing, so a rollback needs no call. It is safe for concurrent use.
type Tx struct {
	cache *Cache

	mu         sync.Mutex
	hard, soft []string
}

// Begin returns an empty Tx.
func (c *Cache) Begin() *Tx { return &Tx{cache: c} }

// Invalidate adds tags to invalidate after the commit.
func (tx *Tx) Invalidate(tags ...string) { tx.add(&tx.hard, tags) }

// Expire adds tags to expire after the commit.
func (tx *Tx) Expire(tags ...string) { tx.add(&tx.soft, tags) }

func (tx *Tx) add(to *[]string, tags []string) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	*to = append(*to, tags...)
}

// ErrCommitted is wrapped by an error of Tx.Commit that came after the database had committed.
var ErrCommitted = errors.New("larder: the transaction was committed, but its invalidation failed")

// Commit calls commit, which is a sql.Tx's Commit method or a function that
// commits any other kind of transaction, and then makes the invalidations.
//
// If commit fails, Commit returns that error. It still invalidates, because a
// commit whose answer was lost may have happened.
//
// If commit takes a context, as pgx's does, give it one from context.WithoutCancel. Cancelled, it
// may return while the database is still committing, and the invalidations would come too early.
func (tx *Tx) Commit(ctx context.Context, commit func() error) error {
	failure := commit()
	tx.mu.Lock()
	hard, soft := tx.hard, tx.soft
	tx.hard, tx.soft = nil, nil
	tx.mu.Unlock()
	err := errors.Join(tx.cache.Invalidate(ctx, hard...), tx.cache.Expire(ctx, soft...))
	if failure != nil || err == nil {
		return failure
	}
	return fmt.Errorf("%w: %w", ErrCommitted, err)
}
