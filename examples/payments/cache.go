package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/larder-cache/larder"
)

// cached is the database behind the cache.
type cached struct {
	cache    *larder.Cache
	db       database
	history  *larder.Query[Page, []Transaction]
	user     *larder.Query[int64, Stats]
	provider *larder.Query[string, Stats]
	global   *larder.Query[struct{}, Stats]
}

func userTag(id int64) string        { return fmt.Sprint("user:", id) }
func providerTag(name string) string { return "provider:" + name }

// busy is for totals that all users' writes change: those cost one query in 30 seconds, and are STALE meanwhile.
func busy(maxAge time.Duration) larder.Policy {
	return larder.Policy{MaxAge: maxAge, MinAge: 30 * time.Second, StaleWhileRevalidate: time.Minute}
}

func newCached(cache *larder.Cache, db database) (*cached, error) {
	c := &cached{cache: cache, db: db}
	c.history = larder.Define(cache, "history", larder.Policy{MaxAge: 5 * time.Minute}, func(ctx context.Context, p Page) ([]Transaction, error) {
		larder.Tag(ctx, userTag(p.User))
		return db.history(ctx, p)
	})
	c.user = larder.Define(cache, "user-stats", larder.Policy{MaxAge: 10 * time.Minute}, nil, larder.Options[int64, Stats]{
		LoadMany: func(ctx context.Context, ids []int64, found func(int64, Stats, ...string)) error {
			return db.userStats(ctx, ids, func(id int64, s Stats) { found(id, s, userTag(id)) })
		}})
	c.provider = larder.Define(cache, "provider-stats", busy(10*time.Minute), func(ctx context.Context, name string) (Stats, error) {
		larder.Tag(ctx, providerTag(name))
		return db.providerStats(ctx, name)
	})
	c.global = larder.Define(cache, "global-stats", busy(15*time.Minute), func(ctx context.Context, _ struct{}) (Stats, error) {
		larder.Tag(ctx, "global")
		return db.globalStats(ctx)
	})
	return c, errors.Join(c.history.Err(), c.user.Err(), c.provider.Err(), c.global.Err())
}

// warm loads the statistics that are about to be asked for. A node that starts later finds them in the store.
func (c *cached) warm(ctx context.Context) error {
	users, providers, err := c.db.active(ctx)
	return errors.Join(err, c.user.Warm(ctx, users, larder.Warming{}), c.provider.Warm(ctx, providers, larder.Warming{}),
		c.global.Warm(ctx, []struct{}{{}}, larder.Warming{}))
}

// rewarm reloads the active users' statistics that have lapsed, a hundred in a query where their readers would make one each.
func (c *cached) rewarm(ctx context.Context) error {
	users, _, err := c.db.active(ctx)
	return errors.Join(err, c.user.Warm(ctx, users, larder.Warming{}))
}

// commit commits a write of t, and returns once every node knows.
func (c *cached) commit(ctx context.Context, t Transaction, commit func() error) error {
	pending := c.cache.Begin()
	pending.Invalidate(userTag(t.User))               // never served again: users read their own writes
	pending.Expire(providerTag(t.Provider), "global") // served as STALE until they are reloaded
	return pending.Commit(ctx, commit)
}
