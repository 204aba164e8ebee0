// Command cijob prints the body of a URL, and asks for it at most once an hour however often it
// runs. It shows a tool that runs once per CI job: keep the directory .cache between jobs.
//
//	go run ./examples/cijob https://api.github.com/repos/golang/go
//	go run ./examples/cijob -forget https://api.github.com/repos/golang/go
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/store/sqlite"
)

func main() {
	store := flag.String("store", "sqlite:.cache/cijob.db?max_size=64MiB", "the database")
	forget := flag.Bool("forget", false, "invalidate the URL first")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("give one URL")
	}
	result, err := run(context.Background(), *store, flag.Arg(0), *forget)
	if err != nil {
		log.Fatal(err)
	}
	log.Print(result.Summary())
	if _, err := os.Stdout.Write(result.Value); err != nil {
		log.Fatal(err)
	}
}

// run is apart from main because log.Fatal skips deferred calls, and Close is what finishes the writes.
func run(ctx context.Context, storeURL, url string, forget bool) (none larder.Result[[]byte], err error) {
	store, err := sqlite.Open(ctx, storeURL)
	if err != nil {
		return none, err
	}
	defer store.Close()
	cache, err := larder.New(larder.Config{Name: "cijob", Store: store})
	if err != nil {
		return none, err
	}
	defer cache.Close()

	// A job goes on with yesterday's answer if the API is down.
	body := larder.Define(cache, "body", larder.Policy{MaxAge: time.Hour, StaleIfError: 24 * time.Hour}, download)
	if forget {
		if err := body.Delete(ctx, url); err != nil {
			return none, err
		}
	}
	return body.Get(ctx, url)
}

func download(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %s", response.Status)
	}
	return io.ReadAll(response.Body)
}
