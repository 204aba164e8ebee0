package storeurl_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/store/storeurl"
)

// A value outlives the process that loaded it. A redis:// or postgres:// URL works the same way.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	process := func(ctx context.Context) {
		shared, err := storeurl.Open(ctx, "sqlite:"+filepath.Join(dir, "cache.db"))
		if err != nil {
			log.Panic(err)
		}
		defer shared.Close()
		cache, err := larder.New(larder.Config{Store: shared, StoreTimeout: 10 * time.Second})
		if err != nil {
			log.Panic(err)
		}
		defer cache.Close() // before the store, so that its writes arrive

		result, err := larder.Get(ctx, cache, "greeting", larder.Long, func(context.Context) (string, error) { return "hello", nil })
		fmt.Println(result.Status, result.Value, err)
	}
	process(context.Background())
	process(context.Background())
	// Output:
	// miss hello <nil>
	// hit hello <nil>
}
