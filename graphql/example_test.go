package graphql_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
)

// A mutation drops every answer that had the product which it returns.
func Example() {
	cache, err := larder.New(larder.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
	middleware, err := graphql.New(cache, graphql.Config{
		Schema: []byte("type Query {product(id: ID!): Product} type Mutation {discount(id: ID!): Product} type Product {id: ID!, price: Int}"),
		Rules:  []graphql.Rule{{Type: "Product", Policy: larder.Long, Scope: httpcache.ScopePublic}},
	}, httpcache.Config{})
	if err != nil {
		log.Panic(err)
	}

	// This stands for any GraphQL server, such as gqlgen's.
	price := 10
	handler := middleware.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		field := "product"
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "discount") {
			field, price = "discount", 8
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"data":{%q:{"__typename":"Product","id":"42","price":%d}}}`, field, price)
	}))

	send := func(document string) {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/graphql", strings.NewReader(`{"query": "`+document+`"}`))
		r.Header.Set("Content-Type", "application/json")
		handler.ServeHTTP(w, r)
		fmt.Println(w.Header().Get("X-Cache"), w.Body)
	}
	const query = "{product(id: 42) {__typename id price}}"
	send(query)
	send(query)
	send("mutation {discount(id: 42) {__typename id price}}")
	send(query)
	// Output:
	// MISS {"data":{"product":{"__typename":"Product","id":"42","price":10}}}
	// HIT {"data":{"product":{"__typename":"Product","id":"42","price":10}}}
	// BYPASS {"data":{"discount":{"__typename":"Product","id":"42","price":8}}}
	// MISS {"data":{"product":{"__typename":"Product","id":"42","price":8}}}
}
