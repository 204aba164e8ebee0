// Command payments is an API of transactions and their statistics, cached over Postgres. See README.md.
package main

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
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

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/store/storeurl"
)

type settings struct {
	database, store      string
	storeTimeout, rewarm time.Duration
	policies             map[string]larder.Policy
}

func main() {
	var s settings
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	flag.StringVar(&s.database, "database", "", "the `URL` of a Postgres database, in which the schema payments is created")
	flag.StringVar(&s.store, "store", "", "the `URL` of the store that the nodes share (default: the database)")
	flag.DurationVar(&s.storeTimeout, "store-timeout", 0, "how long a read waits for the store (default: the store's own)")
	flag.DurationVar(&s.rewarm, "rewarm", time.Minute, "how often the active users' statistics are warmed again; 0 for never")
	flag.Func("policies", "`JSON` that replaces policies, such as {\"history\": \"max-age=1m\"}", func(text string) error {
		return json.Unmarshal([]byte(text), &s.policies)
	})
	flag.Parse()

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
	if s.database == "" {
		return errors.New("give -database the URL of a Postgres database, such as postgres://localhost/scratch")
	}
	pool, err := pgxpool.New(ctx, s.database)
	if err != nil {
		return fmt.Errorf("-database: %w", err)
	}
	defer pool.Close()
	if err := migrate(ctx, database{pool}); err != nil {
		return fmt.Errorf("-database: %w", err)
	}
	shared, err := storeurl.Open(ctx, cmp.Or(s.store, s.database))
	if err != nil {
		return fmt.Errorf("-store: %w", err)
	}
	defer shared.Close()
	cache, err := larder.New(larder.Config{Name: "payments", Store: shared, StoreTimeout: s.storeTimeout, Policies: s.policies})
	if err != nil {
		return err
	}
	defer cache.Close() // gives up the lease, so that no write waits for this node
	c, err := newCached(cache, database{pool})
	if err != nil {
		return err
	}
	if err := c.warm(ctx); err != nil {
		slog.Warn("starting with a cold cache", "error", err)
	}

	server := &http.Server{Handler: newAPI(c), ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	slog.Info("serving", "url", "http://"+listener.Addr().String())
	for rewarm := time.Tick(s.rewarm); ; {
		select {
		case <-rewarm:
			if err := c.rewarm(ctx); err != nil && ctx.Err() == nil {
				slog.Warn("the statistics could not be warmed", "error", err)
			}
		case err := <-failed:
			return err
		case <-ctx.Done():
			return server.Shutdown(context.Background()) // a write that has committed must get to invalidate
		}
	}
}
