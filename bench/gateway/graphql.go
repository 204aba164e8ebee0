//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
)

const graphqlPath = "/graphql"

// larderGraphQLConfig says what yoga/server.mjs tells its cache: an hour, for everyone. The schema is introspected.
const larderGraphQLConfig = `graphql:
  rules:
    - {field: product, max_age: 1h, scope: public}
    - {field: products, max_age: 1h, scope: public}
`

var graphqlHeaders = []header{{"Content-Type", "application/json"}, {"Accept", "application/graphql-response+json, application/json"}}

// An operation is a document, and its variables for each of a scenario's answers.
type operation struct {
	name, document string
	variables      func(answer int) map[string]any
}

func byProduct(answer int) map[string]any { return map[string]any{"id": strconv.Itoa(answer)} }

const productDocument = `query Product($id: ID!) {
  product(id: $id) {
    id
    title
    description
    available
    price { amount currency }
    image { url width height }
    variants { id title available price { amount currency } }
  }
}`

// longDocument is a page's query as a client assembles it, from a fragment for each component.
func longDocument() string {
	var spreads, fragments []byte
	for i := 0; len(spreads)+len(fragments) < 10*kib; i++ {
		spreads = fmt.Appendf(spreads, "    ...Component%d\n", i)
		fragments = fmt.Appendf(fragments, `
fragment Component%d on Product {
  id
  title
  heading%[1]d: title
  description
  price { amount currency }
  image { url width height }
  variants { id title available price { amount currency } }
}
`, i)
	}
	return fmt.Sprintf("query Page($id: ID!) {\n  product(id: $id) {\n%s  }\n}\n%s", spreads, fragments)
}

func graphqlHitScenarios() []scenario {
	return []scenario{
		{name: "gql-hit", title: "GraphQL, POST hits", urls: 100, graphql: &operation{"Product", productDocument, byProduct}},
		{name: "gql-10k", title: "GraphQL, POST hits, 10 KB query", urls: 500, graphql: &operation{"Page", longDocument(), byProduct}},
	}
}

func graphqlMissScenarios() []scenario {
	// It selects no id, so each cache must add them and take them out again.
	const document = `query Listing($page: Int!, $visit: String) {
  products(first: 1000, page: $page, visit: $visit) { title available price { amount currency } }
}`
	variables := func(answer int) map[string]any { return map[string]any{"page": answer, "visit": newnessSlot} }
	return []scenario{{name: "gql-miss", title: "GraphQL, misses, 1,000 entities", urls: 10, newEvery: 1, graphql: &operation{"Listing", document, variables}}}
}

// requests asks the origin for each answer, which every server must then give byte for byte.
func (o *operation) requests(ctx context.Context, origin *process, answers int) ([]request, error) {
	client := newClient(false)
	defer client.CloseIdleConnections()
	requests := make([]request, answers)
	for i := range requests {
		posted, err := json.Marshal(map[string]any{"operationName": o.name, "query": o.document, "variables": o.variables(i)})
		if err != nil {
			return nil, err
		}
		requests[i] = request{posted: posted, headers: graphqlHeaders, wantStatus: http.StatusOK}
		if requests[i].answered, err = askOrigin(ctx, client, origin.addr, requests[i]); err != nil {
			return nil, origin.explain(err)
		}
	}
	return requests, nil
}

func askOrigin(ctx context.Context, client *http.Client, addr string, r request) ([]byte, error) {
	req, err := r.toHTTP(ctx, addr)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(resp.Body)
	if err == nil && (!bytes.HasPrefix(body, []byte(`{"data":{`)) || bytes.Contains(body, []byte(`"errors"`))) {
		err = fmt.Errorf("the query failed: %.200s", body)
	}
	return body, errors.Join(err, resp.Body.Close())
}
