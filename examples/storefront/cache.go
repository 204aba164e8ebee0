package main

import (
	"net/http"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
)

// One vocabulary, for the pages that go out and for the calls that they are made of.
var (
	pagePolicy    = larder.Policy{MaxAge: 5 * time.Minute, StaleWhileRevalidate: time.Hour}
	productPolicy = larder.Long
	reviewsPolicy = larder.Policy{MaxAge: 30 * time.Minute, StaleIfError: 24 * time.Hour}
	cartPolicy    = larder.Policy{MaxAge: time.Minute}
)

// cachedClients returns the clients of the two APIs. A page gets the tags of every answer that it is
// made of, such as Product:1 or Cart:7, and a mutation invalidates what it returns: no code here names a tag.
func cachedClients(cache *larder.Cache) (commerce, reviews *http.Client, err error) {
	queries, err := graphql.NewTransport(cache, graphql.Config{Schema: []byte(schema), Rules: []graphql.Rule{
		{Type: "Product", Policy: productPolicy, Scope: httpcache.ScopePublic},
		{Type: "Cart", Policy: cartPolicy, Scope: httpcache.ScopeUser}, // a public page that read one would not be stored
	}}, httpcache.TransportConfig{Name: "commerce"})
	if err != nil {
		return nil, nil, err
	}
	calls, err := httpcache.NewTransport(cache, httpcache.TransportConfig{Name: "reviews", Policy: &reviewsPolicy})
	if err != nil {
		return nil, nil, err
	}
	return queries.Client(), calls.Client(), nil
}

// cachedPages puts the site behind the cache, which also makes its ETags and answers 304.
func cachedPages(cache *larder.Cache, deploy string, site http.Handler) (http.Handler, error) {
	public := func(path string) httpcache.Rule { // its handler is shown no cookie, so it cannot render anyone's cart
		return httpcache.Rule{Path: path, Policy: pagePolicy, Scope: httpcache.ScopePublic, Languages: languages, ESI: true,
			Vary: httpcache.Vary{Query: []string{}}}
	}
	pages, err := httpcache.New(cache, httpcache.Config{
		Deploy: deploy, // here it drops only pages; in larder.Config it would drop the APIs' answers too
		Rules: []httpcache.Rule{
			public("/{$}"),
			public("/products/"),
			{Path: "/visitor", Policy: cartPolicy, Scope: httpcache.ScopeUser, Languages: languages},
			{Path: "/cart/", Policy: larder.NoStore}, // or a write would invalidate the page that it redirects to
		},
	})
	if err != nil {
		return nil, err
	}
	return pages.Handler(site), nil
}
