package postgres

import (
	"context"
	"time"

	"github.com/larder-cache/larder/internal/single"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/internal/sqlstore"
)

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key string) (value []byte, found bool, err error) {
	return single.Get(ctx, s, key)
}

// Set implements store.Store.
func (s *Store) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	return single.Set(ctx, s, key, value, ttl)
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, key string) error { return single.Delete(ctx, s, key) }

// GetMany implements store.Shared.
func (s *Store) GetMany(ctx context.Context, keys []string) ([][]byte, error) {
	var values [][]byte
	err := s.call(ctx, s.entries, "SELECT %q.get($1)", []any{column(keys, sqlstore.Digest)}, &values)
	return values, err
}

// Lock implements store.Shared.
func (s *Store) Lock(ctx context.Context, locks []store.Lock) ([]store.Locked, error) {
	var holders []string
	var values [][]byte
	args := append(keysAndOwners(locks), column(locks, func(l store.Lock) string { return l.Over }))
	if err := s.call(ctx, s.entries, "CALL %q.lock($1, $2, $3)", args, &holders, &values); err != nil {
		return nil, err
	}
	locked := make([]store.Locked, len(locks))
	for i := range locked {
		locked[i] = store.Locked{Holder: holders[i], Value: values[i]}
	}
	return locked, nil
}

// Renew implements store.Shared.
func (s *Store) Renew(ctx context.Context, locks []store.Lock) error {
	return s.call(ctx, s.entries, "CALL %q.renew($1, $2)", keysAndOwners(locks))
}

// Write implements store.Shared.
func (s *Store) Write(ctx context.Context, writes []store.Write) error {
	// Also after a failure, which may be for want of room.
	defer s.pruneIfDue()
	return s.call(ctx, s.entries, "CALL %q.write($1, $2, $3, $4, $5)", []any{
		column(writes, func(w store.Write) []byte { return sqlstore.Digest(w.Key) }),
		column(writes, func(w store.Write) string { return w.Owner }),
		column(writes, func(w store.Write) []byte { return w.Value }),
		column(writes, func(w store.Write) int64 { return sqlstore.Micros(w.TTL) }),
		column(writes, func(w store.Write) bool { return w.Delete }),
	})
}

func keysAndOwners(locks []store.Lock) []any {
	return []any{
		column(locks, func(l store.Lock) []byte { return sqlstore.Digest(l.Key) }),
		column(locks, func(l store.Lock) string { return l.Owner }),
	}
}

// column makes an array argument. It is never nil, which would be NULL.
func column[Item, Field any](items []Item, field func(Item) Field) []Field {
	fields := make([]Field, len(items))
	for i, item := range items {
		fields[i] = field(item)
	}
	return fields
}

// Usage implements store.Measurer, for the table of entries. Their number is Postgres's estimate.
func (s *Store) Usage(ctx context.Context) (usage store.Usage, err error) {
	const statement = `SELECT pg_stat_get_live_tuples(t), pg_total_relation_size(t) FROM CAST('%q.entries' AS regclass) AS t`
	err = s.call(ctx, s.entries, statement, nil, &usage.Entries, &usage.Bytes)
	return usage, err
}
