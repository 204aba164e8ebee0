// Package shop is a small gqlgen server. yoga.mjs serves the same schema and data.
package shop

//go:generate go tool gqlgen generate

import (
	"net/http"

	"github.com/99designs/gqlgen/graphql/handler"
	"github.com/99designs/gqlgen/graphql/handler/extension"
	"github.com/99designs/gqlgen/graphql/handler/transport"
)

// New returns a shop with data of its own. It has no persisted queries.
func New() http.Handler {
	server := handler.New(NewExecutableSchema(Config{Resolvers: newStock()}))
	server.AddTransport(transport.Websocket{})
	server.AddTransport(transport.SSE{})
	server.AddTransport(transport.MultipartMixed{})
	server.AddTransport(transport.Options{})
	server.AddTransport(transport.GET{})
	server.AddTransport(transport.POST{})
	server.AddTransport(transport.MultipartForm{})
	server.Use(extension.Introspection{})
	return server
}
