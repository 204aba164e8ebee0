package budget_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
)

// Only loads spend a budget. One whose turn cannot come within MaxWait fails at once.
func Example() {
	cache, err := larder.New(larder.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
	limits, err := budget.New(cache, budget.Config{Name: "shop API", Requests: 2, Per: time.Hour})
	if err != nil {
		log.Panic(err)
	}
	product := larder.Define(cache, "product", larder.Long, func(_ context.Context, id int) (string, error) {
		return fmt.Sprint("tea no. ", id), nil
	}, larder.Options[int, string]{Budget: limits})

	for _, id := range []int{1, 2, 3, 1} {
		result, err := product.Get(context.Background(), id)
		if errors.Is(err, larder.ErrRateLimited) {
			fmt.Println("no calls are left for", id)
			continue
		}
		fmt.Println(result.Status, result.Value)
	}
	// Output:
	// miss tea no. 1
	// miss tea no. 2
	// no calls are left for 3
	// hit tea no. 1
}
