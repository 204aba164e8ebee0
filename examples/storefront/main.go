// Command storefront is a shop whose server-rendered pages and API calls are cached alike. See README.md.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/examples/storefront/standin"
	"github.com/larder-cache/larder/store/storeurl"
)

type settings struct{ commerce, reviews, store, deploy string }

func main() {
	var s settings
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	standIn := flag.String("standin", "127.0.0.1:8090", "the address of the stand-in for the APIs that are not given")
	flag.StringVar(&s.commerce, "commerce", "", "the `URL` of the commerce API, which ends in /graphql")
	flag.StringVar(&s.reviews, "reviews", "", "the `URL` of the reviews API")
	flag.StringVar(&s.store, "store", "", "the `URL` of a store, such as sqlite:shop.db (default: memory only)")
	flag.StringVar(&s.deploy, "deploy", "", "the name of this deploy (default: the program's build)")
	flag.Parse()

	if s.commerce == "" || s.reviews == "" {
		listener, err := net.Listen("tcp", *standIn)
		if err != nil {
			log.Fatalf("-standin: %v", err)
		}
		go func() { log.Fatal(http.Serve(listener, standin.New(schema))) }()
		url := "http://" + listener.Addr().String()
		s.commerce, s.reviews = cmp.Or(s.commerce, url+"/graphql"), cmp.Or(s.reviews, url+"/reviews")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	listener, err := net.Listen("tcp", *listen)
	if err == nil {
		err = run(ctx, listener, s)
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends.
func run(ctx context.Context, listener net.Listener, s settings) error {
	defer listener.Close()
	config := larder.Config{Name: "storefront"}
	if s.store != "" {
		shared, err := storeurl.Open(ctx, s.store)
		if err != nil {
			return fmt.Errorf("-store: %w", err)
		}
		defer shared.Close()
		config.Store = shared
	}
	cache, err := larder.New(config)
	if err != nil {
		return err
	}
	defer cache.Close() // finishes its writes to the store
	commerce, reviews, err := cachedClients(cache)
	if err != nil {
		return err
	}
	shop := site{api{commerce, s.commerce}, api{reviews, s.reviews}, s.deploy}
	handler, err := cachedPages(cache, s.deploy, shop.handler())
	if err != nil {
		return err
	}

	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	slog.Info("serving", "url", "http://"+listener.Addr().String())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background())
	}
}
