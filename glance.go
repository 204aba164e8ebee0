package larder

import (
	"context"

	"github.com/larder-cache/larder/internal/engine"
)

// glance answers a request from memory or a shared store, and leaves no trace in either. See engine.Scope.Glance.
func (q *Query[K, V]) glance(ctx context.Context, request engine.Request) (Result[V], error) {
	view := q.engine.View(ctx)
	entry := q.engine.GlanceAtMemory(request.Key).Entry
	if entry == nil {
		entry = q.engine.GlanceAtStore(ctx, &view, request.Key, request.Tags, q.one.Codec, nil).Entry
	}
	if entry == nil || !view.Servable(entry, q.engine.Now()) {
		return Result[V]{Err: ErrNotFound}, ErrNotFound
	}
	found := entry.Value.(*record[V])
	return Result[V]{Value: found.Value, Err: found.Err}, found.Err
}
