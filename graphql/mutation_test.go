package graphql_test

import (
	"context"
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
)

const (
	otherPrice = `{product(id: 2) {price}}`
	setPrice   = `mutation {setPrice(id: 1, price: 11) {price}}`
	costs11    = `{"product":{"price":11}}`
)

// byField has rules that need no schema, and none.
func byField(rules ...rule) graphql.Config {
	return graphql.Config{Rules: append(rules, rule{Field: "product", Policy: anHour}, rule{Field: "products", Policy: anHour})}
}

func TestEntities(t *testing.T) {
	run(t, "a mutation drops the entities that it returns, though no id was selected", everyMode, shop(), func(r *rig) {
		r.ask(price, ann)
		r.ask(otherPrice)
		r.ask(`{products {price}}`)
		r.ask(setPrice, bob).is("BYPASS", `{"setPrice":{"price":11}}`).has("detail=mutation")
		r.ask(price, ann).is("MISS", costs11)
		r.ask(`{products {price}}`).is("MISS", `{"products":[{"price":11},{"price":20}]}`)
		r.ask(otherPrice).is("HIT", "")
	})
	run(t, "so do its tags", everyMode, shop(rule{Field: "product", Tags: []string{"sku:{id}"}}), func(r *rig) {
		for _, tag := range []string{"Product:1", "Product", "Query.product", "sku:1", graphql.Everything} {
			r.ask(price)
			r.invalidate("Product:2", "Cart", "sku:2")
			r.ask(price).is("HIT", costs10)
			r.invalidate(tag)
			r.ask(price).is("MISS", costs10)
		}
	})
	for name, config := range map[string]func(...rule) graphql.Config{"a schema": shop, "no schema": byField} {
		run(t, name+": an empty list and a null are loaded again when their type is invalidated", everyMode, config(), func(r *rig) {
			clear(r.prices)
			for range 2 {
				r.ask(`{products {price}}`).is("MISS", `{"products":[]}`)
				r.ask(price).is("MISS", `{"product":null}`)
				r.invalidate("Product")
			}
		})
		lifecycle := config(rule{Field: "create", Invalidate: []string{"Product"}}, rule{Field: "remove", Invalidate: []string{"Product:{input.ids}"}})
		run(t, name+": rules add tags for creates and deletes", everyMode, lifecycle, func(r *rig) {
			r.ask(`{products {id}}`)
			r.ask(`mutation {create {id}}`)
			r.ask(`{products {id}}`).is("MISS", `{"products":[{"id":"1"},{"id":"2"},{"id":"3"}]}`)
			r.ask(price)
			r.ask(`{product(id: 2) {id}}`)
			r.post(`{"query":"mutation($id: ID!) {remove(input: {ids: [$id, 9]})}","variables":{"id":"1"}}`)
			r.ask(price).is("MISS", `{"product":null}`)
			r.ask(`{product(id: 2) {id}}`).is("HIT", "")
		})
		run(t, name+": adding to a cart does not evict the product", everyMode, config(rule{Field: "addToCart", Exempt: []string{"Product"}}), func(r *rig) {
			r.ask(price)
			r.ask(`mutation {addToCart(id: 1) {items {price}}}`, ann)
			r.ask(price).is("HIT", costs10)
		})
	}
	run(t, "without a schema, an id that was not selected counts as any", everyMode, byField(), func(r *rig) {
		for _, mutation := range []string{setPrice, `mutation {setPrice(id: 1, price: 11) {id}}`} {
			r.ask(price)
			r.ask(`{product(id: 1) {id}}`)
			r.ask(mutation)
			r.ask(price).is("MISS", costs11)
			r.ask(`{product(id: 1) {id}}`).is("MISS", "")
		}
		r.invalidate("Product:1")
		r.ask(price).is("MISS", costs11)
	})
	verbatim := shop()
	verbatim.Verbatim = true
	run(t, "verbatim documents go by type", everyMode, verbatim, func(r *rig) {
		r.ask(price)
		r.ask(price).is("HIT", costs10)
		r.ask(setPrice)
		if r.ask(price).is("MISS", costs11); r.documents[0] != price || r.documents[1] != setPrice {
			r.Errorf("the server was sent %q", r.documents)
		}
	})
	run(t, "so does an origin that ignores what was added", everyMode, shop(), func(r *rig) {
		r.answerWith(200, `{"data":`+costs10+`}`)
		r.ask(price)
		r.intercepting(nil)
		r.ask(setPrice)
		r.ask(price).is("MISS", costs11)
		r.answerWith(200, `{"data":{"setPrice":{"price":11}}}`)
		r.ask(setPrice)
		r.intercepting(nil)
		r.ask(price).is("MISS", costs11)
	})
	run(t, "a query that a mutation overtakes is not stored", everyMode, shop(), func(r *rig) {
		release := make(chan struct{})
		r.intercepting(func(w http.ResponseWriter, q *http.Request, _ string) bool {
			r.intercepting(nil)
			r.ServeHTTP(w, q)
			<-release
			return true
		})
		var slow sync.WaitGroup
		slow.Go(func() { r.ask(price).is("MISS", costs10) })
		synctest.Wait()
		r.ask(setPrice)
		close(release)
		slow.Wait()
		r.ask(price).is("MISS", costs11)
	})
}

func TestMutations(t *testing.T) {
	run(t, "the same one twice runs twice", everyMode, shop(rule{Operation: "M", Policy: anHour}), func(r *rig) {
		const named = `mutation M {setPrice(id: 1, price: 11) {price}}`
		var both sync.WaitGroup
		arrived := make(chan struct{})
		r.intercepting(func(w http.ResponseWriter, _ *http.Request, _ string) bool {
			w.Header().Set("Cache-Control", "public, max-age=60")
			select { // each waits for the other
			case arrived <- struct{}{}:
			case <-arrived:
			}
			return false
		})
		both.Go(func() { r.ask(named) })
		both.Go(func() { r.ask(named) })
		both.Wait()
		r.intercepting(nil)
		r.ask(named).is("BYPASS", "")
		r.get(url.Values{"query": {named}}).has("405")
		r.wasAsked(3)
	})
	run(t, "one that was refused is not sent again, and drops nothing", everyMode, shop(rule{Field: "setPrice", Invalidate: []string{"Product"}}), func(r *rig) {
		r.ask(price)
		r.answerWith(200, `{"errors":[{"message":"no"}]}`)
		r.ask(setPrice).has(`{"errors":[{"message":"no"}]}`)
		r.post("[" + request(setPrice) + "]")
		r.answerWith(422, `{"errors":[{"message":"no"}],"data":null}`) // as gqlgen has it
		r.post(`{}`)
		r.ask(`mutation {`)
		r.ask(price).is("HIT", costs10)
		r.wasAsked(5)
	})
	for name, c := range map[string]struct {
		mutation, answer string
		calls            int
	}{
		"an error takes its entity out of the answer": {setPrice, `{"data":{"setPrice":null},"errors":[{"path":["setPrice","price"]}]}`, 1},
		"a later field fails":                         {`mutation {a: create {id} b: create {id}}`, `{"data":null,"errors":[{"path":["b"]}]}`, 1},
		"there is no data, but a path":                {setPrice, `{"errors":[{"path":["setPrice","id"],"message":"denied"}]}`, 1},
		"only the additions are invalid":              {setPrice, `{"errors":[{"extensions":{"code":"GRAPHQL_VALIDATION_FAILED"}}]}`, 2},
	} {
		run(t, "it runs once and invalidates if "+name, everyMode, shop(), func(r *rig) {
			r.ask(price)
			r.intercepting(func(w http.ResponseWriter, _ *http.Request, _ string) bool {
				r.intercepting(nil)
				io.WriteString(w, c.answer)
				return true
			})
			r.ask(c.mutation)
			r.wasAsked(1 + c.calls)
			r.ask(price).is("MISS", "")
		})
	}
	run(t, "arguments that make too many tags invalidate everything", everyMode, shop(rule{Field: "remove", Invalidate: []string{"Product:{input.ids}"}}), func(r *rig) {
		r.ask(otherPrice)
		var fields strings.Builder
		for i := range 2000 {
			fmt.Fprintf(&fields, " a%d: remove(input: {ids: $i})", i)
		}
		r.post(fmt.Sprintf(`{"query":"mutation($i: [ID!]!) {%s}","variables":{"i":[%s1]}}`, &fields, strings.Repeat("1,", 2000)))
		r.ask(otherPrice).is("MISS", "")
	})
	run(t, "one whose answer is lost expires what it may have changed", everyMode, shop(), func(r *rig) {
		r.ask(price)
		r.answerWith(504, "timeout")
		r.ask(setPrice).has("504")
		r.ask(price).is("STALE", costs10)
	})
	run(t, "a cached read inside one works", []mode{application}, shop(), func(r *rig) {
		loads := 0
		stock := larder.Define(r.cache, "stock", anHour, func(context.Context, string) (int, error) { loads++; return 1, nil })
		r.intercepting(func(_ http.ResponseWriter, q *http.Request, _ string) bool {
			_, err := stock.Get(q.Context(), "1")
			r.must(err)
			return false
		})
		r.ask(setPrice)
		if r.ask(setPrice); loads != 1 {
			r.Errorf("it was loaded %d times", loads)
		}
	})
	for _, body := range []string{request(setPrice), `{"id":"7","query":"` + setPrice + `"}`} {
		run(t, "one whose client leaves is seen to its end", everyMode, shop(), func(r *rig) {
			ctx, leave := context.WithCancel(r.Context())
			r.intercepting(func(_ http.ResponseWriter, q *http.Request, _ string) bool {
				r.intercepting(nil)
				leave()
				time.Sleep(time.Second)
				return q.Context().Err() != nil
			})
			q, _ := http.NewRequestWithContext(ctx, "POST", "http://shop.test/graphql", strings.NewReader(body))
			q.Header.Set("Content-Type", "application/json")
			go func() {
				if response, err := r.client.RoundTrip(q); err == nil {
					response.Body.Close()
				}
			}()
			synctest.Wait()
			r.ask(price).is("MISS", costs10)
			advance(time.Second)
			r.ask(price).is("MISS", costs11)
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(q *http.Request) (*http.Response, error) { return f(q) }

func TestWhatPassesThrough(t *testing.T) {
	upload := func(document string) string {
		return "--b\r\nContent-Disposition: form-data; name=\"operations\"\r\n\r\n" + request(document) +
			"\r\n--b\r\nContent-Disposition: form-data; name=\"0\"\r\n\r\n" + string(make([]byte, 100<<10)) + "\r\n--b--\r\n"
	}
	const multipart, events = "Content-Type: multipart/form-data; boundary=b", "Content-Type: text/event-stream"
	config := shop()
	config.MaxBodySize = 50 << 10 // which a file does not count against
	for name, c := range map[string]struct {
		body, header, answerHeader string
		mutates                    bool
	}{
		"a subscription":         {body: request(`subscription {changed {price}}`), answerHeader: events},
		"@defer":                 {body: request(`{product(id: 1) {... @defer {price}}}`), answerHeader: "Content-Type: multipart/mixed"},
		"a query for a stream":   {body: request(price), header: "Accept: text/event-stream", answerHeader: events},
		"a batch":                {body: "[" + request(price) + "," + request(otherPrice) + "]"},
		"an upload in a query":   {body: upload(price), header: multipart},
		"a form":                 {body: "query=" + url.QueryEscape(price), header: "Content-Type: application/x-www-form-urlencoded"},
		"a mutation with @defer": {body: request(`mutation {create {... @defer {price}}}`), answerHeader: "Content-Type: multipart/mixed", mutates: true},
		"a mutation in a batch":  {body: "[" + request(price) + "," + request(setPrice) + "]", mutates: true},
		"an upload":              {body: upload(setPrice), header: multipart, mutates: true},
		"a bare mutation":        {body: setPrice, header: "Content-Type: application/graphql", mutates: true},
		"a mutation with an id":  {body: `{"id":"7","query":"` + setPrice + `"}`, mutates: true},
		"an unknown document":    {body: `{"documentId":"7"}`, mutates: true},
	} {
		run(t, name, everyMode, config, func(r *rig) {
			const whole = `{"data": {"as": "it came"}}`
			r.ask(price)
			r.answerWith(200, whole, append([]string{"X-None: 1"}, nonEmpty(c.answerHeader)...)...)
			if a := r.post(c.body, nonEmpty(c.header)...).is("BYPASS", ""); a.body != whole {
				r.Errorf("the answer is %s", a.body)
			}
			q, _ := r.lastAsked()
			if sent, _ := io.ReadAll(q.Body); string(sent) != c.body {
				r.Errorf("the server was sent %.200q", sent)
			}
			r.intercepting(nil)
			r.ask(price).is(map[bool]string{true: "MISS", false: "HIT"}[c.mutates], costs10)
		})
	}
	run(t, "a client that takes streams too is asked for the whole", everyMode, shop(), func(r *rig) {
		r.ask(price, "Accept: application/json, text/event-stream, multipart/mixed").is("MISS", costs10)
		if q, _ := r.lastAsked(); q.Header.Get("Accept") != "application/json" {
			r.Errorf("the server was sent %v", q.Header)
		}
	})
}

func nonEmpty(line string) []string {
	if line == "" {
		return nil
	}
	return []string{line}
}
