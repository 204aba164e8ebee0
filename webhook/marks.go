package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
)

// marks are changes as tags, in which a user is only a hash. They are stored in receipts.
type marks struct {
	Hard, Soft, Reload []string
}

// union shares no memory with its arguments, which a receipt or a running Func may hold.
func union(a, b marks) marks {
	return marks{slices.Concat(a.Hard, b.Hard), slices.Concat(a.Soft, b.Soft), slices.Concat(a.Reload, b.Reload)}
}

// add adds as much of a change as is valid, and returns the first reason why some is not.
func (m *marks) add(c Change, urlTags func(string) ([]string, error)) (err error) {
	if slices.Contains(c.Tags, "") || slices.Contains(c.Users, "") {
		err = errors.New("a tag or a user is empty")
	}
	tags := slices.Clone(c.Tags)
	for _, user := range c.Users {
		tags = append(tags, larder.UserTag(user))
	}
	for i, rawURL := range c.URLs {
		if covering, failure := urlTags(rawURL); failure == nil {
			tags = append(tags, covering...)
		} else if err == nil {
			err = fmt.Errorf("URLs[%d]: %w", i, failure)
		}
	}
	if c.Soft {
		m.Soft = append(m.Soft, tags...)
	} else {
		m.Hard = append(m.Hard, tags...)
	}
	if c.Reload {
		m.Reload = append(m.Reload, tags...)
	}
	return err
}

// record makes every mark whatever fails, since each takes effect in this process even then.
func (m *marks) record(ctx context.Context, cache *larder.Cache) (count int, err error) {
	mark := func(kind func(context.Context, ...string) error, tags []string) {
		if tags = slices.Compact(slices.Sorted(slices.Values(tags))); len(tags) > 0 {
			count, err = count+len(tags), errors.Join(err, kind(ctx, tags...))
			// After each mark, before the sweeper frees its entries. What is still fresh is left alone.
			engine.Of(cache).ReloadSoon(m.Reload)
		}
	}
	mark(cache.Invalidate, m.Hard)
	mark(cache.Expire, m.Soft)
	return count, err
}
