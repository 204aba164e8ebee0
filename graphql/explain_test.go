package graphql_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/internal/reasons"
)

// explain checks that nothing has changed, and that the explanation, as JSON, has each text.
func (r *rig) explain(body string, header []string, texts ...string) httpcache.Explanation {
	r.Helper()
	q := httptest.NewRequestWithContext(r.Context(), http.MethodPost, "http://shop.test/graphql", strings.NewReader(body))
	q.Header.Set("Content-Type", "application/json")
	addLines(q.Header, header)
	state := func() string {
		synctest.Wait()
		stats := r.cache.Stats()
		counts, _ := json.Marshal([]any{stats.Entries, stats.Bytes, stats.Queries["http"], stats.Queries["get"], stats.Operations, stats.Invalidations})
		return fmt.Sprint(string(counts), len(r.asked), r.middleware.UnmatchedOperations())
	}
	before := state()
	e := r.middleware.Explain(q)
	if after := state(); after != before {
		r.Errorf("explaining %s changed\n%s\nto\n%s", body, before, after)
	}
	whole, _ := json.Marshal(e)
	for _, text := range texts {
		if !strings.Contains(string(whole), text) {
			r.Errorf("want %s in %s", text, whole)
		}
	}
	if strings.Contains(string(whole), "hunter2") || strings.Contains(string(whole), "~gql") {
		r.Errorf("it shows too much: %s", whole)
	}
	return e
}

func hashed(document string, withDocument bool) string {
	extensions := fmt.Sprintf(`"extensions":{"persistedQuery":{"version":1,"sha256Hash":"%x"}}}`, sha256.Sum256([]byte(document)))
	if withDocument {
		return fmt.Sprintf(`{"query":%q,%s`, document, extensions)
	}
	return "{" + extensions
}

func TestExplain(t *testing.T) {
	const byVariable = `{"query":"query One($id: ID!) { product(id: $id) { price } }","variables":{"id":"1","token":"hunter2"}}`
	run(t, "an operation", servers, shop(rule{Operation: "One", Tags: []string{"of:hunter2"}, Policy: anHour}), func(r *rig) {
		r.explain(byVariable, nil, `"MISS","reason":"cold"`, `"operation","value":"One"`, `"field product","value":"operation: One, type: Product"`, "variable token")
		r.post(byVariable)
		r.explain(byVariable, nil, `"HIT"`, `"Product:1"`)
		r.explain(byVariable, []string{"X-Nonce: hunter2"}, "split-key", "only this request has the header X-Nonce")
		r.invalidate("Product:1")
		r.explain(byVariable, nil, "by the tag Product:1")
		r.answerWith(200, `{"data":{"product":null},"errors":[{"message":"no"}]}`)
		r.post(byVariable)
		r.explain(byVariable, nil, `"BYPASS","reason":"graphql-errors"`)
	})
	config := shop()
	config.Schema = nil
	run(t, "no schema is asked for", servers, config, func(r *rig) {
		r.explain(byVariable, nil, `"MISS"`, "not yet asked for")
		r.post(byVariable)
		r.explain(byVariable, nil, "graphql-schema", "did not give it")
	})
	t.Run("a persisted query that another node has", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			const document = `{ product(id: 1) { price } }`
			shared := memstore.New(1000)
			a, b := newRig(t, proxy, shop(), shared), newRig(t, proxy, shop(), shared)
			b.explain(hashed(document, false), nil, "PersistedQueryNotFound")
			a.post(hashed(document, true))
			b.explain(hashed(document, false), nil, "The store has a fresh response")
		})
	})
}

func TestExplainPredictsTheNextAnswer(t *testing.T) {
	const product = `{ product(id: 1) { price } }`
	bodies := []string{
		request(product), request(product), request(`{product(id:2){price}}`), hashed(product, true), hashed(product, false), hashed(product, false),
		request(`{ nothing }`), request(`{ cart { id } }`), request(`subscription { changed { id } }`), request(`{`), "[" + request(product) + "]",
		request(`mutation { setPrice(id: 1, price: 5) { id } }`),
	}
	config := shop(rule{Type: "Cart", Policy: larder.NoStore}, rule{Operation: "Unused", Policy: anHour})
	run(t, "seeded", servers, config, func(r *rig) {
		random, seen := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
		for range 250 {
			advance(time.Duration(random.IntN(120)) * time.Second)
			body, header := bodies[random.IntN(len(bodies))], [][]string{nil, nil, {"Authorization: hunter2"}}[random.IntN(3)]
			e := r.explain(body, header)
			got := r.post(body, header...).Header
			_, detail, _ := strings.Cut(got.Get("Cache-Status"), "detail=")
			why, _ := reasons.Of(e.Reason)
			ok := got.Get("X-Cache") == e.Status && (detail == "" || detail == e.Reason) && (why != "" || e.Status == "HIT")
			for name, value := range e.Headers {
				ok = ok && got.Get(name) == value
			}
			if seen[e.Reason] = true; !ok {
				r.Fatalf("%s got %v, but was told %+v", body, got, e)
			}
		}
		for _, reason := range []string{"", "cold", "invalidated", "mutation", "stream", "rule", "graphql-schema", "graphql-unread"} {
			if !seen[reason] {
				r.Errorf("no request had the reason %q", reason)
			}
		}
	})
}
