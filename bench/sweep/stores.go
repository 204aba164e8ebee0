//go:build linux

package main

import (
	"slices"

	"github.com/larder-cache/larder"
)

func storeTable() table {
	memory := []string{"memory"}
	return table{"Values on each store", []string{"memory", "redis", "postgres", "sqlite", "upstash"}, []row{
		{"hit in the store, KB", 3, linear, func(t *trial, n int) func() { return storeHits(t.orders(10*n, 2), 1) }, memory},
		{"hit in the store, tags", 50, linear, func(t *trial, n int) func() { return storeHits(t.orders(1, n), 1) }, memory},
		{"GetMany from the store, keys", 200, linear, func(t *trial, n int) func() { return storeHits(t.orders(3, 2), n) }, memory},
		{"miss and fill, KB", 3, linear, func(t *trial, n int) func() { return fills(t.orders(10*n, 2), 1) }, nil},
		{"miss and fill, tags", 50, linear, func(t *trial, n int) func() { return fills(t.orders(1, n), 1) }, nil},
		{"GetMany that fills, keys", 200, linear, func(t *trial, n int) func() { return fills(t.orders(3, 2), n) }, nil},
		{"Warm, keys", 300, linear, warm, nil},
		{"Set, KB", 3, linear, set, nil},
		{"Delete, keys held", 500, flat, deleteKey, nil},
		{"Invalidate, entries with the tag", 500, flat, invalidateEntries, nil},
		{"Invalidate, tags", 300, linear, invalidateTags, nil},
	}}
}

// singleReads is how many keys are read one by one from each new cache.
const singleReads = 100

// reads returns how many keys a round has, and the function that reads them: together, unless perCall is 1.
func (o orders) reads(perCall int) (keys int, read func(*orderQuery, []int, larder.Status)) {
	if perCall > 1 {
		return perCall, o.getMany
	}
	o.batch = singleReads
	return singleReads, func(q *orderQuery, ids []int, want larder.Status) {
		for _, id := range ids {
			o.get(q, id, want)
		}
	}
}

// fresh returns the query on an empty cache that has made its first contact with the store.
func (o orders) fresh() (cache *larder.Cache, q *orderQuery) {
	o.untimed(func() {
		cache = o.open()
		q = o.on(cache)
		_, _, err := q.Peek(ctx, -1)
		o.check(err)
	})
	return cache, q
}

// store returns once the store has the orders.
func (o orders) store(ids []int) {
	for part := range slices.Chunk(ids, 500) {
		writer := o.open()
		o.getMany(o.on(writer), part, larder.Miss)
		o.check(writer.Close())
	}
}

func storeHits(o orders, perCall int) func() {
	keys, read := o.reads(perCall)
	ids := take(counter(), keys)
	o.store(ids)
	return func() {
		cache, q := o.fresh()
		read(q, ids, larder.Hit)
		o.untimed(func() { o.check(cache.Close()) })
	}
}

// filling times fill until the store has the values, which is what Close waits for.
func (o orders) filling(keys int, fill func(*orderQuery, []int)) func() {
	next := counter()
	if !o.hasStore() {
		q := o.on(o.cache())
		return func() {
			ids := take(next, keys)
			fill(q, ids)
			o.get(q, ids[keys-1], larder.Hit)
		}
	}
	reader := o.on(o.cache())
	return func() {
		cache, q := o.fresh()
		ids := take(next, keys)
		fill(q, ids)
		o.check(cache.Close())
		o.untimed(func() { o.get(reader, ids[keys-1], larder.Hit) })
	}
}

func fills(o orders, perCall int) func() {
	keys, read := o.reads(perCall)
	return o.filling(keys, func(q *orderQuery, ids []int) { read(q, ids, larder.Miss) })
}

func warm(t *trial, n int) func() {
	return t.orders(3, 2).filling(n, func(q *orderQuery, ids []int) { t.check(q.Warm(ctx, ids, larder.Warming{})) })
}

func set(t *trial, n int) func() {
	o, next := t.orders(10*n, 2), counter()
	q := o.on(t.cache())
	return func() {
		id := next()
		t.check(q.Set(ctx, id, order{id, o.lines}, o.tags...))
		o.get(q, id, larder.Hit)
	}
}

// removing times remove on a cache that holds n entries, and checks that the first has gone.
func (o orders) removing(n int, remove func(*larder.Cache, *orderQuery) error) func() {
	cache := o.cache()
	q := o.on(cache)
	ids, first := take(counter(), n), larder.Miss
	if o.hasStore() {
		o.store(ids) // or their writes would be timed
		first = larder.Hit
	}
	o.getMany(q, ids, first)
	o.check(remove(cache, q))
	o.get(q, 1, larder.Miss)
	return func() { o.check(remove(cache, q)) }
}

func deleteKey(t *trial, n int) func() {
	next := counter()
	return t.orders(1, 1).removing(n, func(_ *larder.Cache, q *orderQuery) error { return q.Delete(ctx, next()) })
}

func invalidateEntries(t *trial, n int) func() {
	o := t.orders(1, 1)
	return o.removing(n, func(cache *larder.Cache, _ *orderQuery) error { return cache.Invalidate(ctx, o.tags...) })
}

func invalidateTags(t *trial, n int) func() {
	o := t.orders(1, n)
	return o.removing(1, func(cache *larder.Cache, _ *orderQuery) error { return cache.Invalidate(ctx, o.tags...) })
}
