package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
)

func TestMesh(t *testing.T) {
	larder := testserver.BuildLarder(t)

	t.Run("every layer", func(t *testing.T) {
		t.Parallel()
		s := settings{larder: larder, varnishd: installed("varnishd"), redisServer: installed("redis-server")}
		if s.varnishd == "" || s.redisServer == "" {
			t.Fatal("needs varnishd and redis-server; scripts/test installs them")
		}
		r := start(t, s)
		t.Run("store configuration is shared", func(t *testing.T) { r.in(t).testStoreConfig() })
		t.Run("a country is per user", func(t *testing.T) { r.in(t).testCountry() })
		t.Run("add-to-cart reuses the product", func(t *testing.T) { r.in(t).testAddToCart() })
		t.Run("a webhook updates one product", func(t *testing.T) { r.in(t).testWebhook() })
		t.Run("the server", func(t *testing.T) { r.in(t).testServer() })
		t.Run("flash sale", func(t *testing.T) { r.in(t).testSale() }) // last, since it uses up the quota
	})

	t.Run("without Varnish or Redis", func(t *testing.T) {
		t.Parallel()
		r := start(t, settings{larder: larder})
		r.expect(r.query(r.front, "", priceOf(1)), "MISS", priced(1000))
		r.expect(r.query(r.front, "", priceOf(1)), "HIT", priced(1000))
		r.setPrice(1, 500)
		r.expect(r.query(r.front, "", priceOf(1)), "", priced(500))
	})
}

func (r *rig) testStoreConfig() {
	const document, body = "{storeConfig {currency}}", `{"data":{"storeConfig":{"currency":"EUR"}}}`
	r.expect(r.query(r.front, "ann", document), "MISS", body)
	// Varnish is purged as the gateway starts, so it may take a second try to see one copy go to everyone.
	testserver.Await(r.t, "one copy in Varnish for everyone", func() error {
		ann := r.held("ann", document, body)
		if bob, guest := r.query(r.front, "bob", document), r.query(r.front, "", document); bob.copy() != ann || guest.copy() != ann {
			return fmt.Errorf("ann has %s; bob got %v, and a guest %v", ann, bob, guest)
		}
		return nil
	})
	// What Varnish adds to a request is in the gateway's key, so it has another entry for requests that come straight to it.
	r.query(r.gateway, "ann", document)
	for _, user := range []string{"bob", ""} {
		r.expect(r.query(r.gateway, user, document), "HIT", body)
		r.expect(r.query(r.service, user, document), "", body)
	}
	r.expectCalls("GET /store", 1)
}

func (r *rig) testCountry() {
	const document = "{customer {country}}"
	customers := map[string]string{"ann": `{"data":{"customer":{"country":"NZ"}}}`, "bob": `{"data":{"customer":{"country":"DE"}}}`}
	for _, xCache := range []string{"MISS", "HIT", "HIT"} { // the gateway's
		for user, body := range customers {
			got := r.query(r.front, user, document)
			if r.expect(got, xCache, body); got.copy() != "" || !strings.Contains(got.header.Get("Cache-Control"), "private") {
				r.t.Errorf("Varnish has kept %s's country, or may: %v", user, got)
			}
		}
	}
	for _, layer := range []string{r.front, r.gateway, r.service} {
		for user, body := range customers {
			r.expect(r.query(layer, user, document), "", body)
			// Beside a public field, it is still one user's.
			if got := r.query(layer, user, "{customer {country} storeConfig {name}}"); !strings.HasPrefix(got.body, strings.TrimSuffix(body, "}}")) {
				r.t.Errorf("%s got %v", user, got)
			}
		}
		if got := r.query(layer, "", document); !strings.Contains(got.body, `"customer":null`) || !strings.Contains(got.body, "UNAUTHENTICATED") {
			r.t.Errorf("a guest got %v", got)
		}
	}
	r.expectCalls("GET /customer", len(customers))
}

func (r *rig) testAddToCart() {
	r.held("", priceOf(1), priced(1000))
	r.query(r.gateway, "", priceOf(1))
	for _, quantity := range []int{1, 2} {
		for _, user := range []string{"ann", "bob"} {
			r.expect(r.addToCart(user, 1), "BYPASS", fmt.Sprintf(`{"data":{"addToCart":{"quantity":%d,"product":{"price":1000}}}}`, quantity))
		}
	}
	r.expect(r.query(r.gateway, "", priceOf(1)), "HIT", priced(1000))
	r.expectCalls("POST /cart/1", 4)
	r.expectCalls("GET /products/1", 1)
}

func (r *rig) testWebhook() {
	const changed, other = 2, 3
	price := 1000
	r.query(r.gateway, "", priceOf(other))
	// Again if a repeat of the first purge, which is of everything, came in between.
	testserver.Await(r.t, "a change that leaves the other product in Varnish", func() error {
		before := r.held("", priceOf(other), priced(1000))
		r.held("", priceOf(changed), priced(price))
		r.query(r.gateway, "", priceOf(changed))
		r.expect(r.query(r.gateway, "", priceOf(changed)), "HIT", priced(price))

		price++
		r.setPrice(changed, price)
		r.expect(r.query(r.gateway, "", priceOf(changed)), "", priced(price))
		r.expect(r.query(r.service, "", priceOf(changed)), "", priced(price))
		r.held("", priceOf(changed), priced(price))
		if after := r.query(r.front, "", priceOf(other)); after.copy() != before {
			return fmt.Errorf("it was %s, and is %v", before, after)
		}
		return nil
	})
	r.expect(r.addToCart("ann", changed), "", fmt.Sprintf(`{"data":{"addToCart":{"quantity":1,"product":{"price":%d}}}}`, price))
	r.expect(r.query(r.gateway, "", priceOf(other)), "HIT", priced(1000))
	r.expectCalls(fmt.Sprint("GET /products/", other), 1)

	if got := r.send(http.MethodPost, r.front+"/hooks/prices", "", "application/json", `{"id": 3, "price": 1}`); got.status != http.StatusUnauthorized {
		r.t.Errorf("an unsigned webhook got %v", got)
	}
}

func (r *rig) testServer() {
	r.expect(r.query(r.front, "", `{tea: product(id: 1) {name @skip(if: true) ...ids} tea: product(id: 1) {... {price}}} fragment ids on Product {id __typename}`),
		"", `{"data":{"tea":{"id":"1","__typename":"Product","price":1000}}}`)
	r.expect(r.query(r.front, "", `{a: product(id: 0) {id} b: product(id: "../store") {id}}`), "", `{"data":{"a":null,"b":null}}`)
	if got := r.query(r.front, "", "{tea}"); got.status != http.StatusBadRequest || !strings.Contains(got.body, `Cannot query field \"tea\"`) {
		r.t.Errorf("an unknown field got %v", got)
	}
	if got := r.addToCart("", 1); !strings.Contains(got.body, "UNAUTHENTICATED") {
		r.t.Errorf("a guest's add-to-cart got %v", got)
	}
}
