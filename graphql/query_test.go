package graphql_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/memstore"
)

const (
	price    = `{product(id: 1) {price}}`
	costs10  = `{"product":{"price":10}}`
	ann, bob = "Authorization: ann", "Authorization: bob"
)

func TestStatsByOperation(t *testing.T) {
	run(t, "reads are counted by name, and the names are bounded", everyMode, shop(), func(r *rig) {
		for range 3 {
			r.ask(`query Price {product(id: 1) {price}}`)
		}
		r.invalidate("Product:1")
		r.ask(`query Price {product(id: 1) {price}}`)
		if c := r.cache.Stats().Operations["Price"]; c.Hits != 2 || c.Misses != 2 || c.Reasons["cold"] != 1 || c.Reasons["invalidated"] != 1 {
			r.Errorf("counts: %+v", c)
		}
		for i := range 210 {
			r.ask(fmt.Sprintf(`query Q%d {product(id: 1) {price}}`, i))
		}
		if all := r.cache.Stats().Operations; len(all) != 201 || all["(other)"].Hits+all["(other)"].Misses != 11 {
			r.Errorf("%d names, and under the others %+v", len(all), all["(other)"])
		}
	})
}

func TestKey(t *testing.T) {
	run(t, "spelling does not split entries", everyMode, shop(), func(r *rig) {
		const want = `{"a":{"price":10},"b":{"price":20}}`
		r.post(`{"query":"query Q($a: ID!, $b: ID!) {a: product(id: $a) {price} b: product(id: $b) {price}}","variables":{"a":"1","b":"2"}}`).is("MISS", want)
		const respelt = "# note\nquery Q($b: ID! $a: ID!) {\n  a: product(id: $a) { price }, b: product(id: $b) { price } }"
		r.post(fmt.Sprintf(`{"variables": {"b": "\u0032", "a": "1"}, "operationName": "Q", "extensions": null, "query": %q}`, respelt)).is("HIT", want)
		r.get(url.Values{"query": {respelt}, "variables": {`{"b":"2","a":"1"}`}, "operationName": {""}}).is("HIT", want)
	})
	run(t, "whatever changes the answer does", everyMode, shop(), func(r *rig) {
		for _, label := range []string{"MISS", "HIT"} {
			r.ask(`{product(id: 1) {id price}}`).is(label, `{"product":{"id":"1","price":10}}`)
			r.ask(`{product(id: 1) {price id}}`).is(label, `{"product":{"price":10,"id":"1"}}`)
			r.ask(`{p: product(id: 1) {price id}}`).is(label, `{"p":{"price":10,"id":"1"}}`)
			r.ask(`query Same {product(id: 1) {price}}`).is(label, costs10)
			r.ask(`query Same {product(id: 2) {price}}`).is(label, `{"product":{"price":20}}`)
			const two = `{"query":"query A {product(id: 1) {price}} query B {product(id: 2) {id}}","operationName":"%s"}`
			r.post(fmt.Sprintf(two, "A")).is(label, costs10)
			r.post(fmt.Sprintf(two, "B")).is(label, `{"product":{"id":"2"}}`)
			for _, number := range []string{"9007199254740992", "9007199254740993"} {
				r.post(`{"query":"query($id: ID!) {product(id: $id) {id}}","variables":{"id":`+number+`}}`).is(label, `{"product":null}`)
			}
			r.post(`{"query":"`+price+`","extensions":{"a":1}}`).is(label, costs10)
			r.send("POST", "store=de", request(price)).is(label, costs10)
			r.ask(price, "Accept: application/graphql-response+json").is(label, costs10)
		}
	})
	run(t, "each customer sees their own prices", everyMode, shop(), func(r *rig) {
		for _, label := range []string{"MISS", "HIT"} {
			r.ask(`{product(id: 1) {mine}}`, ann).is(label, `{"product":{"mine":"ann"}}`)
			r.ask(`{product(id: 1) {mine}}`, bob).is(label, `{"product":{"mine":"bob"}}`)
		}
	})
	run(t, "queries that miss together share a call", everyMode, shop(), func(r *rig) {
		release := make(chan struct{})
		r.intercepting(func(http.ResponseWriter, *http.Request, string) bool { <-release; return false })
		var clients sync.WaitGroup
		for range 10 {
			clients.Go(func() { r.ask(price).is("MISS", costs10) })
		}
		synctest.Wait()
		close(release)
		clients.Wait()
		r.wasAsked(1)
	})
}

func TestRules(t *testing.T) {
	const public, user = httpcache.ScopePublic, httpcache.ScopeUser
	config := graphql.Config{Schema: []byte(schema), OriginHeaders: map[string]string{"X-Token": "secret"}, Rules: []rule{
		{Operation: "Home", Policy: larder.Long, Scope: public, EdgeMaxAge: 30 * time.Minute},
		{Field: "products", Policy: larder.Policy{MaxAge: 10 * time.Minute}},
		{Field: "product", Policy: anHour, Scope: public},
		{Field: "viewer", Scope: user},
		{Type: "Cart", Policy: larder.NoStore},
	}}
	run(t, "the strictest wins", servers, config, func(r *rig) {
		r.ask(`query Home {product(id: 1) {id}}`).has("ttl=3600", "Cache-Control: public, max-age=0, s-maxage=1800")
		r.ask(`query Home {products {id}}`).has("ttl=600", "Cache-Control: public, max-age=0, s-maxage=600")
		r.ask(`{product(id: 1) {mine} products {id}}`, ann).has("ttl=600", `"mine":"ann"`, "Cache-Control: private")
		for _, document := range []string{`query Home {cart {id}}`, `query Home {search {... on Cart {id}}}`, `query Home {clock}`} {
			r.ask(document, ann).is("BYPASS", "").has("detail=rule", "Cache-Control: private, no-store")
		}
		if q, _ := r.lastAsked(); q.Header.Get("X-Token") != "secret" {
			r.Errorf("the server was sent %v", q.Header)
		}
	})
	run(t, "a borrowed name gets nothing private", servers, config, func(r *rig) {
		r.ask(`query Home {product(id: 1) {mine}}`, ann).is("MISS", `{"product":{"mine":""}}`)
		r.ask(`query Home {product(id: 1) {mine}}`, bob).is("HIT", `{"product":{"mine":""}}`)
		for _, label := range []string{"MISS", "HIT"} {
			r.ask(`query Home {viewer}`, ann).is(label, `{"viewer":"ann"}`).has("Cache-Control: private")
			r.ask(`query Home {viewer}`, bob).is(label, `{"viewer":"bob"}`)
			r.ask(`query Home {viewer}`).is("BYPASS", `{"viewer":""}`)
		}
	})
	run(t, "nor from the context that outer middleware has filled", []mode{application}, config, func(r *rig) {
		type userKey struct{}
		client := r.client
		r.client = roundTripper(func(q *http.Request) (*http.Response, error) {
			return client.RoundTrip(q.WithContext(context.WithValue(q.Context(), userKey{}, "ann")))
		})
		for document, want := range map[string]any{`query Home {banner}`: nil, `{products {id}}`: "ann"} {
			r.ask(document, ann)
			if q, _ := r.lastAsked(); q.Context().Value(userKey{}) != want {
				r.Errorf("the resolvers of %s see the user %v", document, q.Context().Value(userKey{}))
			}
		}
	})
	run(t, "a root field that nothing covers is not cached", everyMode, shop(), func(r *rig) {
		for _, document := range []string{`{viewer}`, `{viewer product(id: 1) {id}}`, `{cart {items {id}}}`, `{search {... on Product {id}}}`} {
			r.ask(document)
			r.ask(document).is("BYPASS", "")
		}
	})
	run(t, "unless its header allows it, for no longer than the rules do", everyMode, shop(), func(r *rig) {
		r.addHeader("Cache-Control: max-age=7200")
		r.ask(`{viewer}`).is("MISS", "").has("ttl=7200")
		r.ask(`{viewer}`, ann).has(`"viewer":"ann"`)
		r.ask(`{viewer product(id: 1) {id}}`).is("MISS", "").has("ttl=3600")
	})
	run(t, "or a hint", everyMode, shop(), func(r *rig) {
		for _, label := range []string{"MISS", "HIT"} {
			r.ask(`{banner product(id: 1) {id}}`).is(label, "").has("ttl=30")
			r.ask(`{country}`, ann).is(label, `{"country":"ann"}`)
			r.ask(`{country}`, bob).is(label, `{"country":"bob"}`)
		}
		r.answerWith(200, `{"data":{"viewer":""},"extensions":{"cacheControl":{"version":1,"hints":[{"path":["viewer"],"maxAge":5}]}}}`)
		r.ask(`{viewer}`).is("MISS", "").has("ttl=5")
	})
	run(t, "no rule overrides no-store or a cookie", everyMode, shop(), func(r *rig) {
		for _, line := range []string{"Cache-Control: no-store", "Set-Cookie: a=1"} {
			r.addHeader(line)
			r.ask(price).is("BYPASS", costs10)
		}
	})
	run(t, "a resolver may tighten the policy", []mode{application}, shop(), func(r *rig) {
		r.intercepting(func(_ http.ResponseWriter, q *http.Request, _ string) bool {
			larder.SetPolicy(q.Context(), larder.Policy{MaxAge: time.Minute})
			larder.Tag(q.Context(), "own")
			return false
		})
		r.ask(price).is("MISS", costs10).has("ttl=60")
		r.invalidate("own")
		r.ask(price).is("MISS", costs10)
		r.ask(`{viewer}`).is("BYPASS", "")
	})
	run(t, "an operation rule that never matches is reported", everyMode, config, func(r *rig) {
		r.ask(`query HomePage {product(id: 1) {id}}`)
		advance(10 * time.Minute)
		r.logs("operations=[Home]")
	})
}

func TestErrors(t *testing.T) {
	const failed = `{"data":{"product":null},"errors":[{"message":"broken"}]}`
	config := shop()
	config.Rules[0].Policy = larder.Policy{MaxAge: time.Minute, StaleWhileRevalidate: time.Minute, StaleIfError: time.Hour}
	run(t, "they are not stored", everyMode, config, func(r *rig) {
		r.answerWith(200, failed, "Cache-Control: public, max-age=60")
		r.ask(price).is("BYPASS", "").has(failed, "detail=graphql-errors")
		r.intercepting(nil)
		r.ask(price).is("MISS", costs10)
	})
	run(t, "they do not replace good data", everyMode, config, func(r *rig) {
		r.ask(price)
		r.answerWith(200, failed)
		for range 2 {
			advance(time.Minute - 20*time.Second)
			r.ask(price).has(costs10)
		}
		r.ask(price).is("STALE", costs10)
		advance(time.Minute)
		r.ask(price).is("BYPASS", "").has(failed)
		r.answerWith(503, "down")
		r.ask(price).is("STALE", costs10)
	})
	run(t, "throttling allows stale", everyMode, config, func(r *rig) {
		r.ask(price)
		advance(5 * time.Minute)
		r.answerWith(200, `{"errors":[{"message":"slow down","extensions":{"code":"RATE_LIMITED"}}]}`, "Retry-After: 30")
		r.ask(price).is("STALE", costs10).has("detail=rate-limited")
		r.wasAsked(2)
	})
	run(t, "and feeds the budget", []mode{transport}, config, func(r *rig) {
		r.answerWith(200, `{"errors":[{"extensions":{"code":"THROTTLED"}}]}`, "Retry-After: 5")
		r.ask(price).has("THROTTLED")
		r.intercepting(nil)
		began := time.Now()
		if r.ask(price).is("MISS", costs10); time.Since(began) < 5*time.Second {
			r.Errorf("the next call was made after %v", time.Since(began))
		}
	})
	run(t, "a document that is refused for its additions is sent as it was written", everyMode, config, func(r *rig) {
		r.intercepting(func(w http.ResponseWriter, _ *http.Request, document string) bool {
			if document != price {
				io.WriteString(w, `{"errors":[{"message":"too complex"}],"data":null}`)
			}
			return document != price
		})
		for range 2 {
			r.ask(price).is("BYPASS", costs10).has("detail=graphql-verbatim")
		}
		r.wasAsked(3)
		r.logs("set verbatim")
		r.intercepting(nil)
		advance(time.Minute)
		r.ask(price).is("MISS", costs10)
	})
}

func TestSchemaFromTheOrigin(t *testing.T) {
	const introspection = `{"data":{"__schema":{"queryType":{"name":"Query"},"types":[
		{"kind":"OBJECT","name":"Query","fields":[{"name":"product","args":[],"type":{"kind":"OBJECT","name":"Product"}}]},
		{"kind":"OBJECT","name":"Product","fields":[{"name":"id","args":[],"type":{"kind":"SCALAR","name":"ID"}},{"name":"price","args":[],"type":{"kind":"SCALAR","name":"Int"}}]},
		{"kind":"SCALAR","name":"ID"},{"kind":"SCALAR","name":"Int"}]}}}`
	config := shop(rule{Field: "nothing", Policy: anHour})
	config.Schema = nil
	run(t, "type rules wait for it", everyMode, config, func(r *rig) {
		r.ask(price).is("BYPASS", costs10).has("detail=graphql-schema")
		r.logs("nothing is cached, since type rules need it")
		r.intercepting(func(w http.ResponseWriter, _ *http.Request, document string) bool {
			if strings.Contains(document, "__schema") {
				io.WriteString(w, introspection)
			}
			return strings.Contains(document, "__schema")
		})
		advance(5 * time.Second)
		r.ask(price)
		synctest.Wait()
		r.ask(price)
		r.ask(price).is("HIT", costs10)
		r.logs("have no field nothing")
		r.invalidate("Product:1")
		r.ask(price).is("MISS", costs10)
	})
	run(t, "an origin that does not answer holds requests up only once", servers, config, func(r *rig) {
		r.intercepting(func(_ http.ResponseWriter, q *http.Request, document string) bool {
			if strings.Contains(document, "__schema") {
				<-q.Context().Done()
			}
			return false
		})
		began := time.Now()
		r.ask(price, ann)
		if r.ask(price); time.Since(began) != 5*time.Second || r.asked[0].Header.Get("Authorization") != "" {
			r.Errorf("they took %v, and the schema was asked for with %v", time.Since(began), r.asked[0].Header)
		}
		advance(time.Minute)
	})
}

func persisted(document string) string {
	return fmt.Sprintf(`{"clientLibrary":{"name":"x"},"persistedQuery":{"version":1,"sha256Hash":"%x"}}`, sha256.Sum256([]byte(document)))
}

func TestPersistedQueries(t *testing.T) {
	hashOnly := url.Values{"extensions": {persisted(price)}}
	register := func(document string) string {
		return fmt.Sprintf(`{"query":%q,"extensions":%s}`, document, persisted(document))
	}
	run(t, "not found is never stored", everyMode, shop(), func(r *rig) {
		r.get(hashOnly).has("200 OK", `"message":"PersistedQueryNotFound"`, "PERSISTED_QUERY_NOT_FOUND", "no-store")
		r.post(register(price)).is("MISS", costs10)
		r.get(hashOnly).is("HIT", costs10)
		r.post(`{"extensions":`+persisted(price)+`}`).is("HIT", costs10)
		r.invalidate("Product:1")
		r.get(hashOnly).is("MISS", costs10)
		q, _ := r.lastAsked()
		if body, _ := io.ReadAll(q.Body); q.Method != "POST" || q.URL.RawQuery != "" || !strings.HasSuffix(string(body), `"extensions":{"clientLibrary":{"name":"x"}}}`) {
			r.Errorf("the server was sent %s %s %s", q.Method, q.URL, body)
		}
	})
	run(t, "a wrong hash or version is refused", everyMode, shop(), func(r *rig) {
		r.post(fmt.Sprintf(`{"query":"{viewer}","extensions":%s}`, persisted(price))).has("400 Bad Request", "SHA-256")
		r.post(strings.Replace(register(price), `"version":1`, `"version":2`, 1)).has("400 Bad Request")
		r.get(hashOnly).has("PersistedQueryNotFound")
		r.wasAsked(0)
	})
	run(t, "what is not cached is expanded too, but a mutation not by GET", everyMode, shop(rule{Type: "Cart", Policy: larder.NoStore}), func(r *rig) {
		const mutation, cart = `mutation {create {price}}`, `{cart {id}}`
		for document, want := range map[string]string{mutation: `{"create":{"price":30}}`, cart: `{"cart":{"id":""}}`} {
			r.post(register(document))
			r.post(`{"extensions":`+persisted(document)+`}`).is("BYPASS", want)
		}
		r.get(url.Values{"extensions": {persisted(mutation)}}).has("405", "Allow: POST")
		r.wasAsked(4)
	})
	forwarding := shop()
	forwarding.ForwardPersisted = true
	run(t, "they can be left to the origin", everyMode, forwarding, func(r *rig) {
		r.answerWith(200, `{"data":{"known":true}}`)
		r.get(hashOnly).is("BYPASS", `{"known":true}`)
	})
	t.Run("a fleet shares documents, answers and mutations", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			shared := memstore.New(1000)
			a, b := newRig(t, proxy, shop(), shared), newRig(t, proxy, shop(), shared)
			a.post(register(price)).is("MISS", costs10)
			synctest.Wait()
			b.get(hashOnly).is("HIT", costs10)
			b.ask(`mutation {setPrice(id: 1, price: 11) {price}}`)
			a.get(hashOnly).is("MISS", "")
		})
	})
}

func TestLimits(t *testing.T) {
	config := shop()
	config.MaxBodySize = 1 << 20
	run(t, "", everyMode, config, func(r *rig) {
		for body, want := range map[string]string{
			"[" + strings.Repeat("{},", 1000) + "{}]":                                                      "400",
			request(price + strings.Repeat(" ", 1<<20)):                                                    "413",
			request("{" + strings.Repeat("a ", 100_000) + "}"):                                             "400",
			request(strings.Repeat("{a", 10_000) + strings.Repeat("}", 10_000)):                            "400",
			"[" + request(strings.Repeat("{a", 10_000)+strings.Repeat("}", 10_000)) + "]":                  "400",
			`{"query":"{a}","variables":` + strings.Repeat(`{"a":`, 999) + "1" + strings.Repeat("}", 1000): "400",
		} {
			r.post(body).has(want, `{"errors":[{"extensions":{"code":"LIMIT_EXCEEDED"},"message":"`)
		}
		r.wasAsked(0)
		r.ask(price+strings.Repeat(" ", 500<<10)).is("MISS", costs10)
	})
}

func TestWhatCannotBeReadIsLeftToTheOrigin(t *testing.T) {
	run(t, "", everyMode, shop(), func(r *rig) {
		r.ask(price)
		for _, body := range []string{
			request("{product("), `{"query":1}`, `not JSON`, ``, `{"query":"` + price + `","Query":"{viewer}"}`, `{"query":"{a}","query":"{b}"}`,
			request("query A {a} query B {b}"), `{"query":"` + price + `","variables":{"a":1,"a":2}}`, request("{unknown}"),
		} {
			r.answerWith(400, `{"errors":[{"message":"mine"}]}`)
			r.post(body).is("BYPASS", "").has("400", "mine")
			q, _ := r.lastAsked()
			if sent, _ := io.ReadAll(q.Body); string(sent) != body || q.Method != "POST" || q.Header.Get("Content-Type") != "application/json" {
				r.Errorf("for %s the server was sent %s %s", body, q.Method, sent)
			}
		}
		for _, method := range []string{"GET", "OPTIONS", "PUT"} {
			r.send(method, "a=1", "").has("mine")
			if q, _ := r.lastAsked(); q.Method != method || q.URL.RequestURI() != "/graphql?a=1" {
				r.Errorf("for %s the server was sent %s %s", method, q.Method, q.URL)
			}
		}
		r.ask(price).is("HIT", costs10)
	})
}

func TestTransportInsideALoader(t *testing.T) {
	config := shop(rule{Field: "viewer", Policy: larder.Policy{Private: true, MaxAge: time.Hour}}, rule{Type: "Cart", Policy: larder.NoStore})
	for body, kept := range map[string]bool{
		request(price): true, request(`{product(id: 1) {price} banner unknown}`): true, "[" + request(price) + "]": true,
		request(`{viewer}`): false, request(`{cart {id}}`): false,
	} {
		run(t, body, []mode{transport}, config, func(r *rig) {
			r.intercepting(func(w http.ResponseWriter, _ *http.Request, document string) bool {
				if document == "" {
					io.WriteString(w, `[{"data":{}}]`)
				}
				return document == ""
			})
			page := larder.Define(r.cache, "page", larder.Long, func(ctx context.Context, _ int) (int, error) {
				q, _ := http.NewRequestWithContext(ctx, "POST", "http://shop.test/graphql", strings.NewReader(body))
				addLines(q.Header, []string{"Content-Type: application/json", ann})
				response, err := r.client.RoundTrip(q)
				if err != nil {
					return 0, err
				}
				return 0, response.Body.Close()
			})
			hits := func() bool {
				res, err := page.Get(r.Context(), 0)
				r.must(err)
				return res.Status == larder.Hit
			}
			if hits(); hits() != kept {
				r.Errorf("that the value is kept should be %v", kept)
			}
			if r.ask(setPrice); hits() {
				r.Error("the value has outlived a mutation")
			}
		})
	}
}

func TestCheck(t *testing.T) {
	for want, r := range map[string]rule{
		"one of operation, field and type":  {Field: "product", Type: "Product"},
		"written without its type":          {Field: "Query.product"},
		"have no field prodcut":             {Field: "prodcut"},
		"no object, interface or union Cat": {Field: "addToCart", Exempt: []string{"Cat"}},
		"is not one such as":                {Field: "remove", Invalidate: []string{"Product:{id"}},
		"cannot have an edge_max_age":       {Field: "viewer", Scope: httpcache.ScopeUser, Policy: anHour, EdgeMaxAge: time.Second},
		"need a max_age":                    {Field: "product", BrowserMaxAge: time.Second},
	} {
		config := shop(r)
		cache, _ := larder.New(larder.Config{Memory: 1 << 20})
		_, err := graphql.New(cache, config, httpcache.Config{})
		if cache.Close(); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "Rules[0]") {
			t.Errorf("the error is %v, want it to say %q", err, want)
		}
	}
}
