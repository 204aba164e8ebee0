package larder

import (
	"context"
	"unsafe"

	"github.com/larder-cache/larder/internal/deep"
	"github.com/larder-cache/larder/internal/engine"
)

// A recipe loads one key of a shared query again, with nobody asking for it.
type recipe[K, V any] struct {
	query *Query[K, V]
	key   K
	size  int64
}

// recipeFor returns nil for a key that is a user's or holds a credential, which is kept no longer than its load.
func (q *Query[K, V]) recipeFor(key K, id string) engine.Recipe {
	if q.policy.Private || q.policy.NoStore || (q.load == nil && q.many == nil) || q.options.Credential != nil || q.keys.HoldsSecret(key, id) {
		return nil
	}
	// Its own copy: the loader may change the one that it is given.
	r := &recipe[K, V]{query: q, key: deep.Copy(key)}
	r.size = int64(unsafe.Sizeof(*r)) + deep.Size(&r.key)
	return r
}

func (r *recipe[K, V]) Makes(engine.Key, any) bool { return true }

func (r *recipe[K, V]) Size() int64 { return r.size }

func (r *recipe[K, V]) Reload(ctx context.Context, need engine.Need) error {
	request, err := r.query.request(engine.ScopeOf(ctx), r.key)
	if err != nil {
		return err
	}
	var result Result[V]
	readings := []engine.Reading{{Request: request}}
	r.query.engine.Read(ctx, r.query.one, need, readings)
	r.query.render(&readings[0], &result)
	if err := result.failure(); err != nil {
		return err
	}
	if result.Status == Bypass {
		return engine.ErrNotShared
	}
	return readings[0].Announced(ctx)
}
