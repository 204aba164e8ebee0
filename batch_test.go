package larder_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

func upTo(n int) (keys []int) {
	for key := range n {
		keys = append(keys, key)
	}
	return keys
}

// batchOver defines a query whose LoadMany reads the same keys of another.
func batchOver(cache *larder.Cache, name string, inner *larder.Query[int, int]) *larder.Query[int, int] {
	return larder.Define(cache, name, larder.Long, nil, larder.Options[int, int]{
		LoadMany: func(ctx context.Context, keys []int, found func(int, int, ...string)) error {
			results, err := inner.GetMany(ctx, keys)
			for i, result := range results {
				found(keys[i], result.Value)
			}
			return err
		},
	})
}

func TestBatchThatReadsABatch(t *testing.T) {
	const keys = 1000
	type layers struct {
		cache         *larder.Cache
		users, orders *larder.Query[int, int]
		pages         *larder.Query[int, int]
	}
	build := func(t *testing.T) (l layers) {
		l.cache = newCache(t, larder.Config{})
		l.users = larder.Define(l.cache, "users", larder.Long, func(ctx context.Context, key int) (int, error) {
			larder.Tag(ctx, fmt.Sprint("user:", key))
			return key, nil
		})
		l.orders = batchOver(l.cache, "orders", l.users)
		l.pages = larder.Define(l.cache, "pages", larder.Long, func(ctx context.Context, key int) (int, error) {
			order, err := l.orders.Get(ctx, key)
			return order.Value, err
		})
		for _, q := range []*larder.Query[int, int]{l.orders, l.pages} {
			_, err := q.GetMany(t.Context(), upTo(keys))
			noError(t, err)
		}
		return l
	}

	inBubble(t, "keeps its tags once", func(t *testing.T) {
		l := build(t)
		noError(t, l.cache.Invalidate(t.Context(), "another"))
		want(t, get(t.Context(), l.pages, 7), larder.Hit, 7)
		if s := l.cache.Stats(); s.Entries != 3*keys || s.InFlightBytes == 0 || s.Bytes+s.InFlightBytes > 3*keys*1500 {
			t.Errorf("%d entries take %d bytes, and their batch %d", s.Entries, s.Bytes, s.InFlightBytes)
		}
		noError(t, l.cache.Invalidate(t.Context(), larder.Everything))
		pass(time.Minute)
		same(t, "bytes in flight once the entries are gone", l.cache.Stats().InFlightBytes, 0)
	})

	inBubble(t, "falls with what it read, as does what read it", func(t *testing.T) {
		l := build(t)
		noError(t, l.users.Set(t.Context(), 7, 70))
		want(t, get(t.Context(), l.pages, 7), larder.Miss, 70)
	})

	inBubble(t, "expires with what it read", func(t *testing.T) {
		l := build(t)
		noError(t, l.cache.Expire(t.Context(), "user:7"))
		wantStale(t, get(t.Context(), l.pages, 7), 7, larder.ErrExpired)
		pass(0)
		want(t, get(t.Context(), l.pages, 7), larder.Hit, 7)
	})

	inBubble(t, "hands its tags on to a write and a refresh", func(t *testing.T) {
		l := build(t)
		_, err := l.pages.Refresh(t.Context(), 8)
		noError(t, err)
		noError(t, l.pages.Set(t.Context(), 7, 70))
		want(t, get(t.Context(), l.pages, 7), larder.Hit, 70)
		noError(t, l.cache.Invalidate(t.Context(), "user:7", "user:8"))
		want(t, get(t.Context(), l.pages, 7), larder.Miss, 7)
		want(t, get(t.Context(), l.pages, 8), larder.Miss, 8)
	})

	inBubble(t, "is neither stored nor given to a later reader if that changes meanwhile", func(t *testing.T) {
		cache, version := newCache(t, larder.Config{}), 0
		q := larder.Define(cache, "q", larder.Long, nil, larder.Options[int, int]{
			LoadMany: func(ctx context.Context, keys []int, found func(int, int, ...string)) error {
				version++
				for _, key := range keys {
					larder.Tag(ctx, fmt.Sprint("row:", key))
					found(key, version)
				}
				time.Sleep(time.Second)
				return nil
			},
		})
		go func() { _, _ = q.GetMany(t.Context(), upTo(100)) }()
		pass(0)
		noError(t, cache.Invalidate(t.Context(), "row:7"))
		want(t, get(t.Context(), q, 7), larder.Miss, 2)
		want(t, get(t.Context(), q, 8), larder.Miss, 3)
	})
}

func TestBatchesThatReadEachOthersKeys(t *testing.T) {
	// depths counts a category's ancestors.
	depths := func(t *testing.T, parents map[int]int) (q *larder.Query[int, int]) {
		q = larder.Define(newCache(t, larder.Config{}), "depth", larder.Long, nil, larder.Options[int, int]{
			LoadMany: func(ctx context.Context, keys []int, found func(int, int, ...string)) error {
				time.Sleep(time.Millisecond)
				var children, wanted []int
				for _, key := range keys {
					if parent, ok := parents[key]; ok {
						children, wanted = append(children, key), append(wanted, parent)
					}
					found(key, 0)
				}
				results, err := q.GetMany(ctx, wanted)
				for i, result := range results {
					found(children[i], result.Value+1)
				}
				return err
			},
		})
		return q
	}
	read := func(t *testing.T, q *larder.Query[int, int], keys ...int) (values []int) {
		results, err := q.GetMany(t.Context(), keys)
		if err != nil {
			t.Error(err)
		}
		for _, result := range results {
			values = append(values, result.Value)
		}
		return values
	}

	inBubble(t, "in one batch", func(t *testing.T) {
		same(t, "the depths", fmt.Sprint(read(t, depths(t, map[int]int{1: 2, 2: 3}), 1, 2, 3)), "[2 1 0]")
	})

	inBubble(t, "in two at once", func(t *testing.T) {
		q, other := depths(t, map[int]int{1: 3, 4: 2}), make(chan []int)
		go func() { other <- read(t, q, 3, 4) }()
		same(t, "the depths", fmt.Sprint(read(t, q, 1, 2), <-other), "[1 0] [0 1]")
	})

	inBubble(t, "in a true circle", func(t *testing.T) {
		_, err := depths(t, map[int]int{1: 2, 2: 1}).GetMany(t.Context(), []int{1, 2})
		wantMention(t, err, "read the key that it is loading")
	})
}
