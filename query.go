package larder

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/larder-cache/larder/internal/deep"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
)

// Get returns the value for a key, loading it if no stored one will do.
// Cancelling ctx ends this caller's wait, not the load.
func (q *Query[K, V]) Get(ctx context.Context, key K) (result Result[V], err error) {
	scope := engine.ScopeOf(ctx)
	if !q.hit(ctx, scope, &key, &result) {
		q.read(ctx, scope, key, engine.NeedServable, &result)
	}
	return result, result.Err
}

// hit fills in the result if memory has a fresh value. It does not allocate.
func (q *Query[K, V]) hit(ctx context.Context, scope *engine.Scope, key *K, result *Result[V]) bool {
	if q.err == nil && !q.policy.Private {
		if id, ok := q.keys.Plain(key); ok {
			return q.hitID(ctx, scope, id, result)
		}
	}
	var buffer idBuffer
	id, err := q.appendID(buffer[:0], scope, key)
	return err == nil && q.hitID(ctx, scope, borrow(id), result)
}

func (q *Query[K, V]) hitID(ctx context.Context, scope *engine.Scope, id string, result *Result[V]) bool {
	entry, age := q.engine.Hit(ctx, scope, engine.Key{Space: q.space, ID: id})
	if entry == nil {
		return false
	}
	q.open(entry, result)
	result.Age = age
	return true
}

// open copies an entry's value into a result.
func (q *Query[K, V]) open(entry *engine.Entry, result *Result[V]) {
	*result = recordOf[V](entry).Result
	if q.options.CopyOnRead {
		result.Value = deep.Copy(result.Value)
	}
}

// An idBuffer holds any ID on the stack: a user, a one-off's policy and a key.
type idBuffer [keys.MaxLength + 56]byte

// borrow views bytes as a string, for a callee that keeps no reference to it.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// appendID appends the text that tells a key's entry from the query's others.
func (q *Query[K, V]) appendID(dst []byte, scope *engine.Scope, key *K) ([]byte, error) {
	if q.err != nil {
		return nil, q.err
	}
	return q.appendKey(dst, scope, q.policy.Private, key)
}

func (q *Query[K, V]) appendKey(dst []byte, scope *engine.Scope, private bool, key *K) ([]byte, error) {
	if private {
		if scope.User == "" {
			scope.Trace.MissUser()
			return nil, fmt.Errorf("%w (query %q)", ErrNoUser, q.space.Name)
		}
		dst = append(append(dst, scope.User...), ':')
	}
	dst, err := q.keys.Append(dst, key)
	if err != nil {
		return nil, fmt.Errorf("larder: query %q: the key cannot be used: %w", q.space.Name, err)
	}
	return dst, nil
}

// request returns what the engine needs to read or write a key.
func (q *Query[K, V]) request(scope *engine.Scope, key K) (engine.Request, error) {
	var buffer idBuffer
	id, err := q.appendID(buffer[:0], scope, &key)
	if err != nil {
		return engine.Request{}, err
	}
	own := q.keyTag + string(id)
	request := q.requestFor(scope, key, own[len(q.keyTag):], own)
	if q.engine.KeepsRecipes() {
		request.Recipe = q.recipeFor(key, request.Key.ID)
	}
	return request, nil
}

func (q *Query[K, V]) requestFor(scope *engine.Scope, key K, id, ownTag string) engine.Request {
	tags := []string{ownTag, q.tag}
	if q.policy.Private {
		tags = []string{ownTag, q.tag, engine.UserTag(scope.User)}
	}
	// The load may outlive its caller, who could then change a key such as url.Values
	// and have one key's value stored under another.
	return engine.Request{Key: engine.Key{Space: q.space, ID: id}, Tags: tags, Arg: &call[K]{key: deep.Copy(key)}}
}

// read takes the whole read path for one key, and returns the entry that answered it, if any.
func (q *Query[K, V]) read(ctx context.Context, scope *engine.Scope, key K, need engine.Need, result *Result[V]) *engine.Entry {
	request, err := q.request(scope, key)
	if err != nil {
		result.Err = err
		return nil
	}
	return q.readRequest(ctx, request, need, result)
}

func (q *Query[K, V]) readRequest(ctx context.Context, request engine.Request, need engine.Need, result *Result[V]) *engine.Entry {
	readings := [1]engine.Reading{{Request: request}}
	q.engine.Read(ctx, q.one, need, readings[:])
	q.render(&readings[0], result)
	return readings[0].Entry
}

// render turns the engine's answer into a result.
func (q *Query[K, V]) render(reading *engine.Reading, result *Result[V]) {
	switch {
	case reading.Entry != nil:
		q.open(reading.Entry, result)
		result.Cause = reading.Err
	case reading.Status == engine.Fallback:
		result.Value, result.Cause = q.options.Fallback(reading.Arg.(*call[K]).key, reading.Err), reading.Err
	default:
		result.Err = reading.Err
	}
	result.Status, result.Age = Status(reading.Status), reading.Age
}

// Peek returns what memory or the store holds for a key, fresh or inside a stale
// window, and never loads. A store that fails holds nothing. If it holds a
// cached not-found, found is true and the error is ErrNotFound.
func (q *Query[K, V]) Peek(ctx context.Context, key K) (result Result[V], found bool, err error) {
	reading := engine.Reading{}
	if reading.Request, result.Err = q.request(engine.ScopeOf(ctx), key); result.Err != nil {
		return result, false, result.Err
	}
	reading.Answer = q.engine.Peek(ctx, q.one, reading.Request)
	q.render(&reading, &result)
	return result, reading.Entry != nil, result.Err
}
