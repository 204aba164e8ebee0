// Package memstore is a store.Shared in memory, for tests. It starts no goroutine
// and never blocks while it holds its mutex, so it works inside a synctest bubble.
package memstore

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder/store"
)

// Store is shared by giving the same one to several caches.
type Store struct {
	maxMarks int

	mu        sync.Mutex
	entries   map[string]entry
	locks     map[string]lock
	ledgers   map[string]*ledger
	listeners map[*listener]struct{}
	restarted bool
}

var _ store.Shared = (*Store)(nil)

type entry struct {
	value []byte
	until time.Time
}

type lock struct {
	owner string
	until time.Time
}

// New returns an empty store whose ledgers each hold up to maxMarks marks.
func New(maxMarks int) *Store {
	return &Store{
		maxMarks:  maxMarks,
		entries:   map[string]entry{},
		locks:     map[string]lock{},
		ledgers:   map[string]*ledger{},
		listeners: map[*listener]struct{}{},
	}
}

// Keys lists the keys that have a value, in order.
func (s *Store) Keys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var keys []string
	for key := range s.entries {
		if s.value(key) != nil {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Traits implements store.Shared.
func (s *Store) Traits() store.Traits { return store.Traits{Timeout: 50 * time.Millisecond} }

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key string) (value []byte, found bool, err error) {
	err = s.atomically(ctx, func() { value = s.value(key) })
	return value, value != nil, err
}

// Set implements store.Store.
func (s *Store) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if value == nil {
		value = []byte{}
	}
	return s.Write(ctx, []store.Write{{Key: key, Value: value, TTL: ttl}})
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	return s.Write(ctx, []store.Write{{Key: key, Delete: true}})
}

// GetMany implements store.Shared.
func (s *Store) GetMany(ctx context.Context, keys []string) (values [][]byte, err error) {
	err = s.atomically(ctx, func() {
		for _, key := range keys {
			values = append(values, s.value(key))
		}
	})
	return values, err
}

// Lock implements store.Shared.
func (s *Store) Lock(ctx context.Context, locks []store.Lock) (answers []store.Locked, err error) {
	err = s.atomically(ctx, func() {
		for _, l := range locks {
			if holder := s.holder(l.Key); holder == "" || holder == l.Owner || holder == l.Over {
				s.grant(l)
			}
			answers = append(answers, store.Locked{Holder: s.locks[l.Key].owner, Value: s.value(l.Key)})
		}
	})
	return answers, err
}

// Renew implements store.Shared.
func (s *Store) Renew(ctx context.Context, locks []store.Lock) error {
	return s.atomically(ctx, func() {
		for _, l := range locks {
			if s.holder(l.Key) == l.Owner {
				s.grant(l)
			}
		}
	})
}

// Write implements store.Shared.
func (s *Store) Write(ctx context.Context, writes []store.Write) error {
	return s.atomically(ctx, func() {
		for _, w := range writes {
			if w.Owner != "" {
				if s.holder(w.Key) != w.Owner {
					continue
				}
				delete(s.locks, w.Key)
			}
			if w.Delete {
				delete(s.entries, w.Key)
			} else if w.Value != nil {
				s.entries[w.Key] = entry{w.Value, time.Now().Add(w.TTL)}
			}
		}
	})
}

// atomically runs step under the mutex, unless ctx is done.
func (s *Store) atomically(ctx context.Context, step func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	step()
	return nil
}

func (s *Store) value(key string) []byte {
	if e := s.entries[key]; time.Now().Before(e.until) {
		return e.value
	}
	return nil
}

func (s *Store) holder(key string) string {
	if l := s.locks[key]; time.Now().Before(l.until) {
		return l.owner
	}
	return ""
}

func (s *Store) grant(l store.Lock) {
	s.locks[l.Key] = lock{l.Owner, time.Now().Add(store.LockPeriod)}
}
