package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/webhook"
)

// newService returns the GraphQL service with all of its caching. The layers in front of it are in larder.yaml.
func newService(cache *larder.Cache, backendURL, webhookSecret string) (http.Handler, error) {
	// Every call to the backend, from every node, spends the quota. Products get only a part of it, so that in a sale
	// some is left for carts. A shopper is told to come back rather than kept waiting.
	quota, quotaErr := budget.New(cache, budget.Config{Name: "backend", Requests: 150, Per: 30 * time.Second, MaxWait: 5 * time.Second})
	part, partErr := budget.New(cache, budget.Config{Name: "products", Requests: 120, Per: 30 * time.Second, MaxWait: 5 * time.Second})
	if err := errors.Join(quotaErr, partErr); err != nil {
		return nil, err
	}
	api := &backend{backendURL, &http.Client{Transport: quota.Transport(http.DefaultTransport)}}

	shared := larder.Policy{MaxAge: time.Hour, StaleWhileRevalidate: 23 * time.Hour, NotFoundMaxAge: time.Minute}
	s := &shop{
		backend:  api,
		config:   larder.Define(cache, "store config", shared, api.storeConfig),
		product:  larder.Define(cache, "product", shared, api.product, larder.Options[int, product]{Budget: part}),
		customer: larder.Define(cache, "customer", larder.Policy{MaxAge: 5 * time.Minute, Private: true}, api.customer),
	}

	// The middleware tells the gateway which values each answer was made of, and if any was stale.
	answers, answersErr := graphql.New(cache, graphql.Config{Schema: []byte(schemaText), Rules: []graphql.Rule{
		{Field: "addToCart", Exempt: []string{"Product"}},
	}}, httpcache.Config{})

	// Set drops every answer that had the old price, in every layer. Unlike an invalidation, it leaves the new one
	// to serve when a sale has used up the quota.
	setPrice := func(ctx context.Context, event *webhook.Event) (webhook.Change, error) {
		var p product
		if err := json.Unmarshal(event.Payload, &p); err != nil {
			return webhook.Change{}, err
		}
		return webhook.Change{}, s.product.Set(ctx, p.ID, p)
	}
	prices, pricesErr := webhook.New(cache, webhook.Config{
		Kind: webhook.Shopify, Secrets: []string{webhookSecret}, Events: map[string]webhook.Rule{"products/update": {Func: setPrice}},
	})
	if err := errors.Join(s.config.Err(), s.product.Err(), s.customer.Err(), answersErr, pricesErr); err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.Handle("/graphql", answers.Handler(executor(s.resolve)))
	mux.Handle("/hooks/prices", prices)
	return mux, nil
}
