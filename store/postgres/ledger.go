package postgres

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/internal/sqlstore"
)

// Sync implements store.Ledger.
func (s *Store) Sync(ctx context.Context, name string, request store.Request) (store.Update, error) {
	defer s.pruneIfDue()
	return s.update(ctx, "CALL %q.sync($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
		sqlstore.Digest(name), int64(request.Epoch), sqlstore.Position(request.Position),
		request.Lease, request.Release, signed(request.Hard), signed(request.Soft),
		sqlstore.NewEpoch(), int64(s.options.MaxMarks), s.channel(name))
}

// Find implements store.Ledger.
func (s *Store) Find(ctx context.Context, name string, tags []store.Tag) (store.Update, error) {
	return s.update(ctx, "SELECT * FROM %q.find($1, $2)", sqlstore.Digest(name), signed(tags))
}

func (s *Store) update(ctx context.Context, statement string, args ...any) (store.Update, error) {
	var u store.Update
	var marks []byte
	if err := s.call(ctx, s.ledger, statement, args, &u.Epoch, &u.From, &u.Through, &u.Head, &u.Acknowledged, &marks); err != nil {
		return store.Update{}, err
	}
	u.Marks = unpackMarks(marks)
	return u, nil
}

// unpackMarks reads what pack, in sql/ledger.sql, writes.
func unpackMarks(packed []byte) (marks []store.Mark) {
	for b := range slices.Chunk(packed, 33) {
		marks = append(marks, store.Mark{
			Tag:      store.Tag(binary.BigEndian.Uint64(b)),
			Position: binary.BigEndian.Uint64(b[8:]),
			Earlier:  binary.BigEndian.Uint64(b[16:]),
			Age:      time.Duration(binary.BigEndian.Uint64(b[24:])) * time.Microsecond,
			Soft:     b[32] != 0,
		})
	}
	return marks
}

func signed(tags []store.Tag) []int64 {
	return column(tags, func(tag store.Tag) int64 { return int64(tag) })
}
