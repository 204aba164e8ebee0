package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/internal/testserver"
)

func queryHits(budgeted bool) setup {
	return func(t testserver.T) (func(int) error, func() int64) {
		cache := newCache(t)
		var options larder.Options[int, int]
		if budgeted {
			b, err := budget.New(cache, budget.Config{Name: "origin", Requests: 5000, Per: time.Second})
			check(t, err)
			options.Budget = b
		}
		var calls atomic.Int64
		query := larder.Define(cache, "double", larder.Policy{MaxAge: maxAge}, func(_ context.Context, i int) (int, error) {
			calls.Add(1)
			return 2 * i, nil
		}, options)
		ctx := context.Background()
		return func(i int) error {
			res, err := query.Get(ctx, i)
			if err == nil && res.Value != 2*i {
				return fmt.Errorf("key %d has the value %d", i, res.Value)
			}
			return err
		}, calls.Load
	}
}
