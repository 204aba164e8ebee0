// Package postgres keeps a cache's entries, ledger and load locks in PostgreSQL.
//
// It creates its own schema, needs no superuser, and works unchanged behind a
// transaction pooler. See docs/postgres.md.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder-cache/larder/internal/pgclient"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/internal/sqlstore"
)

// ledgerConns is the size of the ledger's pool. Most of its calls queue for one row, so more would not help.
const ledgerConns = 3

// Config configures [New]. The zero Config works.
type Config struct {
	// Schema holds the store's tables, and is created if need be. The default is "larder".
	Schema string
	// MaxMarks is how many marks each ledger keeps. The default is 100,000.
	MaxMarks int
}

// Store is a store.Shared in a PostgreSQL database.
type Store struct {
	options Config

	// The ledger has a pool to itself, so that a lease is never renewed late for want of a connection.
	entries, ledger *pgxpool.Pool
	ownsEntries     bool

	ready     atomic.Bool // the schema has been checked
	nextPrune atomic.Pointer[time.Time]
	nextProbe atomic.Pointer[time.Time]

	life    context.Context // ends when Close begins
	end     context.CancelFunc
	sockets context.Context // ends when Close has waited enough
	sever   context.CancelFunc
	workers sync.WaitGroup

	mu    sync.Mutex
	setup *attempt // the one under way
}

var _ store.Shared = (*Store)(nil)

// Open returns the store at a postgres:// or postgresql:// URL. Besides the
// parameters that pgx knows, the URL may have schema and max_marks. Those that
// only Prisma or Supabase use, such as pgbouncer, are ignored.
//
// Open tries the server for up to a second, and fails if it is refused: for a
// wrong password, an unknown database or a missing right, say. A server that does
// not answer is not an error, and the store connects when it is next used.
func Open(ctx context.Context, url string) (*Store, error) {
	config, options, err := parseURL(url)
	if err != nil {
		return nil, failed(err)
	}
	s, err := newStore(config, nil, options)
	if err != nil {
		return nil, failed(err)
	}

	ctx, cancel := context.WithTimeout(ctx, sqlstore.OpenTimeout)
	defer cancel()
	if err := s.ensureSchema(ctx); pgclient.IsRefusal(err) {
		s.Close()
		return nil, failed(err)
	}
	return s, nil
}

func parseURL(url string) (*pgxpool.Config, Config, error) {
	config, own, err := pgclient.ParseURL(url)
	options := Config{Schema: own["schema"]}
	if text, ok := own["max_marks"]; ok {
		options.MaxMarks, err = sqlstore.ParseMaxMarks(text)
	}
	return config, options, err
}

// New returns a store that keeps its entries through a pool that the caller owns.
// For the ledger it opens a few connections of its own, with the pool's
// configuration. It does not contact the server until it is used.
func New(pool *pgxpool.Pool, config Config) (*Store, error) {
	if pool == nil {
		return nil, failed(errors.New("the pool is nil"))
	}
	s, err := newStore(pool.Config(), pool, config)
	return s, failed(err)
}

// newStore makes a pool for the entries too, if it is given none.
func newStore(config *pgxpool.Config, entries *pgxpool.Pool, options Config) (*Store, error) {
	options.Schema = cmp.Or(options.Schema, "larder")
	options.MaxMarks = cmp.Or(options.MaxMarks, sqlstore.DefaultMaxMarks)
	if err := options.check(); err != nil {
		return nil, err
	}

	s := &Store{options: options, entries: entries, ownsEntries: entries == nil}
	s.life, s.end = context.WithCancel(context.Background())
	s.sockets, s.sever = context.WithCancel(context.Background())
	pgclient.Bound(s.sockets, config)

	small := config.Copy()
	small.MaxConns, small.MinConns, small.MinIdleConns = ledgerConns, 0, 0
	var err error
	if s.ledger, err = pgxpool.NewWithConfig(s.life, small); err != nil {
		return nil, err
	}
	if s.ownsEntries {
		if s.entries, err = pgxpool.NewWithConfig(s.life, config); err != nil {
			s.ledger.Close()
			return nil, err
		}
	}
	return s, nil
}

// The name is written into SQL, inside both kinds of quotes.
var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

func (o Config) check() error {
	switch {
	case !schemaName.MatchString(o.Schema):
		return errors.New("schema must be up to 63 lower-case letters, digits and underscores, and not begin with a digit")
	case o.Schema == "public":
		return errors.New("schema must not be public, which other roles and REST APIs can often read; " +
			"remove schema=public to use the schema larder, or name another")
	case o.MaxMarks < 0:
		return errors.New("MaxMarks must not be negative")
	}
	return nil
}

// Traits implements store.Shared.
func (s *Store) Traits() store.Traits { return store.Traits{Timeout: 500 * time.Millisecond} }

// Close ends the store's connections, without waiting for a server that does not
// answer. It leaves open a pool that was given to New.
func (s *Store) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()

	defer s.sever()
	defer time.AfterFunc(pgclient.CloseGrace, s.sever).Stop()
	s.workers.Wait()
	s.ledger.Close()
	if s.ownsEntries {
		s.entries.Close()
	}
	return nil
}

// spawn runs work in the background, unless the store is closed. s.mu must be
// held, so that Close either waits for the work or prevents it.
func (s *Store) spawn(work func()) bool {
	if s.life.Err() != nil {
		return false
	}
	s.workers.Go(work)
	return true
}

// failed names the store in an error that leaves the package.
func failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("postgres store: %w", pgclient.Explain(err))
}
