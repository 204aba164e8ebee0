package sqlite

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/internal/sqlstore"
)

const pollEvery = 10 * time.Millisecond

// Sync implements store.Ledger.
func (s *Store) Sync(ctx context.Context, name string, r store.Request) (store.Update, error) {
	var update store.Update
	marking := len(r.Hard)+len(r.Soft) > 0

	// A node without a lease asks on every read, so that does not wait for the write lock.
	if !marking && r.Lease == "" {
		var answered bool
		err := s.read(ctx, func(t *session) {
			l := s.load(t, name)
			if answered = l.serves(r) && !l.skewed; answered {
				update = l.stretch(r, false)
			}
		})
		if err != nil || answered {
			return update, err
		}
	}

	// A lease need not reach the disk, since a power cut ends its holder too. Nor need
	// a new epoch: whatever could lose it also loses all that was written under it.
	d := lazy
	if marking {
		d = synced
	}
	err := s.write(ctx, d, func(t *session) {
		expireLeases(t)
		l := s.load(t, name)
		if !l.serves(r) {
			l.beginEpoch(name)
		}
		if marking {
			l.mark(r.Hard, r.Soft)
			l.trim(s.limits.marks)
			l.save()
			s.limits.shrink(t)
		}
		l.lease(r)
		l.readLeases()
		update = l.stretch(r, marking)
	})
	if err != nil {
		return store.Update{}, err
	}
	if s.logIsFull() {
		// One attempt, since the ledger waits for no reader. The marks are made whatever comes of it.
		_ = s.use(ctx, s.writer, func(t *session) { emptyLog(t) })
	}
	return update, nil
}

// Find implements store.Ledger.
func (s *Store) Find(ctx context.Context, name string, tags []store.Tag) (store.Update, error) {
	var update store.Update
	err := s.read(ctx, func(t *session) {
		l := s.load(t, name)
		update = l.update(l.floor, l.head)
		for _, tag := range slices.Compact(slices.Sorted(slices.Values(tags))) {
			update.Marks = append(update.Marks, l.marksWhere("tag = ?", int64(tag))...)
		}
	})
	if err != nil {
		return store.Update{}, err
	}
	slices.SortFunc(update.Marks, func(a, b store.Mark) int { return cmp.Compare(a.Position, b.Position) })
	return update, nil
}

// Listen implements store.Ledger. It polls the ledger's row and leases, which, unlike
// PRAGMA data_version, shows a lease running out and is not moved by entries.
func (s *Store) Listen(ctx context.Context, name string, ring func(store.Update)) error {
	return sqlstore.Watch(ctx, func() (store.Update, time.Duration, error) {
		state, err := s.Find(ctx, name, nil)
		return state, pollEvery, err
	}, nil, ring)
}
