package larder_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/url"
	"os"
	"time"

	"github.com/larder-cache/larder"
)

func Example() {
	cache, err := larder.New(larder.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
	ctx, prices := context.Background(), map[string]int{"tea": 3}

	price := larder.Define(cache, "price", larder.Policy{MaxAge: time.Hour, StaleIfError: 24 * time.Hour},
		func(ctx context.Context, id string) (int, error) {
			larder.Tag(ctx, "product:"+id)
			return prices[id], nil
		})
	show := func() {
		res, err := price.Get(ctx, "tea")
		fmt.Println(res.Value, res.Status, err)
	}

	show()
	show()
	prices["tea"] = 4
	if err := cache.Invalidate(ctx, "product:tea"); err != nil {
		log.Print(err)
	}
	show()
	// Output:
	// 3 miss <nil>
	// 3 hit <nil>
	// 4 miss <nil>
}

func ExampleGet() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()

	for range 2 {
		res, _ := larder.Get(context.Background(), cache, "rate:EUR", larder.Long,
			func(context.Context) (float64, error) { return 1.08, nil })
		fmt.Println(res.Value, res.Status)
	}
	// Output:
	// 1.08 miss
	// 1.08 hit
}

func ExampleDefine_keys() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()

	type search struct {
		Token  larder.Secret
		Params url.Values
	}
	results := larder.Define(cache, "search", larder.Long,
		func(_ context.Context, s search) (string, error) { return "results for " + s.Params.Get("q"), nil },
		larder.Options[search, string]{Version: 2, Settings: struct{ ScanLimit int }{500}})

	for _, query := range []string{"q=tea&page=1", "page=1&q=tea"} {
		params, _ := url.ParseQuery(query)
		res, _ := results.Get(context.Background(), search{"s3cret", params})
		fmt.Println(res.Value, res.Status)
	}
	// Output:
	// results for tea miss
	// results for tea hit
}

func ExampleQuery_Err() {
	cache, _ := larder.New(larder.Config{Logger: slog.New(slog.DiscardHandler)})
	defer cache.Close()

	cart := larder.Define(cache, "cart", larder.Policy{NoStore: true, MaxAge: time.Minute},
		func(context.Context, string) (int, error) { return 0, nil })
	fmt.Println(cart.Err())
	// Output: larder: query "cart": NoStore keeps nothing, so it contradicts MaxAge
}

func ExampleConfig_policies() {
	var table map[string]larder.Policy
	if err := json.Unmarshal([]byte(`{"stock": "no-store"}`), &table); err != nil {
		log.Fatal(err)
	}
	cache, _ := larder.New(larder.Config{Policies: table})
	defer cache.Close()

	stock := larder.Define(cache, "stock", larder.Long, func(context.Context, string) (int, error) { return 12, nil })
	res, _ := stock.Get(context.Background(), "tea")
	fmt.Println(res.Value, res.Status)
	// Output: 12 bypass
}

func ExamplePolicy_hotKeys() {
	// Fresh for 54 to 60 minutes, and reloaded in the background if it is read in the last fifth of them.
	fmt.Println(larder.Policy{MaxAge: time.Hour, Jitter: 0.1, RefreshAhead: 0.2})
	// Output: max-age=1h0m0s, jitter=0.1, refresh-ahead=0.2
}

func ExamplePolicy_adaptive() {
	// Fresh for a minute, and for up to a day while reloads find the same value.
	var policy larder.Policy
	err := policy.UnmarshalText([]byte("max-age=1m, adaptive-max-age=1d"))
	fmt.Println(policy.MaxAge, policy.AdaptiveMaxAge, err)
	// Output: 1m0s 24h0m0s <nil>
}

func ExampleSetPolicy() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()

	states := map[int]string{1: "finished", 2: "running"}
	build := larder.Define(cache, "build", larder.Long, func(ctx context.Context, id int) (string, error) {
		if states[id] == "running" {
			larder.SetPolicy(ctx, larder.NoStore)
		}
		return states[id], nil
	})
	for _, id := range []int{1, 1, 2, 2} {
		res, _ := build.Get(context.Background(), id)
		fmt.Println(res.Value, res.Status)
	}
	// Output:
	// finished miss
	// finished hit
	// running bypass
	// running bypass
}

func ExampleOptions_staleIf() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	ctx, errRateLimited := context.Background(), errors.New("rate limited")

	stars := larder.Define(cache, "stars", larder.Policy{MaxAge: time.Hour, StaleIfError: 24 * time.Hour},
		func(context.Context, string) (int, error) { return 0, errRateLimited },
		larder.Options[string, int]{StaleIf: func(err error) bool { return errors.Is(err, errRateLimited) }})
	_ = stars.Set(ctx, "golang/go", 120_000, "github")
	_ = cache.Expire(ctx, "github")

	res, err := stars.Get(ctx, "golang/go")
	fmt.Println(res.Value, res.Status, res.Cause, err)
	// Output: 120000 stale rate limited <nil>
}

func ExamplePolicy_softTimeout() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	ctx := context.Background()

	report := larder.Define(cache, "report", larder.Policy{MaxAge: time.Hour, StaleIfError: 24 * time.Hour, SoftTimeout: time.Millisecond},
		func(ctx context.Context, _ string) (string, error) {
			<-ctx.Done() // a very slow origin
			return "", ctx.Err()
		})
	_ = report.Set(ctx, "sales", "yesterday's", "reports")
	_ = cache.Expire(ctx, "reports")

	res, _ := report.Get(ctx, "sales")
	fmt.Printf("%s (%v: %v)\n", res.Value, res.Status, res.Cause)
	// Output: yesterday's (stale: the load is slower than the soft timeout)
}

func ExampleOptions_fallback() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()

	banner := larder.Define(cache, "banner", larder.Long,
		func(context.Context, string) (string, error) { return "", errors.New("the CMS is down") },
		larder.Options[string, string]{Fallback: func(string, error) string { return "Welcome" }})

	res, _ := banner.Get(context.Background(), "home")
	fmt.Printf("%s (%s)\n", res.Value, res.Summary())
	// Output: Welcome (fallback: the CMS is down)
}

func ExamplePolicy_notFound() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()

	product := larder.Define(cache, "product", larder.Policy{MaxAge: time.Hour, NotFoundMaxAge: time.Minute},
		func(context.Context, int) (string, error) { return "", larder.ErrNotFound })
	for range 2 {
		res, err := product.Get(context.Background(), 404)
		fmt.Println(errors.Is(err, larder.ErrNotFound), res.Status)
	}
	// Output:
	// true miss
	// true hit
}

func ExampleWithUser() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	ctx := context.Background()

	orders := larder.Define(cache, "orders", larder.Policy{MaxAge: time.Hour, Private: true},
		func(_ context.Context, year int) (string, error) { return fmt.Sprint("orders of ", year), nil })
	show := func(user string) {
		res, err := orders.Get(larder.WithUser(ctx, user), 2026)
		fmt.Printf("%q %v %v\n", user, res.Status, errors.Is(err, larder.ErrNoUser))
	}

	show("ann")
	show("bob")
	_ = cache.Invalidate(ctx, larder.UserTag("ann"))
	show("ann")
	show("bob")
	show("")
	// Output:
	// "ann" miss false
	// "bob" miss false
	// "ann" miss false
	// "bob" hit false
	// "" none true
}

func ExampleConfig_carry() {
	type traceID struct{}
	type token struct{}
	cache, _ := larder.New(larder.Config{Carry: func(caller, clean context.Context) context.Context {
		return context.WithValue(clean, traceID{}, caller.Value(traceID{}))
	}})
	defer cache.Close()

	menu := larder.Define(cache, "menu", larder.Long, func(ctx context.Context, _ string) (string, error) {
		fmt.Println("trace:", ctx.Value(traceID{}), "token:", ctx.Value(token{}))
		return "", nil
	})
	ctx := context.WithValue(context.WithValue(context.Background(), traceID{}, "4bf9"), token{}, "s3cret")
	_, _ = menu.Get(ctx, "main")
	// Output: trace: 4bf9 token: <nil>
}

func ExampleDefine_nested() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()
	ctx := context.Background()

	price := larder.Define(cache, "price", larder.Long, func(context.Context, string) (int, error) { return 3, nil })
	label := larder.Define(cache, "label", larder.Long, func(ctx context.Context, id string) (string, error) {
		res, err := price.Get(ctx, id) // with the loader's context, so the label depends on the price
		return fmt.Sprintf("%s: $%d", id, res.Value), err
	})

	before, _ := label.Get(ctx, "tea")
	_ = price.Set(ctx, "tea", 4)
	after, _ := label.Get(ctx, "tea")
	fmt.Println(before.Value, "then", after.Value)
	// Output: tea: $3 then tea: $4
}

func ExampleOptions_copyOnRead() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()

	sizes := larder.Define(cache, "sizes", larder.Long,
		func(context.Context, string) ([]string, error) { return []string{"S", "M"}, nil },
		larder.Options[string, []string]{CopyOnRead: true})

	mine, _ := sizes.Get(context.Background(), "shirt")
	mine.Value[0] = "XS"
	theirs, _ := sizes.Get(context.Background(), "shirt")
	fmt.Println(mine.Value, theirs.Value)
	// Output: [XS M] [S M]
}

func ExampleCache_Stats() {
	cache, _ := larder.New(larder.Config{Memory: 64 << 20, MaxEntries: 10_000})
	defer cache.Close()

	square := larder.Define(cache, "square", larder.Long, func(_ context.Context, n int) (int, error) { return n * n, nil })
	for _, n := range []int{2, 3, 2} {
		_, _ = square.Get(context.Background(), n)
	}
	counts := cache.Stats().Queries["square"]
	fmt.Println(counts.Hits, "hit,", counts.Misses, "misses,", counts.Entries, "entries")
	// Output: 1 hit, 2 misses, 2 entries
}

func ExampleConfig_logger() {
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: withoutTime}))
	cache, _ := larder.New(larder.Config{Logger: logger})
	defer cache.Close()
	ctx := context.Background()

	price := larder.Define[string, int](cache, "price", larder.Long, nil)
	_ = price.Set(ctx, "tea", 3)
	_, _ = price.Get(ctx, "tea")
	_ = cache.Invalidate(ctx, "product:tea")
	// Output:
	// level=DEBUG msg="larder: set" query=price key=tea
	// level=DEBUG msg="larder: hit" query=price key=tea
	// level=INFO msg="larder: invalidated" tags=[product:tea] count=1 soft=false
}
