package gateway_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/internal/gateway"
	"github.com/larder-cache/larder/internal/testserver"
)

func TestCommitReachesEveryGateway(t *testing.T) {
	server := testserver.StartPostgres(t)
	url := server.Database(t)
	t.Setenv("DATABASE_URL", url)
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Tag", "product:"+r.URL.Path[1:])
		cacheable("page")(w, r)
	}).URL
	file := configFlag(t, "outbox:\n  url: ${DATABASE_URL}\n  poll: 50ms")
	gateways := []*rig{startGateway(t, http1, origin, file), startGateway(t, http1, origin, file)}

	conn, err := pgconn.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	commit := func(statements string) {
		must(t, conn.Exec(t.Context(), statements).Close())
		testserver.Await(t, "the outbox to empty", func() error {
			return conn.Exec(t.Context(), `DO $$ BEGIN ASSERT (SELECT count(*) FROM larder_outbox.ledgers) = 2
				AND NOT EXISTS (SELECT FROM larder_outbox.pending UNION ALL SELECT FROM larder_outbox.deliveries); END $$`).Close()
		})
	}
	commit("CREATE TABLE products (id int)")
	commit("SELECT larder_outbox.watch('products', ARRAY['product:{id}'])")
	for _, g := range gateways {
		g.get("/1").is("MISS", "page")
		g.get("/2").is("MISS", "page")
	}
	commit("INSERT INTO products VALUES (1)")
	for _, g := range gateways {
		g.get("/1").is("MISS", "page")
		g.get("/2").is("HIT", "page")
		containsAll(t, g.get(g.AdminURL()+"/metrics").text, "\nlarder_outbox_drained_tags_total ", "\nlarder_outbox_failing 0")
		g.drain()
	}

	t.Setenv("DATABASE_URL", strings.Replace(url, server.Password, "hunter2", 1))
	config, err := configure("--origin="+origin, file)
	must(t, err)
	// On a busy machine the database may not answer within the second that it is given.
	testserver.Await(t, "a refusal", func() error {
		var g *gateway.Gateway
		if g, err = gateway.Listen(config, slog.New(slog.DiscardHandler)); err != nil {
			return nil
		}
		over, cancel := context.WithCancel(t.Context())
		cancel()
		return errors.Join(errors.New("it started"), g.Serve(over))
	})
	if text := err.Error(); !strings.Contains(text, "larder.yaml:1: error: outbox: ") || !strings.Contains(text, "password authentication failed") || strings.Contains(text, "hunter2") {
		t.Errorf("Listen = %v", err)
	}
}

func TestOutboxProblemsAreAtTheirLines(t *testing.T) {
	for section, want := range map[string]string{
		"":                                     ":2: error: outbox needs the url",
		" postgres://a:hunter2@db":             ":2: error: outbox must be a mapping",
		"\n  url: mysql://a:hunter2@db":        ":3: error: outbox: the URL must begin with postgres://",
		"\n  url: postgres://a:hunter2/@db":    ":3: error: outbox: malformed URL",
		"\n  uri: postgres://a:hunter2@db":     `:3: error: unknown key "uri"; the nearest valid one is "url"`,
		"\n  url: postgres://db\n  poll: 0s":   ":4: error: poll must be positive",
		"\n  url: postgres://db\n  poll: 100h": ":4: error: poll must be between",
	} {
		_, err := configure(configFlag(t, "origin: http://shop.test\noutbox:"+section))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q:\n got %v\nwant %s", section, err, want)
		}
	}
}
