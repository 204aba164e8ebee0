package browsertest

import (
	"context"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

func TestShoppersBehindTheMiddleware(t *testing.T) {
	cache, err := larder.New(larder.Config{})
	must(t, err)
	t.Cleanup(func() { cache.Close() })
	s := newShop()
	// No rule has the product's tag: the page can only inherit it from here.
	price := larder.Define(cache, "price", larder.Long, func(ctx context.Context, id string) (int64, error) {
		larder.Tag(ctx, "product:"+id)
		return s.price.Load(), nil
	})
	s.lookUp = func(ctx context.Context, id string) (int64, error) {
		result, err := price.Get(ctx, id)
		return result.Value, err
	}
	middleware, err := httpcache.New(cache, httpcache.Config{Rules: []httpcache.Rule{
		{Path: "/products/{id}", Policy: larder.Long, Scope: httpcache.ScopePublic, ESI: true},
		{Path: "/cart", Policy: larder.Policy{MaxAge: time.Hour}, Scope: httpcache.ScopeUser},
	}})
	must(t, err)
	server := httptest.NewServer(middleware.Handler(s.routes()))
	t.Cleanup(server.Close)

	goShopping(t, s, server.URL, func(tag string) { must(t, cache.Invalidate(t.Context(), tag)) })
}
