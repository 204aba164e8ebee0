//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
)

func graphQLTable() table {
	var rows []row
	for _, s := range []struct {
		name   string
		n      int
		growth float64
		shape  func(n int) operation
	}{
		{"fields", 200, linear, withFields},
		{"fragments", 100, linear, withSpreads},
		{"variables", 100, linear, withVariables},
		{"entities", 500, linear, withEntities},
		{"types in the schema", 200, flat, withTypes},
	} {
		rows = append(rows,
			row{"query hit, " + s.name, s.n, s.growth, func(t *trial, n int) func() { return s.shape(n).asked(t, "HIT") }, nil},
			row{"new query, " + s.name, s.n, s.growth, func(t *trial, n int) func() { return s.shape(n).asked(t, "MISS") }, nil})
	}
	return table{"GraphQL", fronts, rows}
}

// An operation is a query for products, with its schema and its answer.
// It selects ids and type names itself, so that the origin need not read what Larder adds.
type operation struct {
	types, declared, arguments, selected, fragments string
	variables                                       map[string]string
	// members follow each product's own in the answer.
	members  string
	products int
}

func withFields(n int) operation {
	return operation{products: 1, selected: strings.Join(numbered("f%d: title", n), " "), members: strings.Join(numbered(`,"f%d":"jam"`, n), "")}
}

func withSpreads(n int) operation {
	o := withFields(n)
	o.selected = strings.Join(numbered("...F%d", n), " ")
	o.fragments = strings.Join(numbered("fragment F%[1]d on Product { f%[1]d: title }", n), " ")
	return o
}

func withVariables(n int) operation {
	o := operation{products: 1, variables: map[string]string{}}
	o.declared = "(" + strings.Join(numbered("$v%d: ID", n), " ") + ")"
	o.arguments = "ids: [" + strings.Join(numbered("$v%d", n), " ") + "]"
	for _, name := range numbered("v%d", n) {
		o.variables[name] = "sku-" + name
	}
	return o
}

func withEntities(n int) operation { return operation{products: n} }

func withTypes(n int) operation {
	return operation{products: 1, types: extraTypes(n)}
}

func extraTypes(n int) string {
	return strings.Join(numbered("type T%d implements Node { id: ID! name: String owner: Node related(first: Int): [Product] }", n), "\n")
}

func (o operation) schema() []byte {
	return []byte(`interface Node { id: ID! }
type Product implements Node { id: ID! title: String }
type Query { products(page: Int, ids: [ID]): [Product] node(id: ID): Node }
` + o.types)
}

func (o operation) front(t *trial, origin http.Handler) front {
	config := graphql.Config{Path: "/graphql", Schema: o.schema(), Rules: []graphql.Rule{{Field: "products", Policy: larder.Long}}}
	switch t.column {
	case "Transport":
		return t.client(must(graphql.NewTransport(t.cache(), config, httpcache.TransportConfig{Base: inProcess{origin}})))
	case "gateway":
		return t.serve(origin, o.settings(t)).front()
	default:
		return handlerFront(must(graphql.New(t.cache(), config, httpcache.Config{})).Handler(origin))
	}
}

func (o operation) settings(t *trial) settings {
	return settings{"graphql": settings{
		"path": "/graphql", "schema": t.file(o.schema()), "rules": []settings{{"field": "products", "policy": "long"}},
	}}
}

// asked sends one document again and again, or a new one each time.
func (o operation) asked(t *trial, outcome string) func() {
	products := numbered(`{"__typename":"Product","id":"%d"`+o.members+"}", o.products)
	data := `{"data":{"products":[` + strings.Join(products, ",") + "]}}"
	ask := o.front(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		io.WriteString(w, data)
	}))
	query := fmt.Sprintf("query Products%s { products(page: PAGE %s) { __typename id %s } } %s", o.declared, o.arguments, o.selected, o.fragments)
	template := must(json.Marshal(map[string]any{"query": query, "variables": o.variables}))
	body, next := bytes.Replace(template, []byte("PAGE"), []byte("0"), 1), counter()
	post := func() *answer {
		r := must(http.NewRequest(http.MethodPost, site+"/graphql", bytes.NewReader(body)))
		r.Header.Set("Content-Type", "application/json")
		return ask(r)
	}
	t.want("the answer", post().body.String(), data)
	return func() {
		if outcome == "MISS" {
			body = bytes.Replace(template, []byte("PAGE"), fmt.Append(nil, next()), 1)
		}
		t.expect(post(), outcome, len(data))
	}
}
