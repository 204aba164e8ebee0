package larder

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"reflect"

	"github.com/larder-cache/larder/internal/engine"
)

// oneOffName is the query under which Get's reads are counted.
const oneOffName = "get"

// Get is Define and Query.Get in one call, for a value that is read in one place.
//
// The key must name everything that load depends on, including the variables
// that it captures: load may run for another caller, or after this call has
// returned. The key is also a tag of the value, so Invalidate(ctx, key) removes it.
func Get[V any](ctx context.Context, cache *Cache, key string, policy Policy, load func(context.Context) (V, error)) (result Result[V], err error) {
	shared, scope := oneOff[V](cache), engine.ScopeOf(ctx)
	var buffer idBuffer
	var id []byte
	if result.Err = shared.err; result.Err == nil {
		// Each policy has entries of its own, so that no call gets a value older than it allows.
		id, result.Err = shared.appendKey(append(policy.appendDigest(buffer[:0]), ':'), scope, policy.Private, &key)
	}
	if result.Err != nil || (!scope.Glance && shared.hitID(ctx, scope, borrow(id), &result)) {
		return result, result.Err
	}

	q := *shared
	if q.policy, err = policy.settled(); err != nil {
		result.Err = fmt.Errorf("larder: Get: %w", err)
		return result, result.Err
	}
	q.load = func(ctx context.Context, _ string) (V, error) { return load(ctx) }
	if q.connect(); scope.Glance {
		return q.glance(ctx, q.requestFor(scope, key, string(id), key))
	}
	q.readRequest(ctx, q.requestFor(scope, key, string(id), key), engine.NeedServable, &result)
	return result, result.Err
}

func oneOff[V any](cache *Cache) *Query[string, V] {
	q, ok := cache.oneOffs.Load(reflect.TypeFor[V]())
	if !ok {
		made := &Query[string, V]{engine: engine.Of(cache), cache: cache}
		if err := made.prepare(oneOffName); err != nil {
			made.err = fmt.Errorf("larder: Get takes no Options, so this value needs Define: %w", err)
		}
		q, _ = cache.oneOffs.LoadOrStore(reflect.TypeFor[V](), made)
	}
	return q.(*Query[string, V])
}

// appendDigest appends a hash of the policy that is the same in every process.
// Private is spelt out: no collision may give a shared read a user's entry.
func (p *Policy) appendDigest(dst []byte) []byte {
	var hash uint64
	for _, field := range [...]uint64{
		uint64(p.MaxAge), uint64(p.StaleWhileRevalidate), uint64(p.StaleIfError), uint64(p.NotFoundMaxAge),
		uint64(p.SoftTimeout), uint64(p.MinAge), uint64(p.AdaptiveMaxAge), math.Float64bits(p.Jitter), math.Float64bits(p.RefreshAhead),
	} {
		hash = (hash ^ hash>>29 ^ field ^ 1) * 0x9e3779b97f4a7c15
	}
	if p.Private {
		dst = append(dst, 'u')
	}
	if p.NoStore {
		dst = append(dst, 'n')
	}
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], hash)
	return hex.AppendEncode(dst, raw[:])
}
