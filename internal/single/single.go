// Package single gives a shared store its calls on one key, as batches of one.
package single

import (
	"context"
	"time"

	"github.com/larder-cache/larder/store"
)

// Get is store.Store's Get, as a batch of one.
func Get(ctx context.Context, s store.Shared, key string) (value []byte, found bool, err error) {
	values, err := s.GetMany(ctx, []string{key})
	if err != nil {
		return nil, false, err
	}
	return values[0], values[0] != nil, nil
}

// Set is store.Store's Set, as a batch of one.
func Set(ctx context.Context, s store.Shared, key string, value []byte, ttl time.Duration) error {
	if value == nil {
		value = []byte{} // in a Write, nil would leave the old value
	}
	return s.Write(ctx, []store.Write{{Key: key, Value: value, TTL: ttl}})
}

// Delete is store.Store's Delete, as a batch of one.
func Delete(ctx context.Context, s store.Shared, key string) error {
	return s.Write(ctx, []store.Write{{Key: key, Delete: true}})
}
