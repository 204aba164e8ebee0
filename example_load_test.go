package larder_test

import (
	"context"
	"fmt"
	"time"

	"github.com/larder-cache/larder"
)

func ExamplePrevious() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	ctx := context.Background()

	readme := larder.Define(cache, "readme", larder.Policy{MaxAge: time.Hour}, func(ctx context.Context, repo string) (string, error) {
		_, etag, _ := larder.Previous[string](ctx)
		fmt.Printf("If-None-Match: %q\n", etag)
		if etag == "abc" { // the origin answers 304
			return "", larder.ErrNotModified
		}
		larder.Tag(ctx, "repo:"+repo)
		larder.SetValidator(ctx, "abc")
		return "# Larder", nil
	})

	_, _ = readme.Get(ctx, "larder")
	_ = cache.Expire(ctx, "repo:larder")
	res, _ := readme.Get(ctx, "larder")
	fmt.Println(res.Value)
	// Output:
	// If-None-Match: ""
	// If-None-Match: "abc"
	// # Larder
}

func ExampleQuery_GetMany() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	ctx, rows := context.Background(), map[int]string{1: "tea", 2: "milk"}

	names := larder.Define(cache, "name", larder.Long, nil, larder.Options[int, string]{
		LoadMany: func(_ context.Context, ids []int, found func(int, string, ...string)) error {
			fmt.Println("loading", ids)
			for _, id := range ids {
				if name, ok := rows[id]; ok {
					found(id, name, fmt.Sprint("product:", id))
				}
			}
			return nil
		},
	})

	_, _ = names.Get(ctx, 1)
	results, _ := names.GetMany(ctx, []int{1, 2, 3})
	for _, res := range results {
		fmt.Printf("%q %v %v\n", res.Value, res.Status, res.Err)
	}
	// Output:
	// loading [1]
	// loading [2 3]
	// "tea" hit <nil>
	// "milk" miss <nil>
	// "" miss larder: not found
}

func ExampleQuery_Warm() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	page := larder.Define(cache, "page", larder.Long, func(_ context.Context, path string) (string, error) { return path, nil })

	err := page.Warm(context.Background(), []string{"/", "/about"}, larder.Warming{
		Concurrency: 2,
		Progress:    func(done, _, total int) { fmt.Println(done, "of", total) },
	})
	fmt.Println(err)
	// Output:
	// 1 of 2
	// 2 of 2
	// <nil>
}

func ExampleQuery_KeepWarm() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	computed := make(chan string, 1)
	leaderboard := larder.Define(cache, "leaderboard", larder.Long, func(_ context.Context, period string) ([]string, error) {
		computed <- period
		return []string{"ann", "bob"}, nil
	})
	go func() { _ = leaderboard.KeepWarm(ctx, "week") }()

	fmt.Println("computed before anyone asked:", <-computed)
	// Output: computed before anyone asked: week
}
