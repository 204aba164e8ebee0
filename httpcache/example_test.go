package httpcache_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

func Example() {
	cache, err := larder.New(larder.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
	middleware, err := httpcache.New(cache, httpcache.Config{})
	if err != nil {
		log.Panic(err)
	}

	price := 10
	mux := http.NewServeMux()
	mux.HandleFunc("GET /products/{id}", func(w http.ResponseWriter, r *http.Request) {
		larder.Tag(r.Context(), "product:"+r.PathValue("id"))
		w.Header().Set("Cache-Control", "public, max-age=3600")
		fmt.Fprint(w, "price ", price)
	})
	handler := middleware.Handler(mux)

	get := func() {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/products/42", nil))
		fmt.Println(w.Header().Get("X-Cache"), w.Body)
	}
	get()
	get()
	price = 12
	if err := cache.Invalidate(context.Background(), "product:42"); err != nil {
		log.Panic(err)
	}
	get()
	// Output:
	// MISS price 10
	// HIT price 10
	// MISS price 12
}
