package larder

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/ledger"
)

// DefaultMemory is the budget of a cache whose Config names none.
const DefaultMemory = 256 << 20

const minMemory = 1 << 20

// Config configures a Cache. The zero Config works.
type Config struct {
	// Memory is the budget in bytes for entries, invalidation marks and HTTP
	// bodies in flight. The default is DefaultMemory and the minimum 1 MiB.
	Memory int64

	// LoadTimeout is each load's own deadline. The default is 30 seconds.
	LoadTimeout time.Duration

	// RefreshWorkers bounds the background refreshes that run at once. The default is 32.
	RefreshWorkers int

	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

func (c Config) check() error {
	switch {
	case c.Memory != 0 && c.Memory < minMemory:
		return fmt.Errorf("larder: Config.Memory is %d bytes; it must be at least 1 MiB (%d)", c.Memory, minMemory)
	case c.LoadTimeout < 0:
		return fmt.Errorf("larder: Config.LoadTimeout is negative (%v)", c.LoadTimeout)
	case c.RefreshWorkers < 0:
		return fmt.Errorf("larder: Config.RefreshWorkers is negative (%d)", c.RefreshWorkers)
	}
	return nil
}

type handle = engine.Handle

// Cache holds entries and the ledger of their invalidations. It is safe for concurrent use.
type Cache struct {
	handle
}

// New returns a cache, which should be closed.
func New(config Config) (*Cache, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	return &Cache{handle: engine.NewHandle(engine.New(engine.Options{
		Memory:         cmp.Or(config.Memory, DefaultMemory),
		LoadTimeout:    cmp.Or(config.LoadTimeout, 30*time.Second),
		RefreshWorkers: cmp.Or(config.RefreshWorkers, 32),
		Logger:         cmp.Or(config.Logger, slog.Default()),
	}))}, nil
}

// Close cancels the running loads and frees the entries. Later reads and
// invalidations return ErrClosed.
func (c *Cache) Close() error {
	engine.Of(c).Close()
	return nil
}

// Invalidate removes every value that has one of the tags. No read that begins
// after it has returned nil gets a value whose load began before the call, not
// even as a stale one.
func (c *Cache) Invalidate(ctx context.Context, tags ...string) error {
	return c.mark(ctx, ledger.Hard, tags)
}

// Expire makes every value that has one of the tags stale from now on. Such a
// value can still be served inside its policy's stale windows, which start now
// unless they already had.
func (c *Cache) Expire(ctx context.Context, tags ...string) error {
	return c.mark(ctx, ledger.Soft, tags)
}

// mark takes effect even if ctx is done: the write that it follows has happened.
func (c *Cache) mark(ctx context.Context, kind ledger.Kind, tags []string) error {
	e := engine.Of(c)
	if err := e.Mark(kind, tags...); err != nil {
		return err
	}
	// Tags are counted, not shown: they may hold URLs, and URLs may hold secrets.
	e.Log.LogAttrs(ctx, slog.LevelInfo, "larder: invalidated", slog.Int("tags", len(tags)), slog.Bool("soft", kind == ledger.Soft))
	return nil
}

// Everything is the tag that every entry has.
const Everything = engine.EverythingTag

// Tag adds tags to the value that is being loaded. Call it with the context that
// a loader, or an HTTP handler behind httpcache, was given; elsewhere it does nothing.
func Tag(ctx context.Context, tags ...string) {
	if trace := engine.TraceOf(ctx); trace != nil {
		trace.Tag(tags...)
	}
}
