package edge_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/httpcache"
)

// A CDN of one's own. The packages under this one each return their vendor's.
func Example() {
	cache, err := larder.New(larder.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
	var purged sync.Map
	edges, err := edge.New(cache, edge.CDN{
		Name:    "my CDN",
		Headers: edge.Headers{Tags: "Surrogate-Key", Separator: " ", MaxTags: 100, Control: "Surrogate-Control"},
		Limits:  edge.Limits{Batch: 100},
		Purge: func(_ context.Context, tags []string, _ bool) error {
			for _, tag := range tags {
				purged.Store(tag, true)
			}
			return nil
		},
	})
	if err != nil {
		log.Panic(err)
	}
	pages, err := httpcache.New(cache, httpcache.Config{Edge: edges, Rules: []httpcache.Rule{{
		Path: "/products/{id}", Policy: larder.Policy{MaxAge: time.Hour}, EdgeMaxAge: time.Hour,
		Scope: httpcache.ScopePublic, Tags: []string{"product:{id}"},
	}}})
	if err != nil {
		log.Panic(err)
	}
	ctx := context.Background()
	if err := edges.Flush(ctx); err != nil { // the first purge, which is of everything
		log.Panic(err)
	}
	purged.Clear()

	w := httptest.NewRecorder()
	pages.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "tea") })).
		ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/products/42", nil))
	fmt.Println("Surrogate-Control:", w.Header().Get("Surrogate-Control"))

	if err := cache.Invalidate(ctx, "product:42"); err != nil {
		log.Panic(err)
	}
	if err := edges.Flush(ctx); err != nil {
		log.Panic(err)
	}
	for tag := range strings.FieldsSeq(w.Header().Get("Surrogate-Key")) {
		if _, ok := purged.Load(tag); ok {
			fmt.Println("the page has been purged")
			break
		}
	}
	// Output:
	// Surrogate-Control: max-age=3600, stale-while-revalidate=0, stale-if-error=0
	// the page has been purged
}
