package redisstore

import (
	"context"
	"encoding/base64"

	"github.com/larder-cache/larder/internal/single"
)

var mget = []string{"MGET"}

func itself(key string) string { return key }

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, key string) ([]byte, bool, error) {
	return single.Get(ctx, s, key)
}

// GetMany implements [store.Shared].
func (s *Store) GetMany(ctx context.Context, keys []string) ([][]byte, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	conn, err := s.transport.Conn(Values)
	if err != nil {
		return nil, s.named(err)
	}
	b := divide(conn, keys, itself)
	replies, err := b.run(ctx, conn, func(keys []string) Command {
		return Command{Head: mget, Keys: entryKeys(keys, itself, "")}
	})
	if err != nil {
		return nil, s.named(err)
	}
	values := replies[0].Values
	if len(replies) > 1 {
		values = make([][]byte, len(keys))
	}
	for g, reply := range replies {
		if err := reply.check(len(b.groups[g])); err != nil {
			return nil, s.named(err)
		}
		for i, stored := range reply.Values {
			values[b.place(g, i)] = s.decode(stored)
		}
	}
	return values, nil
}

// decode undoes encode. What encode cannot have written is no value, so a load replaces it.
func (s *Store) decode(stored []byte) []byte {
	if !s.config.Text || len(stored) == 0 {
		return stored
	}
	value, err := base64.StdEncoding.AppendDecode(nil, stored)
	if err != nil {
		return nil
	}
	return value
}
