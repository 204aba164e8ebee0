package larder

import (
	"context"

	"github.com/larder-cache/larder/internal/deep"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/ledger"
)

// Set stores a key's value, as after a write to the origin. A load that is
// running cannot overwrite it, and the values built from the old one are invalidated.
//
// The loader does not run, so give the tags that it would. Without any, the
// value has those of the one that it replaces, if memory or a shared store holds that.
//
// With the context of a webhook's Func the value is stale from the start, and
// is loaded again, since events come out of order. A query without a loader is exempt.
func (q *Query[K, V]) Set(ctx context.Context, key K, value V, tags ...string) error {
	scope := engine.ScopeOf(ctx)
	request, err := q.request(scope, key)
	if err != nil {
		return err
	}
	if q.options.CopyOnRead {
		value = deep.Copy(value)
	}
	content := (&record[V]{Value: value, period: q.policy.MaxAge}).content(&q.policy, false)
	content.Tags = tags
	if scope.Unordered && (q.load != nil || q.many != nil) {
		return q.setUntilLoaded(ctx, request, content)
	}
	return q.engine.Put(ctx, q.one, request, content)
}

// setUntilLoaded gives the origin the last word. The value is never fresh, on any node,
// so nothing that is built from it is stored and no crash can leave it unchecked.
func (q *Query[K, V]) setUntilLoaded(ctx context.Context, request engine.Request, content engine.Content) error {
	e, own := q.engine, []string{request.Tags[0]}
	content.Expired = true
	err := e.Put(ctx, q.one, request, content)
	e.ReloadSoon(own)
	if delay := q.cache.config.RepeatInvalidationAfter; delay > 0 && err == nil {
		// That load may reach a replica that is behind the event.
		err = e.Repeat(delay, own, func() error { return e.Mark(context.Background(), ledger.Soft, own...) })
	}
	return err
}

// Delete invalidates one key, and the values built from it. For a Private query it is the key of ctx's user.
func (q *Query[K, V]) Delete(ctx context.Context, key K) error {
	request, err := q.request(engine.ScopeOf(ctx), key)
	if err != nil {
		return err
	}
	request.Arg, request.Recipe = nil, nil // a repeat need not keep the key alive
	return q.cache.invalidate(ctx, ledger.Hard, request.Tags[:1], func(ctx context.Context) error { return q.engine.Delete(ctx, q.one, request) })
}

// Clear invalidates every key of the query, for every user, and the values built from them.
func (q *Query[K, V]) Clear(ctx context.Context) error {
	if q.err != nil {
		return q.err
	}
	return q.cache.Invalidate(ctx, q.tag)
}

// Refresh loads a key now and stores the value as Set would. If the load fails,
// Refresh returns its error and the old value stays. It returns ErrRefreshLimited,
// and loads nothing, within Options.RefreshInterval of the last call for the key.
func (q *Query[K, V]) Refresh(ctx context.Context, key K) (result Result[V], err error) {
	request, err := q.request(engine.ScopeOf(ctx), key)
	switch interval := q.options.RefreshInterval; {
	case err != nil:
		result.Err = err
	case interval > 0 && !q.engine.Closed() && !q.engine.Markers.Claim(request.Key, engine.ReloadClass, q.engine.Now(), interval):
		result.Err = ErrRefreshLimited
	default:
		readings := []engine.Reading{{Request: request}}
		q.engine.Read(ctx, q.one, engine.NeedReload, readings)
		if q.render(&readings[0], &result); result.Err == nil {
			result.Err = readings[0].Announced(ctx)
		}
	}
	return result, result.Err
}
