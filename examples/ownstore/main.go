// Command ownstore shows a store of your own, made of three methods. A second run is a hit:
//
//	mkdir cache
//	go run ./examples/ownstore cache
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/larder-cache/larder"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("give the directory to keep values in")
	}
	result, err := report(context.Background(), Dir(os.Args[1]))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s (%s)\n", result.Value, result.Summary())
}

func report(ctx context.Context, dir Dir) (larder.Result[string], error) {
	cache, err := larder.New(larder.Config{Store: dir, StoreTimeout: 5 * time.Second})
	if err != nil {
		return larder.Result[string]{}, err
	}
	defer cache.Close() // waits for the write to the store

	return larder.Get(ctx, cache, "report", larder.Long, func(context.Context) (string, error) {
		return "made at " + time.Now().Format(time.StampMicro), nil
	})
}
