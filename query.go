package larder

import (
	"context"
	"fmt"
	"reflect"

	"github.com/larder-cache/larder/internal/deep"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
)

// Query caches the values of one loader by key. It is safe for concurrent use.
type Query[K, V any] struct {
	engine *engine.Engine
	space  *engine.Space
	keys   *keys.Encoder[K]
	source engine.Source
	err    error
}

// Define returns the query with a name, a policy and a loader.
//
// Callers share a load, so the loader's context has the load's own deadline and
// none of any caller's values: all that it needs must be in the key.
func Define[K, V any](cache *Cache, name string, policy Policy, load func(context.Context, K) (V, error)) *Query[K, V] {
	type identity struct {
		name   string
		policy Policy
		types  reflect.Type
	}
	q := &Query[K, V]{engine: engine.Of(cache)}
	if q.keys, q.err = keys.NewEncoder[K](); q.err == nil {
		q.err = policy.check()
	}
	if q.err != nil {
		q.err = fmt.Errorf("larder: query %q: %w", name, q.err)
	}
	q.space = q.engine.Space(name, identity{name, policy, reflect.TypeOf(load)})
	q.source = engine.Source{
		Unshared: policy.NoStore,
		Values:   func(context.Context) context.Context { return context.Background() },
		Load: func(ctx context.Context, l *engine.Load) (engine.Content, error) {
			value, err := load(ctx, *l.Arg.(*K))
			if err != nil {
				return engine.Content{}, err
			}
			return engine.Content{Value: &value, Size: deep.Size(&value), Lifetime: policy.lifetime()}, nil
		},
	}
	return q
}

// Get returns the value for a key, loading it if no stored one will do.
// Cancelling ctx ends this caller's wait, not the load.
func (q *Query[K, V]) Get(ctx context.Context, key K) (Result[V], error) {
	if q.err != nil {
		return Result[V]{}, q.err
	}
	id, err := q.keys.Append(nil, &key)
	if err != nil {
		return Result[V]{}, fmt.Errorf("larder: query %q: the key cannot be used: %w", q.space.Name, err)
	}
	answer := q.engine.Read(ctx, &q.source, engine.Request{Key: engine.Key{Space: q.space, ID: string(id)}, Arg: &key})
	if answer.Entry == nil {
		return Result[V]{}, answer.Err
	}
	return Result[V]{Value: *answer.Entry.Value.(*V), Status: Status(answer.Status), Age: answer.Age, Cause: answer.Err}, nil
}
