package admin_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/admin"
)

func ExampleHandler() {
	cache, err := larder.New(larder.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
	product := larder.Define(cache, "product", larder.Long, func(ctx context.Context, id string) (string, error) {
		larder.Tag(ctx, "product:"+id)
		fmt.Println("loading", id)
		return "a kettle", nil
	})

	// An application serves this on a port of its own, away from its public routes.
	server := httptest.NewServer(admin.Handler(cache, admin.Config{Token: "a long random string"}))
	defer server.Close()

	ctx := context.Background()
	_, _ = product.Get(ctx, "42")
	_, _ = product.Get(ctx, "42")

	request, _ := http.NewRequest(http.MethodPost, server.URL+"/v1/invalidate", strings.NewReader(`{"tags": ["product:42"]}`))
	request.Header.Set("Authorization", "Bearer a long random string")
	response, err := server.Client().Do(request)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer response.Body.Close()
	io.Copy(os.Stdout, response.Body)

	_, _ = product.Get(ctx, "42")
	// Output:
	// loading 42
	// {"all":false,"tags":1,"urls":0}
	// loading 42
}
