package browsertest

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder/internal/gateway"
)

func TestShoppersBehindTheGateway(t *testing.T) {
	s := newShop()
	origin := httptest.NewServer(s.routes())
	t.Cleanup(origin.Close)
	t.Setenv("SHOP_URL", origin.URL)

	var config gateway.Config
	_, err := kong.Must(&config).Parse([]string{"--config=testdata/shop.yaml"})
	must(t, err)
	g, err := gateway.Listen(config, slog.New(slog.NewTextHandler(t.Output(), nil)))
	must(t, err)
	// Not t's own, so that the browsers have closed their connections before it drains.
	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	served := make(chan error)
	go func() { served <- g.Serve(ctx) }()
	t.Cleanup(func() {
		stop()
		must(t, <-served)
	})

	goShopping(t, s, g.URL(), func(tag string) {
		response, err := http.Post(g.AdminURL()+"/v1/invalidate", "application/json", strings.NewReader(fmt.Sprintf(`{"tags": [%q]}`, tag)))
		must(t, err)
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			t.Fatalf("the admin API answered %s", response.Status)
		}
	})
}
