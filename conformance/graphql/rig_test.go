package conformance

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/conformance/graphql/shop"
	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
)

// This file sets Larder in front of the shops, and asks them things.

// shopRules and shopConfig say the same.
const shopRules = `
graphql:
  rules:
    - {type: Product, max_age: 1h, scope: public}
    - {type: Maker, max_age: 1h, scope: public}
    - {field: __type, max_age: 1h, scope: public}
    - {field: createProduct, invalidate: [Product]}
    - {field: deleteProduct, invalidate: ["Product:{id}"]}
`

var shopConfig = graphql.Config{Rules: []graphql.Rule{
	{Type: "Product", Policy: larder.Policy{MaxAge: time.Hour}, Scope: httpcache.ScopePublic},
	{Type: "Maker", Policy: larder.Policy{MaxAge: time.Hour}, Scope: httpcache.ScopePublic},
	{Field: "__type", Policy: larder.Policy{MaxAge: time.Hour}, Scope: httpcache.ScopePublic},
	{Field: "createProduct", Invalidate: []string{"Product"}},
	{Field: "deleteProduct", Invalidate: []string{"Product:{id}"}},
}}

// A rig is a new shop, and the same shop through Larder.
type rig struct{ direct, cached endpoint }

// A setup starts a rig, whose shop gives every response the Cache-Control, unless that is empty.
type setup struct {
	name  string
	start func(t *testing.T, cacheControl string) rig
}

var (
	yogaGateway = setup{"Yoga behind the gateway", func(t *testing.T, cacheControl string) rig {
		return behindGateway(t, startYoga(t, cacheControl))
	}}
	gqlgenGateway = setup{"gqlgen behind the gateway", func(t *testing.T, cacheControl string) rig {
		return behindGateway(t, serve(t, newGqlgen(cacheControl)))
	}}
	gqlgenMiddleware = setup{"gqlgen in the middleware", func(t *testing.T, cacheControl string) rig {
		middleware, err := graphql.New(newCache(t), shopConfig, httpcache.Config{})
		must(t, err)
		server := newGqlgen(cacheControl)
		return rig{endpointAt(t, serve(t, server)), endpointAt(t, serve(t, middleware.Handler(server)))}
	}}
	everySetup = []setup{yogaGateway, gqlgenGateway, gqlgenMiddleware}
)

func each(t *testing.T, setups []setup, test func(*testing.T, setup)) {
	t.Parallel()
	for _, s := range setups {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

func startYoga(t *testing.T, cacheControl string) string {
	return startScript(t, "yoga.mjs", cacheControl).line(t)
}

func newGqlgen(cacheControl string) http.Handler {
	server := shop.New()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if cacheControl != "" {
			w.Header().Set("Cache-Control", cacheControl)
		}
		server.ServeHTTP(w, r)
	})
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func behindGateway(t *testing.T, origin string) rig {
	return rig{endpointAt(t, origin), endpointAt(t, startGateway(t, "origin: "+origin+shopRules))}
}

func newCache(t *testing.T) *larder.Cache {
	cache, err := larder.New(larder.Config{Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { cache.Close() })
	return cache
}

type endpoint struct {
	url    string
	client *http.Client
}

// endpointAt gives each its own connections, since closing an httptest.Server closes those of the default client.
func endpointAt(t *testing.T, base string) endpoint {
	client := &http.Client{Transport: new(http.Transport)}
	t.Cleanup(client.CloseIdleConnections)
	return endpoint{base + "/graphql", client}
}

const mediaJSON = "application/json"

// request returns the JSON that sends a document.
func request(document string) string {
	body, _ := json.Marshal(map[string]string{"query": document})
	return string(body)
}

// post requires status 200, and leaves the body to be read.
func (e endpoint) post(t *testing.T, contentType, accept, body string) *http.Response {
	t.Helper()
	r, err := http.NewRequestWithContext(patience(t), http.MethodPost, e.url, strings.NewReader(body))
	must(t, err)
	r.Header.Set("Content-Type", contentType)
	r.Header.Set("Accept", accept)
	response, err := e.client.Do(r)
	must(t, err)
	t.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%.200s: status %d: %s", body, response.StatusCode, readAll(t, response.Body))
	}
	return response
}

// want sends a document, and requires the data of its answer and its X-Cache.
func (e endpoint) want(t *testing.T, document, xCache, data string) {
	t.Helper()
	wantResponse(t, e.post(t, mediaJSON, mediaJSON, request(document)), xCache, `{"data":`+data+`}`)
}

func wantResponse(t *testing.T, response *http.Response, xCache, body string) {
	t.Helper()
	if got := readAll(t, response.Body); got != body || response.Header.Get("X-Cache") != xCache {
		t.Fatalf("got %s %.300s (%s)\nwant %s %.300s", response.Header.Get("X-Cache"), got, response.Header.Get("Cache-Status"), xCache, body)
	}
}

// wantStored requires a miss and then a hit.
func (e endpoint) wantStored(t *testing.T, document, data string) {
	t.Helper()
	e.want(t, document, "MISS", data)
	e.want(t, document, "HIT", data)
}

func readAll(t *testing.T, r io.Reader) string {
	t.Helper()
	body, err := io.ReadAll(r)
	must(t, err)
	return string(body)
}
