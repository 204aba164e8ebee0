package larder

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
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

// readKeys is the query's engine.KeyReader.
func (q *Query[K, V]) readKeys(texts []json.RawMessage) (recipes []engine.Recipe, err error) {
	switch keyType := reflect.TypeFor[K](); {
	case q.policy.Private:
		return nil, errors.New("it is per user, so only that user's request can load it")
	case q.policy.NoStore:
		return nil, errors.New("its policy stores nothing")
	case len(texts) == 0 && keyType.Kind() == reflect.Struct && keyType.Size() == 0:
		return []engine.Recipe{&recipe[K, V]{query: q}}, nil
	}
	// Two reloads of one key would each remove the other's value.
	seen, recipes := map[string]bool{}, make([]engine.Recipe, len(texts))
	for i, text := range texts {
		r := &recipe[K, V]{query: q}
		// A misspelt field or a null would otherwise name another key.
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		if err = decoder.Decode(&r.key); string(text) == "null" {
			err = errors.New("it is null")
		}
		var id []byte
		if err == nil {
			id, err = q.keys.Append(nil, &r.key)
		}
		if err != nil {
			return nil, fmt.Errorf("keys[%d] is not a key of the type %v: %w", i, reflect.TypeFor[K](), err)
		}
		if !seen[string(id)] {
			seen[string(id)], recipes[i] = true, r
		}
	}
	return recipes, nil
}
