package larder

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/larder-cache/larder/store"
)

// DefaultMemory is the budget of a cache whose Config names none.
const DefaultMemory = 256 << 20

const minMemory = 1 << 20

// Config configures a Cache. The zero Config works.
type Config struct {
	// Memory is the budget in bytes for entries, invalidation marks and HTTP
	// bodies in flight. The default is DefaultMemory and the minimum 1 MiB.
	Memory int64

	// MaxEntries also limits the number of entries in memory, if it is positive.
	MaxEntries int

	// Policies replaces the policies of queries, by name. It can be read from
	// JSON or YAML: see Policy.UnmarshalText. It cannot change whether a query is
	// Private, and a name that no query has after a minute is logged.
	Policies map[string]Policy

	// Carry returns clean, plus the values of caller that a shared loader needs, such as a trace or a logger.
	// A handler under a public scope gets them too. It must carry nothing that could change the
	// result, which every other caller also gets.
	Carry func(caller, clean context.Context) context.Context

	// LoadTimeout is each load's own deadline. The default is 30 seconds.
	LoadTimeout time.Duration

	// RefreshWorkers bounds the background refreshes that run at once. The default is 32.
	RefreshWorkers int

	// RepeatInvalidationAfter, if it is positive, repeats every invalidation,
	// expiry and deletion after that delay. A replica or an API that lags may
	// answer the first reload with the old value.
	RepeatInvalidationAfter time.Duration

	// Store is a second tier. Without one, everything is in memory. A store.Shared,
	// such as Redis, also carries invalidations and load locks between processes.
	Store store.Store

	// Name starts every key in the store. Caches with one name and store share
	// their entries and invalidations. The default is "larder".
	Name string

	// Leaseless has every read ask a shared store for new invalidations, so that no
	// invalidation ever waits for this process. Set it on a host that freezes
	// processes between requests, as serverless ones do.
	Leaseless bool

	// Deploy names the running build. A query does not see the stored values of
	// another deploy, unless it has Options.AcrossDeploys.
	Deploy string

	// StoreTimeout is the longest that a read waits for the store. Writes get ten
	// times as long. The default is a shared store's own, and 100 milliseconds for any other.
	StoreTimeout time.Duration

	// MaxStoredSize is the most bytes, before compression, that are written to or
	// decoded from the store for one value. The default is 32 MiB.
	MaxStoredSize int

	// Logger gets hits and sets at debug level, and invalidations at info level.
	// The default is slog.Default().
	Logger *slog.Logger
}

func (c *Config) check() error {
	if c.Memory != 0 && c.Memory < minMemory {
		return fmt.Errorf("larder: Config.Memory is %d bytes; it must be at least 1 MiB (%d)", c.Memory, minMemory)
	}
	for _, setting := range []struct {
		name     string
		negative bool
	}{
		{"MaxEntries", c.MaxEntries < 0},
		{"LoadTimeout", c.LoadTimeout < 0},
		{"RefreshWorkers", c.RefreshWorkers < 0},
		{"RepeatInvalidationAfter", c.RepeatInvalidationAfter < 0},
		{"StoreTimeout", c.StoreTimeout < 0},
		{"MaxStoredSize", c.MaxStoredSize < 0},
	} {
		if setting.negative {
			return fmt.Errorf("larder: Config.%s is negative", setting.name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Policies)) {
		if c.Policies[name] == (Policy{}) { // as a file gives for a name with nothing after it
			return fmt.Errorf("larder: Config.Policies[%q] is empty; give it a policy, such as short", name)
		}
		if err := c.Policies[name].Check(); err != nil {
			return fmt.Errorf("larder: Config.Policies[%q]: %w", name, err)
		}
	}
	return nil
}

func (c *Config) setDefaults() {
	c.Memory = cmp.Or(c.Memory, DefaultMemory)
	c.Policies = maps.Clone(c.Policies)
	c.LoadTimeout = cmp.Or(c.LoadTimeout, 30*time.Second)
	c.RefreshWorkers = cmp.Or(c.RefreshWorkers, 32)
	c.Name = cmp.Or(c.Name, "larder")
	if shared, ok := c.Store.(store.Shared); ok {
		traits := shared.Traits()
		c.StoreTimeout, c.Leaseless = cmp.Or(c.StoreTimeout, traits.Timeout), c.Leaseless || traits.Leaseless
	}
	c.StoreTimeout = cmp.Or(c.StoreTimeout, 100*time.Millisecond)
	c.MaxStoredSize = cmp.Or(c.MaxStoredSize, 32<<20)
	c.Logger = cmp.Or(c.Logger, slog.Default())
}
