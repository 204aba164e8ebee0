package gqldoc

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

// shop is valid, and has ids of several shapes, ids on only some members, and ids that cannot be selected.
const shop = `
type Query {
  product(id: ID, ids: [ID], input: Filter, note: String): Product
  products: ProductConnection
  node(id: ID): Node
  search: [Result]
  named: [Named]
  shop: Shop
  version: String
  self: Query
}
type Mutation { save(input: Filter): Product }
type Subscription { changed: Product }
input Filter { id: ID, and: [Filter] }
scalar JSON
interface Node { id: ID! }
interface Named { name: String }
interface Loose { id: ID }
type Product implements Node & Named { id: ID!, sku: String, name: String, meta: JSON, brand: Brand, related: [Result] }
type Brand implements Node & Named { id: ID!, name: String, products: ProductConnection }
type Page implements Named & Loose { id: ID, name: String, parent: Loose }
type Post implements Loose { id: ID!, author: Named }
type Tag implements Named { id: String, name: String }
type Shop implements Named { name: String, owner: Node }
type Vault { id(key: String!): ID, name: String }
type Bundle { id: [ID], name: String }
type ProductConnection { edges: [ProductEdge], total: Int }
type ProductEdge { node: Product }
union Result = Product | Brand | Page | Post | Tag | Shop | Vault | Bundle
`

func mustSchema(tb testing.TB, text string) *Schema {
	tb.Helper()
	s, err := ParseSchema([]byte(text))
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

func schemaless(ids ...string) *Options {
	if ids == nil {
		ids = []string{"id"}
	}
	return &Options{IDFields: ids, MaxTokens: 100_000, MaxDepth: 100}
}

func withSchema(tb testing.TB, sdl string, ids ...string) *Options {
	tb.Helper()
	options := schemaless(ids...)
	options.Schema = mustSchema(tb, sdl)
	return options
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func mustAnalyse(t fataler, document string, options *Options) *Operation {
	t.Helper()
	o, err := Analyse(document, "", options)
	if err != nil {
		t.Fatalf("%v: %s", err, document)
	}
	return o
}

// Tests write ~ for the prefix of an operation's aliases, which is random.

func (o *Operation) expand(s string) []byte {
	return []byte(strings.ReplaceAll(s, "~", string(o.aliases.prefix)))
}

func (o *Operation) short() string {
	return strings.ReplaceAll(o.Augmented, string(o.aliases.prefix), "~")
}

func isLimit(err error) bool {
	_, ok := errors.AsType[*LimitError](err)
	return ok
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func nest(open, inner, closing string, n int) string {
	return strings.Repeat(open, n) + inner + strings.Repeat(closing, n)
}
