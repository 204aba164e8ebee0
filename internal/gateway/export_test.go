package gateway

import (
	"net/http"
	"sync/atomic"

	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/engine"
)

// CountHandled counts the requests that reach net/http. It must be called before Serve.
func (g *Gateway) CountHandled() *atomic.Int64 {
	count, next := new(atomic.Int64), g.server.Handler
	g.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count.Add(1)
		next.ServeHTTP(w, r)
	})
	return count
}

// Caching returns what the middleware would be given.
func (c *Config) Caching() httpcache.Config {
	origins, _ := c.origins()
	return c.caching(origins)
}

// GraphQL returns what the GraphQL middleware would be given.
func (c *Config) GraphQL() (graphql.Config, httpcache.Config) {
	origins, _ := c.origins()
	config, settings, _ := c.graphqlCaching(origins)
	return config, settings
}

// Holdings returns how many spaces and budgets the cache has.
func (g *Gateway) Holdings() (spaces, budgets int) { return engine.Of(g.cache).Holdings() }

// Stats returns the cache's.
func (g *Gateway) Stats() engine.Stats { return engine.Of(g.cache).Stats() }

// CDNs returns those of the file.
func (c *Config) CDNs() []edge.CDN { return c.file.edge.cdns }
