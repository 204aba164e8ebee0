package larder

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/urltag"
)

// Everything is the tag that every entry has. Invalidating it empties the cache.
const Everything = ledger.EverythingName

// UserTag returns the tag of every value of a user's, and of every value built from one.
func UserTag(user string) string { return engine.UserTag(keys.Hash(user)) }

// Invalidate removes every value that has one of the tags. No read that begins
// after it has returned nil gets a value whose load began before the call, not
// even as a stale one. It takes effect even if ctx is done, since the write that
// it follows has happened.
//
// With a shared store it waits until every other process has heard: two round trips,
// or two seconds at most if one has died. ctx can end that wait, with an error.
func (c *Cache) Invalidate(ctx context.Context, tags ...string) error {
	return c.mark(ctx, ledger.Hard, tags)
}

// Expire makes every value that has one of the tags stale from now on. Such a
// value can still be served inside its policy's stale windows, which start now
// unless they already had.
func (c *Cache) Expire(ctx context.Context, tags ...string) error {
	return c.mark(ctx, ledger.Soft, tags)
}

func (c *Cache) mark(ctx context.Context, kind ledger.Kind, tags []string) error {
	if len(tags) == 0 {
		return nil
	}
	tags = slices.Clone(tags) // a repeat outlives the call
	err := c.invalidate(ctx, kind, tags, func(ctx context.Context) error { return engine.Of(c).Mark(ctx, kind, tags...) })
	if err == nil && c.config.Store != nil && !engine.Of(c).Shared() {
		return ErrNoLedger
	}
	return err
}

// invalidate makes an invalidation of the tags, logs it and has it repeated.
func (c *Cache) invalidate(ctx context.Context, kind ledger.Kind, tags []string, apply func(context.Context) error) error {
	e, err := engine.Of(c), apply(ctx)
	if e.Closed() {
		return ErrClosed
	}
	if e.Log.Enabled(ctx, slog.LevelInfo) {
		e.Log.LogAttrs(ctx, slog.LevelInfo, "larder: invalidated",
			slog.Any("tags", loggable(tags)), slog.Int("count", len(tags)), slog.Bool("soft", kind == ledger.Soft))
	}
	if delay := c.config.RepeatInvalidationAfter; delay > 0 {
		if refused := e.Repeat(delay, tags, func() error { return apply(context.Background()) }); err == nil {
			err = refused
		}
	}
	return err
}

// loggable returns the first few tags. Those that stand for a URL or a key are
// cut short, because it may hold a secret.
func loggable(tags []string) []string {
	tags = slices.Clone(tags[:min(len(tags), 8)])
	for i, tag := range tags {
		if parts := strings.SplitN(tag, ":", 4); len(parts) == 4 && strings.HasPrefix(tag, keyTagPrefix) {
			tags[i] = keyTagPrefix + parts[2] + ":*"
		} else if strings.HasPrefix(tag, urltag.Prefix) {
			tags[i] = urltag.Prefix + "*"
		} else if len(tag) > 200 {
			tags[i] = strings.ToValidUTF8(tag[:200], "") + "*"
		}
	}
	return tags
}
