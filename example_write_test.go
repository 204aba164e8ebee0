package larder_test

import (
	"context"
	"fmt"
	"time"

	"github.com/larder-cache/larder"
)

func ExampleQuery_Set() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	ctx := context.Background()
	price := larder.Define(cache, "price", larder.Long, func(context.Context, string) (int, error) { return 3, nil })

	_ = price.Set(ctx, "tea", 4, "product:tea")
	res, found, _ := price.Peek(ctx, "tea")
	fmt.Println(res.Value, found)

	_ = price.Delete(ctx, "tea")
	res, found, _ = price.Peek(ctx, "tea")
	fmt.Println(res.Value, found)
	// Output:
	// 4 true
	// 0 false
}

func ExampleQuery_Clear() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	ctx := context.Background()
	price := larder.Define[string, int](cache, "price", larder.Long, nil)
	stock := larder.Define[string, int](cache, "stock", larder.Long, nil)
	show := func() {
		_, hasPrice, _ := price.Peek(ctx, "tea")
		_, hasStock, _ := stock.Peek(ctx, "tea")
		fmt.Println(hasPrice, hasStock)
	}
	_ = price.Set(ctx, "tea", 3)
	_ = stock.Set(ctx, "tea", 12)

	_ = price.Clear(ctx)
	show()
	_ = cache.Invalidate(ctx, larder.Everything)
	show()
	// Output:
	// false true
	// false false
}

func ExampleQuery_Refresh() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	ctx, current := context.Background(), 3
	price := larder.Define(cache, "price", larder.Long, func(context.Context, string) (int, error) { return current, nil },
		larder.Options[string, int]{RefreshInterval: time.Minute})
	_, _ = price.Get(ctx, "tea")

	current = 4
	for range 2 {
		res, err := price.Refresh(ctx, "tea")
		fmt.Println(res.Value, err)
	}
	// Output:
	// 4 <nil>
	// 0 larder: the key was refreshed a moment ago
}

func ExampleWithBypass() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	ctx := context.Background()
	price := larder.Define(cache, "price", larder.Long, func(context.Context, string) (int, error) { return 4, nil })
	_ = price.Set(ctx, "tea", 3)

	direct, _ := price.Get(larder.WithBypass(ctx), "tea")
	cached, _ := price.Get(ctx, "tea")
	fmt.Println(direct.Value, direct.Status, cached.Value, cached.Status)
	// Output: 4 bypass 3 hit
}

func ExampleCache_Begin() {
	// A replica may still have the old row just after the commit, so each invalidation is made twice.
	cache, _ := larder.New(larder.Config{RepeatInvalidationAfter: time.Minute})
	defer cache.Close()
	ctx, row := context.Background(), 3
	price := larder.Define(cache, "price", larder.Long, func(ctx context.Context, id string) (int, error) {
		larder.Tag(ctx, "product:"+id)
		return row, nil
	})

	pending := cache.Begin()
	pending.Invalidate("product:tea")
	during, _ := price.Get(ctx, "tea")

	// With database/sql, pass tx.Commit. With pgx, a function that returns tx.Commit(ctx).
	err := pending.Commit(ctx, func() error { row = 4; return nil })
	after, _ := price.Get(ctx, "tea")
	fmt.Println(during.Value, after.Value, err)
	// Output: 3 4 <nil>
}
