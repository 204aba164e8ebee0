package larder

import (
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/engine"
)

type handle = engine.Handle

// Cache holds entries and the ledger of their invalidations. It is safe for concurrent use.
type Cache struct {
	handle
	config Config

	// oneOffs holds the *Query[string, V] behind Get for each V.
	oneOffs sync.Map
	// audit is the pending check of Config.Policies, if there are any.
	audit *time.Timer
}

// New returns a cache, which should be closed.
func New(config Config) (*Cache, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	config.setDefaults()
	c := &Cache{config: config, handle: engine.NewHandle(engine.New(engine.Options{
		Memory:         config.Memory,
		MaxEntries:     config.MaxEntries,
		LoadTimeout:    config.LoadTimeout,
		RefreshWorkers: config.RefreshWorkers,
		Logger:         config.Logger,
		Store:          config.Store,
		StoreTimeout:   min(config.StoreTimeout, config.LoadTimeout),
		MaxStoredSize:  config.MaxStoredSize,
		Name:           config.Name,
		Deploy:         config.Deploy,
		Leaseless:      config.Leaseless,
		Carry:          config.Carry,
	}))}
	if len(config.Policies) > 0 {
		c.audit = time.AfterFunc(time.Minute, c.reportUnusedPolicies)
	}
	return c, nil
}

// Close cancels the running loads, waits for writes to the store, gives up the lease
// and frees the entries. Later reads and invalidations return ErrClosed. It does not close the store.
//
// With a store, it first gives background refreshes three seconds to finish. It
// returns an error if there are invalidations that it could not send.
func (c *Cache) Close() error {
	if c.audit != nil && c.audit.Stop() {
		c.reportUnusedPolicies()
	}
	return engine.Of(c).Close()
}

// reportUnusedPolicies finds misspelt names, which New cannot: no query is defined by then.
func (c *Cache) reportUnusedPolicies() {
	defined := c.Stats().Queries
	for name := range c.config.Policies {
		if _, ok := defined[name]; !ok {
			c.config.Logger.Warn("larder: Config.Policies names a query that has not been defined", "query", name)
		}
	}
}
