//go:build linux

package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
)

func libraryTable() table {
	return table{"In one process", []string{"library"}, []row{
		{"miss, entries held", 20_000, flat, missAmong, nil},
		{"nested miss, depth", 30, linear, nested, nil},
		{"miss that reads cached values, values", 500, linear, fanOut, nil},
		{"hit after an unrelated invalidation, tags", 300, linear, hitAfterMark, nil},
		{"Tx, tags", 1000, linear, transaction, nil},
		{"budget, credentials", 1000, flat, credentials, nil},
		{"hit with an Edge, tags", 80, linear, edgeHits, nil},
		{"purge, tags", 1000, linear, purge, nil},
		{"webhook, changed files", 1000, linear, webhookPayload, nil},
		{"webhook that reloads one entry, entries held", 20_000, linear, reloadAmong(false), nil},
		{"webhook that reloads all, entries", 2000, linear, reloadAmong(true), nil},
		{"outbox, tags in a transaction", 1000, linear, drain(false), nil},
		{"outbox, transactions", 100, linear, drain(true), nil},
		{"Stats, routes", 100, linear, stats, nil},
		{"Stats, entries", 20_000, flat, statsAmong, nil},
		{"metrics, routes", 40, linear, metrics, nil},
		{"Survey, entries", 5000, linear, survey, nil},
		{"Explain, routes", 100, linear, explain, nil},
	}}
}

// holding returns a query that has n entries in memory.
func (o orders) holding(cache *larder.Cache, n int) *orderQuery {
	q := o.on(cache)
	o.check(q.Warm(ctx, take(counter(), n), larder.Warming{}))
	return q
}

func missAmong(t *trial, n int) func() {
	o, next := t.orders(1, 2), counter()
	q := o.holding(t.cache(), n)
	return func() { o.get(q, -next(), larder.Miss) }
}

// nested has each level read the next, and add a tag.
func nested(t *trial, n int) func() {
	type level struct{ Run, Depth int }
	var q *larder.Query[level, int]
	q = larder.Define(t.cache(), "levels", larder.Long, func(ctx context.Context, l level) (int, error) {
		if larder.Tag(ctx, "level:"+strconv.Itoa(l.Depth)); l.Depth == 1 {
			return 1, nil
		}
		below, err := q.Get(ctx, level{l.Run, l.Depth - 1})
		return below.Value + 1, err
	})
	next := counter()
	return func() {
		result, err := q.Get(ctx, level{next(), n})
		t.check(err)
		t.want("the depth", result.Value, n)
	}
}

func fanOut(t *trial, n int) func() {
	cache, next := t.cache(), counter()
	parts := t.orders(1, 2).holding(cache, n)
	q := larder.Define(cache, "total", larder.Long, func(ctx context.Context, _ int) (hits int, err error) {
		for id := range n {
			if part, _ := parts.Get(ctx, id+1); part.Status == larder.Hit {
				hits++
			}
		}
		return hits, nil
	})
	return func() {
		result, err := q.Get(ctx, next())
		t.check(err)
		t.want("the number of hits", result.Value, n)
	}
}

func hitAfterMark(t *trial, n int) func() {
	o, cache := t.orders(1, n), t.cache()
	q := o.holding(cache, 1)
	return func() {
		t.check(cache.Invalidate(ctx, "unrelated"))
		o.get(q, 1, larder.Hit)
	}
}

func transaction(t *trial, n int) func() {
	o := t.orders(1, n)
	return o.removing(1, func(cache *larder.Cache, _ *orderQuery) error {
		tx := cache.Begin()
		for _, tag := range o.tags {
			tx.Invalidate(tag)
		}
		return tx.Commit(ctx, func() error { return nil })
	})
}

func credentials(t *trial, n int) func() {
	limits := must(budget.New(t.cache(), budget.Config{Name: "api", Requests: 1_000_000, Per: time.Hour, PerCredential: true}))
	tokens, next := numbered("token-%d", n), counter()
	spend := func() {
		called := false
		t.check(limits.Spend(ctx, tokens[next()%n], func(context.Context) error { called = true; return nil }))
		t.want("whether the call was made", called, true)
	}
	for range n {
		spend()
	}
	return spend
}

// eachTagged returns a query whose n entries in memory have a tag of their own and "orders".
func (t *trial) eachTagged(cache *larder.Cache, n int, loaded func()) {
	q := larder.Define(cache, "tagged", larder.Long, func(ctx context.Context, id int) (int, error) {
		larder.Tag(ctx, "orders", fmt.Sprint("order:", id))
		loaded()
		return id, nil
	})
	t.check(q.Warm(ctx, take(counter(), n), larder.Warming{}))
}
