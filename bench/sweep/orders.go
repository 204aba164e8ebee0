//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/larder-cache/larder"
)

// An order is the value that queries cache.
type order struct {
	ID    int
	Lines []orderLine
}

// An orderLine is about 100 bytes of JSON.
type orderLine struct {
	SKU, Title string
	Quantity   int
	Price      float64
}

func orderLines(n int) []orderLine {
	random, lines := rand.New(rand.NewPCG(1, 2)), make([]orderLine, n)
	for i := range lines {
		lines[i] = orderLine{fmt.Sprintf("%016x", random.Uint64()), fmt.Sprintf("A jar of plum jam, batch %d", random.Uint32()), i%7 + 1, float64(random.IntN(9999)) / 100}
	}
	return lines
}

// orders describes a query, which can be defined on several caches.
type orders struct {
	*trial
	lines []orderLine
	tags  []string
}

func (t *trial) orders(lines, tags int) orders {
	return orders{t, orderLines(lines), numbered(t.id+":%d", tags)}
}

type orderQuery = larder.Query[int, order]

func (o orders) on(cache *larder.Cache) *orderQuery {
	return larder.Define(cache, o.id, larder.Long, func(ctx context.Context, id int) (order, error) {
		larder.Tag(ctx, o.tags...)
		return order{id, o.lines}, nil
	}, larder.Options[int, order]{LoadMany: func(_ context.Context, ids []int, found func(int, order, ...string)) error {
		for _, id := range ids {
			found(id, order{id, o.lines}, o.tags...)
		}
		return nil
	}})
}

func (o orders) get(q *orderQuery, id int, want larder.Status) {
	result, _ := q.Get(ctx, id)
	o.verify(&result, id, want)
}

func (o orders) getMany(q *orderQuery, ids []int, want larder.Status) {
	results, err := q.GetMany(ctx, ids)
	o.check(err)
	for i, id := range ids {
		o.verify(&results[i], id, want)
	}
}

func (o orders) verify(result *larder.Result[order], id int, want larder.Status) {
	o.check(result.Err)
	o.want("the status", result.Status, want)
	o.want("the order", result.Value.ID, id)
	o.want("the number of lines", len(result.Value.Lines), len(o.lines))
	o.want("the last line", result.Value.Lines[len(o.lines)-1], o.lines[len(o.lines)-1])
}

// take returns the next n numbers.
func take(next func() int, n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = next()
	}
	return ids
}
