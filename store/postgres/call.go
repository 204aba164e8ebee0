package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder-cache/larder/internal/pgclient"
	"github.com/larder-cache/larder/store/internal/sqlstore"
)

// call runs a statement, in which %q is the schema, and scans its one row into results.
func (s *Store) call(ctx context.Context, pool *pgxpool.Pool, statement string, args []any, results ...any) error {
	if s.life.Err() != nil {
		return failed(sqlstore.ErrClosed)
	}
	statement = fmt.Sprintf(statement, s.options.Schema)
	for retried := false; ; retried = true {
		if err := s.ensureSchema(ctx); err != nil {
			return failed(err)
		}
		err := pgclient.WithConn(ctx, pool, func(conn *pgx.Conn) error { return pgclient.Exchange(ctx, conn, statement, args, results) })
		if retried || !pgclient.IsMissing(err) {
			return failed(err)
		}
		s.ready.Store(false)
	}
}
