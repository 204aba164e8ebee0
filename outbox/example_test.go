package outbox_test

import (
	"context"
	"log"
	"os"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/outbox"
)

// This one needs a database.
func Example() {
	cache, err := larder.New(larder.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
	drainer, err := outbox.Start(context.Background(), cache, outbox.Config{URL: os.Getenv("DATABASE_URL")})
	if err != nil {
		log.Panic(err)
	}
	defer drainer.Close()

	// From now on, either of these reaches the cache once its transaction has committed, whoever runs it:
	//
	//	SELECT larder_outbox.invalidate('product:42');
	//	UPDATE products SET price = 8 WHERE id = 42;
	//
	// The second needs a trigger, made once:
	//
	//	SELECT larder_outbox.watch('products', ARRAY['product:{id}']);
}
