package larder

import (
	"cmp"
	"context"
	"errors"

	"github.com/larder-cache/larder/internal/engine"
)

// GetMany returns a result for each key, in order. Each key is cached and loaded
// as by Get, and those that need a load get one call of Options.LoadMany. Without
// that, they get the query's loader, eight at a time.
//
// A key without a value has the reason in its Result.Err. The error that is
// returned is the first of those that is not ErrNotFound.
func (q *Query[K, V]) GetMany(ctx context.Context, keys []K) ([]Result[V], error) {
	scope, results := engine.ScopeOf(ctx), make([]Result[V], len(keys))
	var missed []int
	for i := range keys {
		if !q.hit(ctx, scope, &keys[i], &results[i]) {
			missed = append(missed, i)
		}
	}
	if len(missed) == 0 {
		return results, q.err
	}
	q.readMany(ctx, scope, keys, missed, engine.NeedServable, results)
	for _, i := range missed {
		if err := results[i].Err; err != nil && !errors.Is(err, ErrNotFound) {
			return results, err
		}
	}
	return results, nil
}

// readMany takes the whole read path for the keys at some indexes, once for each distinct one.
func (q *Query[K, V]) readMany(ctx context.Context, scope *engine.Scope, keys []K, indexes []int, need engine.Need, results []Result[V]) {
	readings := make([]engine.Reading, 0, len(indexes))
	byID, readingOf := make(map[string]int, len(indexes)), make([]int, len(indexes))
	for n, i := range indexes {
		request, err := q.request(scope, keys[i])
		if results[i].Err = err; err != nil {
			continue
		}
		var known bool
		if readingOf[n], known = byID[request.Key.ID]; !known {
			readingOf[n], byID[request.Key.ID] = len(readings), len(readings)
			readings = append(readings, engine.Reading{Request: request})
		}
	}
	if len(readings) > 0 {
		q.engine.Read(ctx, cmp.Or(q.many, q.one), need, readings)
	}
	for n, i := range indexes {
		if results[i].Err == nil {
			q.render(&readings[readingOf[n]], &results[i])
		}
	}
}
