package sqlite

import (
	"context"

	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/internal/sqlstore"
)

// Lock implements store.Shared.
func (s *Store) Lock(ctx context.Context, locks []store.Lock) ([]store.Locked, error) {
	locked := make([]store.Locked, len(locks))
	err := s.writeInTurn(ctx, func(t *session) {
		expireLocks(t)
		for i, l := range locks {
			key, holder := sqlstore.Digest(l.Key), l.Owner
			t.row("SELECT owner FROM locks WHERE key = ?", []any{key}, &holder)
			if holder == l.Owner || holder == l.Over {
				holder = l.Owner
				t.exec("REPLACE INTO locks VALUES (?, ?, ?)", key, holder, lockEnd(t))
			}
			locked[i] = store.Locked{Holder: holder, Value: valueOf(t, key)}
		}
	})
	if err != nil {
		return nil, err
	}
	return locked, nil
}

// Renew implements store.Shared.
func (s *Store) Renew(ctx context.Context, locks []store.Lock) error {
	return s.writeInTurn(ctx, func(t *session) {
		expireLocks(t)
		for _, l := range locks {
			t.exec("UPDATE locks SET expires = ? WHERE key = ? AND owner = ?", lockEnd(t), sqlstore.Digest(l.Key), l.Owner)
		}
	})
}
