package conformance

import (
	"testing"

	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
)

var yogaTransport = setup{"Yoga by the Transport", func(t *testing.T, cacheControl string) rig {
	direct := endpointAt(t, startYoga(t, cacheControl))
	transport, err := graphql.NewTransport(newCache(t), shopConfig, httpcache.TransportConfig{Base: direct.client.Transport})
	must(t, err)
	return rig{direct, endpoint{direct.url, transport.Client()}}
}}

func TestMutationsInvalidateWhatTheyChange(t *testing.T) {
	const (
		node    = `{ node(id: 1) { ... on Product { name maker { name } } } }`
		search  = `{ search(text: "e") { ... on Product { id: name } ... on Maker { name } } }`
		list    = `{ products { totalCount edges { node { name } } } }`
		jam     = `{ product(id: 2) { name } }`
		missing = `{ product(id: "oats") { name } }`
	)
	each(t, []setup{yogaGateway, gqlgenGateway, gqlgenMiddleware, yogaTransport}, func(t *testing.T, s setup) {
		e := s.start(t, "").cached
		e.wantStored(t, node, `{"node":{"name":"Tea","maker":{"name":"Acme"}}}`)
		e.wantStored(t, search, `{"search":[{"id":"Tea"},{"name":"Acme"}]}`)
		e.wantStored(t, jam, `{"product":{"name":"Jam"}}`)
		e.wantStored(t, missing, `{"product":null}`)

		e.want(t, `mutation { rename(id: 1, name: "Mate") { price } }`, "BYPASS", `{"rename":{"price":3}}`)
		e.wantStored(t, node, `{"node":{"name":"Mate","maker":{"name":"Acme"}}}`)
		e.wantStored(t, search, `{"search":[{"id":"Mate"},{"name":"Acme"}]}`)
		e.want(t, jam, "HIT", `{"product":{"name":"Jam"}}`)

		e.wantStored(t, list, `{"products":{"totalCount":2,"edges":[{"node":{"name":"Mate"}},{"node":{"name":"Jam"}}]}}`)
		e.want(t, `mutation { deleteProduct(id: 2) }`, "BYPASS", `{"deleteProduct":true}`)
		e.wantStored(t, jam, `{"product":null}`)
		e.wantStored(t, list, `{"products":{"totalCount":1,"edges":[{"node":{"name":"Mate"}}]}}`)
		e.want(t, node, "HIT", `{"node":{"name":"Mate","maker":{"name":"Acme"}}}`)

		e.want(t, `mutation { createProduct(name: "Oats") { price } }`, "BYPASS", `{"createProduct":{"price":1}}`)
		e.wantStored(t, missing, `{"product":{"name":"Oats"}}`)
		e.wantStored(t, list, `{"products":{"totalCount":2,"edges":[{"node":{"name":"Mate"}},{"node":{"name":"Oats"}}]}}`)
	})
}
