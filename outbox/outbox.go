// Package outbox invalidates a cache from inside PostgreSQL transactions.
//
// Writers, in any language, record tags with a SQL function or a trigger. A Drainer
// takes those that have committed to its cache's ledger. See docs/outbox.md.
package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/pgclient"
)

// startWait is how long Start waits to learn whether the drainer can work.
const startWait = time.Second

// Config configures a Drainer.
type Config struct {
	// URL is that of the application's database, written as for the Postgres store.
	// It need not be the cache's store.
	URL string

	// Poll is the longest time between looks at the outbox, which matters
	// where notifications do not arrive. The default is 100 milliseconds.
	Poll time.Duration
}

// Check returns the error that Start gives for a malformed Config. It opens nothing.
func (c Config) Check() error {
	_, err := c.parse()
	return failed(err)
}

func (c Config) parse() (*pgxpool.Config, error) {
	if c.Poll != 0 && (c.Poll < time.Millisecond || c.Poll > time.Hour) {
		return nil, errors.New("poll must be between a millisecond and an hour")
	}
	// The store's parameters are ignored, so that one URL does for both.
	config, _, err := pgclient.ParseURL(strings.TrimSpace(c.URL))
	if err != nil {
		return nil, err
	}
	// One to drain with, and one for the doorbell to test itself.
	config.MaxConns, config.MinConns, config.MinIdleConns = 2, 0, 0
	// A ledger's name and the server's errors would otherwise be in the database's encoding.
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	return config, nil
}

// A Drainer takes committed tags to a cache's ledger. Any number may run on one
// database: those that share a ledger share the work, and every ledger gets every tag.
type Drainer struct {
	cache  *larder.Cache
	engine *engine.Engine
	pool   *pgxpool.Pool
	poll   time.Duration

	stop    context.CancelFunc
	stopped chan struct{}

	// These belong to the goroutine that drains.
	ready    bool   // the schema has been checked
	enrolled bool   // as far as is known, the database keeps tags for ledger
	ledger   string // what the database calls the cache's ledger

	mu    sync.Mutex
	stats Stats
}

// Stats describe a Drainer's work since it started.
type Stats struct {
	// Drained counts the tags that it has recorded in the ledger.
	Drained int64 `json:"drained"`
	// Failures counts the attempts that failed. Their tags stay in the database.
	Failures int64 `json:"failures"`
	// Failing is set if the latest attempt failed.
	Failing bool `json:"failing"`
	// LastError is that of the latest failure.
	LastError string `json:"last_error,omitempty"`
}

// Start drains in the background until ctx is done, the cache closes or Close is called.
// It creates the schema if need be.
//
// It tries the database for up to a second, and fails if it is refused: for a wrong
// password or a missing right, say. A database that is down is not an error. A cache
// whose store has no ledger is: see larder.ErrNoLedger.
//
// A ledger that the database has not been keeping tags for starts by invalidating everything.
func Start(ctx context.Context, cache *larder.Cache, config Config) (*Drainer, error) {
	poolConfig, err := config.parse()
	if err != nil {
		return nil, failed(err)
	}
	if err := checkCache(ctx, cache); err != nil {
		return nil, failed(err)
	}
	sockets, sever := context.WithCancel(context.Background())
	pgclient.Bound(sockets, poolConfig)
	pool, err := pgxpool.NewWithConfig(sockets, poolConfig)
	if err != nil {
		sever()
		return nil, failed(err)
	}

	d := &Drainer{cache: cache, engine: engine.Of(cache), pool: pool, poll: cmp.Or(config.Poll, 100*time.Millisecond), stopped: make(chan struct{})}
	ctx, d.stop = context.WithCancel(ctx)
	first := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() { d.run(ctx, first) })
	go func() {
		defer close(d.stopped)
		select {
		case <-ctx.Done():
		case <-d.engine.Closing():
			d.stop()
		}
		defer sever()
		defer time.AfterFunc(pgclient.CloseGrace, sever).Stop()
		running.Wait()
		pool.Close()
	}()

	select {
	case err := <-first:
		if pgclient.IsRefusal(err) && !errors.Is(err, larder.ErrCutOff) {
			d.Close()
			return nil, failed(err)
		}
	case <-time.After(startWait):
	}
	return d, nil
}

func checkCache(ctx context.Context, cache *larder.Cache) error {
	switch {
	case cache == nil:
		return errors.New("the cache is nil")
	case engine.Of(cache).Closed():
		return larder.ErrClosed
	case engine.Of(cache).Shared():
		return nil
	}
	// No entry has this tag. With no ledger, the store would keep the entries that the outbox names.
	err := cache.Expire(ctx, "larder:outbox")
	if errors.Is(err, larder.ErrNoLedger) {
		return fmt.Errorf("the cache needs a store with a ledger, or none: %w", err)
	}
	return err
}

// Close stops the drainer and waits for it. What it had not recorded stays in the database.
func (d *Drainer) Close() {
	d.stop()
	<-d.stopped
}

// Stats returns a snapshot.
func (d *Drainer) Stats() Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stats
}

// failed names the outbox in an error that leaves the package.
func failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("outbox: %w", pgclient.Explain(err))
}
