package postgres

import (
	"context"
	_ "embed"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/internal/pgclient"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/internal/sqlstore"
)

// schemaVersion must rise with any change to the objects that the files in sql create, or existing databases will not get it.
const schemaVersion = 1

var (
	//go:embed sql/setup.sql
	setupSQL string
	//go:embed sql/tables.sql
	tablesSQL string
	//go:embed sql/entries.sql
	entriesSQL string
	//go:embed sql/ledger.sql
	ledgerSQL string
	//go:embed sql/prune.sql
	pruneSQL string
)

func setupScript(schema string) string {
	interval := func(d time.Duration) string { return fmt.Sprintf("interval '%d milliseconds'", d.Milliseconds()) }
	return strings.NewReplacer(
		"{name}", schema,
		"{schema}", `"`+schema+`"`,
		"{version}", strconv.Itoa(schemaVersion),
		"{lock}", fmt.Sprint(binary.BigEndian.Uint64(sqlstore.Digest("larder "+schema))>>1),
		"{lock_period}", interval(store.LockPeriod),
		"{lease_period}", interval(store.LeasePeriod),
		"{max_batch_marks}", strconv.Itoa(store.MaxTags),
		"{begin}", "COMMIT; SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = off",
	).Replace(strings.Replace(setupSQL, "{objects}", tablesSQL+entriesSQL+ledgerSQL+pruneSQL, 1))
}

// An attempt to set the schema up is shared by all who wait for it, and belongs to
// none of them, so that it finishes even if each gives up sooner than it takes.
type attempt struct {
	done chan struct{}
	err  error
}

func (s *Store) ensureSchema(ctx context.Context) error {
	if s.ready.Load() {
		return nil
	}
	s.mu.Lock()
	if s.setup == nil {
		a := &attempt{done: make(chan struct{})}
		if s.spawn(func() { s.setUp(a) }) {
			s.setup = a
		}
	}
	a := s.setup
	s.mu.Unlock()
	if a == nil {
		return sqlstore.ErrClosed
	}

	select {
	case <-a.done:
		return a.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Store) setUp(a *attempt) {
	ctx, cancel := context.WithTimeout(s.life, pgclient.Patience)
	defer cancel()
	a.err = pgclient.WithConn(ctx, s.ledger, func(conn *pgx.Conn) error {
		if err := conn.PgConn().Exec(ctx, setupScript(s.options.Schema)).Close(); err != nil {
			return fmt.Errorf("setting up schema %s: %w", s.options.Schema, err)
		}
		return nil
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready.Store(a.err == nil)
	s.setup = nil
	close(a.done)
}
