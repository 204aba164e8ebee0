// Package graphql caches GraphQL queries, and invalidates them by the entities in their
// answers: as [Middleware] in front of any server, and as a [Transport] for a client.
//
// An answer has the tags of its types, such as "Product", of its entities, such as
// "Product:42", and of its root fields, such as "Query.products". A mutation
// invalidates the entities that it returns.
package graphql

import (
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

// Everything is the tag of every cached GraphQL answer.
const Everything = "larder:graphql"

// Config configures a Middleware or a Transport. With the zero Config, the origin's headers decide what is cached.
type Config struct {
	// Path is the endpoint's. By default a Middleware takes every request that it is
	// given, and a Transport those whose path ends in /graphql or /graphql.json.
	Path string

	// Schema is SDL, or the JSON of an introspection. By default the origin is asked for it.
	Schema []byte

	// Rules say what is cached. All that match apply, and the strictest wins.
	Rules []Rule

	// IDFields identify an object: a name such as "id", which is the default, or one type's such as "Product.sku".
	IDFields []string

	// Vary, Languages and OriginHeaders are as in an httpcache.Rule, for every operation.
	// Vary.Query is not used. A Transport keys on every header, and uses none of them.
	Vary          httpcache.Vary
	Languages     []string
	OriginHeaders map[string]string

	// Verbatim sends every document as the client wrote it, for an origin that allows only known ones.
	// Answers then have no tags of entities, and a mutation invalidates the types that it may return.
	Verbatim bool

	// ForwardPersisted leaves persisted queries to an origin that knows their hashes beforehand. They are not cached.
	ForwardPersisted bool

	// MaxBodySize limits a request, but for its uploaded files. The default is 8 MiB.
	MaxBodySize int64
	// MaxTokens and MaxDepth limit a document. The defaults are 100,000 and 200.
	MaxTokens, MaxDepth int
}

// A Rule applies to the operations that have its name, its root field or its type. It has one of the three.
type Rule struct {
	Operation, Field, Type string

	// Policy, BrowserMaxAge, EdgeMaxAge and Scope are as in an httpcache.Rule. A query is cached if a
	// Policy covers each of its root fields: by the operation's name, the field's, or the type that it returns.
	Policy                    larder.Policy
	BrowserMaxAge, EdgeMaxAge time.Duration
	Scope                     httpcache.Scope

	// Tags are given to the answers of queries. They may hold a root field's arguments, as in "shop:{input.id}".
	Tags []string
	// Invalidate lists such tags for a mutation, beyond the entities that it returns: "Product" when one
	// is created, and "Product:{id}" when one is deleted.
	Invalidate []string
	// Exempt lists the types that a mutation returns without having changed them.
	Exempt []string
}
