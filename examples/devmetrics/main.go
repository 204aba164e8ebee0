// Command devmetrics serves each GitHub user their own metrics, and everyone a leaderboard.
// Its caching is in cache.go. See README.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/store/storeurl"
)

type config struct {
	api     string
	members []string
	// store and postgres are URLs, or empty.
	store, postgres             string
	storeTimeout                time.Duration
	webhookSecret, rebuildToken string
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	api := flag.String("github", "", "the API's address, such as https://api.github.com (default: a stand-in)")
	members := flag.String("members", "", "the logins on the leaderboard, between commas")
	storeTimeout := flag.Duration("store-timeout", 0, "how long a read waits for a store (default: the store's own)")
	flag.Parse()
	c := config{
		api: strings.TrimSuffix(*api, "/"), members: strings.Fields(strings.ReplaceAll(*members, ",", " ")),
		store: os.Getenv("DEVMETRICS_STORE"), postgres: os.Getenv("DEVMETRICS_POSTGRES"), storeTimeout: *storeTimeout,
		webhookSecret: os.Getenv("DEVMETRICS_WEBHOOK_SECRET"), rebuildToken: os.Getenv("DEVMETRICS_REBUILD_TOKEN"),
	}
	upstream := http.DefaultTransport
	if c.api == "" { // delete this block with standin.go
		upstream, c.api, c.members = newStandIn(), standInAPI, standInLogins
		c.webhookSecret, c.rebuildToken = cmp.Or(c.webhookSecret, "demo"), cmp.Or(c.rebuildToken, "demo")
	}
	if err := serve(*listen, c, upstream); err != nil {
		log.Fatal(err)
	}
}

// serve is apart from main because log.Fatal skips deferred calls.
func serve(address string, c config, upstream http.RoundTripper) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s, err := newServer(ctx, c, upstream)
	if err != nil {
		return err
	}
	defer s.close()

	web := &http.Server{Addr: address, Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- web.ListenAndServe() }()
	log.Printf("serving on http://%s", address)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		return web.Shutdown(ctx)
	}
}

func newServer(ctx context.Context, c config, upstream http.RoundTripper) (*server, error) {
	if !strings.HasPrefix(c.api, "https://") && !strings.HasPrefix(c.api, "http://") {
		return nil, errors.New("-github must be an address such as https://api.github.com")
	}
	s := &server{config: c, metrics: map[string]*larder.Query[question, report]{}}
	cache, err := s.open(ctx, "devmetrics", c.store)
	durable := cache
	if err == nil && c.postgres != "" {
		durable, err = s.open(ctx, "leaderboard", c.postgres)
	}
	if err == nil {
		err = s.useCaches(cache, durable, upstream)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// open returns a cache on the store at a URL or, without one, in memory.
func (s *server) open(ctx context.Context, name, url string) (*larder.Cache, error) {
	settings := larder.Config{Name: name, StoreTimeout: s.storeTimeout}
	if url != "" {
		shared, err := storeurl.Open(ctx, url)
		if err != nil {
			return nil, fmt.Errorf("the store for %s: %w", name, err)
		}
		settings.Store, s.opened = shared, append(s.opened, shared)
	}
	cache, err := larder.New(settings)
	if err == nil {
		s.opened = append(s.opened, cache)
	}
	return cache, err
}

// close goes backwards, since a cache finishes its writes to its store.
func (s *server) close() {
	for _, each := range slices.Backward(s.opened) {
		if err := each.Close(); err != nil {
			log.Print(err)
		}
	}
	s.opened = nil
}
