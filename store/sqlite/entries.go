package sqlite

import (
	"context"
	"errors"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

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
	values := make([][]byte, len(keys))
	err := s.read(ctx, func(t *session) {
		for i, key := range keys {
			values[i] = valueOf(t, sqlstore.Digest(key))
		}
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

func valueOf(t *session, key []byte) (value []byte) {
	if t.row("SELECT value FROM entries WHERE key = ? AND expires > ?", []any{key, t.now}, &value) && value == nil {
		return []byte{}
	}
	return value
}

var (
	errTooLarge = errors.New("no room: a value may take a quarter of max_size at most")
	errLogHeld  = errors.New("no room: a long read keeps the write-ahead log from being emptied")
)

// Write implements store.Shared.
func (s *Store) Write(ctx context.Context, writes []store.Write) error {
	var tooLarge error
	for len(writes) > 0 {
		// A transaction has to fit in the log, so a large batch takes several.
		var part []store.Write
		var size int64
		for _, w := range writes {
			if int64(len(w.Value)) > s.limits.value {
				w, tooLarge = withoutValue(w), errTooLarge
			}
			part = append(part, w)
			if size += int64(len(w.Value)) + entryOverhead; size >= s.limits.log/4 {
				break
			}
		}

		err := s.fitLog(ctx)
		if err == nil {
			err = s.writeEntries(ctx, size, func(t *session) {
				for _, w := range part {
					applyWrite(t, w)
				}
			})
		}
		if errors.Is(err, errLogHeld) || hasCode(err, sqlite3.SQLITE_FULL) {
			// Releasing the locks takes so little room that it may still work.
			_ = s.writeInTurn(ctx, func(t *session) {
				for _, w := range writes {
					applyWrite(t, withoutValue(w))
				}
			})
		}
		if err != nil {
			return err
		}
		writes = writes[len(part):]
	}
	return s.failed(tooLarge)
}

// withoutValue is what remains of a write that there is no room for. The value that it was to replace goes.
func withoutValue(w store.Write) store.Write {
	return store.Write{Key: w.Key, Owner: w.Owner, Delete: w.Delete || w.Value != nil}
}

func applyWrite(t *session, w store.Write) {
	key := sqlstore.Digest(w.Key)
	switch {
	case w.Owner != "" && t.exec("DELETE FROM locks WHERE key = ? AND owner = ? AND expires > ?", key, w.Owner, t.now) == 0:
	case w.Delete:
		t.exec("DELETE FROM entries WHERE key = ?", key)
	case w.Value != nil:
		t.exec("REPLACE INTO entries (key, expires, value) VALUES (?, ?, ?)", key, t.now+sqlstore.Micros(w.TTL), w.Value)
	}
}

// writeEntries makes room for incoming bytes, runs work, and leaves the files within their limits.
func (s *Store) writeEntries(ctx context.Context, incoming int64, work func(*session)) error {
	for more := true; more; incoming, work = 0, func(*session) {} {
		err := s.writeInTurn(ctx, func(t *session) {
			// Expired entries go before the file is full too, so that it does not grow for their sake.
			t.exec("DELETE FROM entries WHERE id IN (SELECT id FROM entries WHERE expires <= ? LIMIT ?)", t.now, pruneRows)
			s.limits.evict(t, incoming)
			work(t)
			more = s.limits.shrink(t)
		})
		if err != nil {
			return err
		}
		_ = s.fitLog(ctx) // the write has been made, and the next one finds out
	}
	return nil
}
