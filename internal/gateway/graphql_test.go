package gateway_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
)

const (
	shopSchema     = `type Query {product: Product} type Mutation {rename: Product} type Product {id: ID!, name: String}`
	productQuery   = `{product{__typename id name}}`
	renameMutation = `mutation{rename{__typename id name}}`
	jsonType       = "Content-Type: application/json"
)

func productNamed(field string, version int64) string {
	return fmt.Sprintf(`{"data":{%q:{"__typename":"Product","id":"1","name":"v%d"}}}`, field, version)
}

// shop is an origin that takes any path for its endpoint. It says which, and with which X-Token.
func shop(name string) http.HandlerFunc {
	var version atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Asked", strings.TrimSpace(name+" "+r.RequestURI+" "+r.Header.Get("X-Token")))
		if strings.Contains(string(body), "mutation") {
			io.WriteString(w, productNamed("rename", version.Add(1)))
		} else {
			io.WriteString(w, productNamed("product", version.Load()))
		}
	}
}

// withSchema writes a configuration file, and schema.graphql beside it.
func withSchema(t *testing.T, schema, content string) (flag string) {
	flag = configFlag(t, content)
	must(t, os.WriteFile(filepath.Join(filepath.Dir(strings.TrimPrefix(flag, "--config=")), "schema.graphql"), []byte(schema), 0o600))
	return flag
}

// shopSection is verbatim because shop does not execute documents, and so would not answer what is added to them.
const shopSection = "graphql:\n  schema: schema.graphql\n  rules: [{field: product, max_age: 1h, scope: public}]\n  verbatim: true\n"

func startShop(t *testing.T, origin string, flags ...string) *rig {
	return startGateway(t, http1, origin, append(flags, withSchema(t, shopSchema, shopSection))...)
}

func posting(target, body string) string {
	return head("POST", target, jsonType, "Content-Length: "+strconv.Itoa(len(body))) + body
}

func asJSON(document string) string {
	body, _ := json.Marshal(map[string]string{"query": document})
	return string(body)
}

// waysToAsk are for productQuery, once the first has been sent.
func waysToAsk() (register string, ways map[string]string) {
	extensions := fmt.Sprintf(`{"persistedQuery":{"version":1,"sha256Hash":"%x"}}`, sha256.Sum256([]byte(productQuery)))
	return posting("/graphql", fmt.Sprintf(`{"query":%q,"extensions":%s}`, productQuery, extensions)), map[string]string{
		"POST":           posting("/graphql", asJSON(productQuery)),
		"GET":            head("GET", "/graphql?query="+url.QueryEscape(productQuery)),
		"persisted POST": posting("/graphql", `{"extensions":`+extensions+`}`),
		"persisted GET":  head("GET", "/graphql?extensions="+url.QueryEscape(extensions)),
	}
}

func TestGraphQLSectionIsRead(t *testing.T) {
	t.Parallel()
	for _, empty := range []string{"graphql:", "graphql: {}"} {
		config, _ := read(t, withOrigin+empty).GraphQL()
		same(t, empty, config, graphql.Config{Path: "/graphql"})
	}
	c, err := configure(withSchema(t, shopSchema, withOrigin+`
graphql:
  path: /api
  schema: schema.graphql
  id_fields: [id, Product.name]
  vary: {headers: X-Store, cookies: [currency]}
  languages: [en, de]
  origin_headers: {X-Token: " a "}
  verbatim: true
  forward_persisted: true
  max_body_size: 1MiB
  max_tokens: 500
  max_depth: 20
  rules:
    - {operation: home, max_age: 1h, browser_max_age: 1m, edge_max_age: 2m, scope: public, tags: home}
    - {field: rename, invalidate: ["Product:{id}"], exempt: Product}
    - {type: Product, policy: long}
`))
	must(t, err)
	equal(t, "that it is refused", c.Check().Fatal(), false)
	config, _ := c.GraphQL()
	same(t, "the section", config, graphql.Config{
		Path: "/api", Schema: []byte(shopSchema), IDFields: []string{"id", "Product.name"}, Languages: []string{"en", "de"},
		Vary: httpcache.Vary{Headers: []string{"X-Store"}, Cookies: []string{"currency"}}, OriginHeaders: map[string]string{"X-Token": "a"},
		Verbatim: true, ForwardPersisted: true, MaxBodySize: 1 << 20, MaxTokens: 500, MaxDepth: 20,
		Rules: []graphql.Rule{
			{
				Operation: "home", Policy: larder.Policy{MaxAge: time.Hour}, BrowserMaxAge: time.Minute, EdgeMaxAge: 2 * time.Minute,
				Scope: httpcache.ScopePublic, Tags: []string{"home"},
			},
			{Field: "rename", Invalidate: []string{"Product:{id}"}, Exempt: []string{"Product"}},
			{Type: "Product", Policy: larder.Long},
		},
	})
}

func TestProblemsOfASchemaHaveTheirPlace(t *testing.T) {
	t.Parallel()
	for schema, want := range map[string]string{
		"type Query {":        ":3: error: the schema FILE: ",
		"\n":                  ":3: error: the schema FILE is empty",
		"type Query {a: Int}": ":4: error: the schema's Query and Mutation have no field product",
	} {
		c, _ := configure(withSchema(t, schema, withOrigin+shopSection))
		want = c.File + strings.ReplaceAll(want, "FILE", filepath.Join(filepath.Dir(c.File), "schema.graphql"))
		if got := c.Check(); len(got) != 1 || !strings.HasPrefix(got.Error(), want) {
			t.Errorf("got %v; want %s", got, want)
		}
	}
}

func TestGraphQLCacheNameFollowsItsOrigin(t *testing.T) {
	t.Parallel()
	const rules = withOrigin + "rules: [{path: /a, origin: 'http://b'}]\n"
	_, main := read(t, rules+"graphql:").GraphQL()
	_, other := read(t, rules+"graphql: {origin: 'http://b'}").GraphQL()
	equal(t, "that the names are the same", main.Name == other.Name, false)
}

func TestEndpointInheritsFromTheFirstRuleThatMatchesAPost(t *testing.T) {
	t.Parallel()
	main, other := serveOrigin(t, http1, shop("main")).URL, serveOrigin(t, http1, shop("other")).URL
	const rules = "rules:\n- {path: GET /, origin_headers: {X-Token: get}}\n- {path: /, origin: OTHER, origin_headers: {X-Token: rule}}\n"
	for section, want := range map[string]string{
		"":                               "other /graphql rule",
		"origin: OTHER":                  "other /graphql rule",
		"origin: MAIN":                   "main /graphql",
		"origin_headers: {X-Token: own}": "other /graphql own",
		"origin_headers: {}":             "other /graphql",
	} {
		file := strings.NewReplacer("MAIN", strconv.Quote(main), "OTHER", strconv.Quote(other)).Replace(rules + shopSection + "  " + section)
		got := startGateway(t, http1, main, withSchema(t, shopSchema, file)).dial().ask(posting("/graphql", asJSON(productQuery)))
		equal(t, "the request under "+section, got.Header.Get("X-Asked"), want)
	}
}

func TestNoSpellingOfThePathHidesAMutation(t *testing.T) {
	t.Parallel()
	g := startShop(t, serveOrigin(t, http1, shop("")).URL)
	c, query := g.dial(), posting("/graphql", asJSON(productQuery))
	c.ask(query).is("MISS", productNamed("product", 0))
	version := int64(0)
	for _, path := range []string{"/graphql", "/graphql/", "/GraphQL", "/%67raphql", "//graphql", "/graphql;v=1", "/graphql%2F", "/graphql?a", `/graphql\`} {
		c.ask(query).is("HIT", productNamed("product", version))
		version++
		c.ask(posting(path, asJSON(renameMutation))).is("BYPASS", productNamed("rename", version))
		c.ask(query).is("MISS", productNamed("product", version))
	}
	for _, path := range []string{"/a/../graphql", "/./graphql", "/a/%2e%2e/graphql", "/a/..;/graphql"} {
		equal(t, "the status for "+path, g.dial().ask(posting(path, asJSON(renameMutation))).StatusCode, 400)
	}
	for path, want := range map[string]string{"/GraphQL/": "MISS", "/graphql2": "BYPASS", "/a/graphql": "BYPASS"} {
		got := c.ask(posting(path, asJSON(productQuery)))
		got.is(want, productNamed("product", version))
		equal(t, "the origin's path", got.Header.Get("X-Asked"), path)
	}
}

func TestGraphQLHitsStayBelowNetHTTPAndEqualItsAnswers(t *testing.T) {
	t.Parallel()
	g := startShop(t, serveOrigin(t, http1, shop("")).URL)
	register, ways := waysToAsk()
	c := g.dial()
	c.ask(register).is("MISS", productNamed("product", 0))
	for way, request := range ways {
		above, before := g.dial().ask(request), g.handled.Load() // a connection's first request is net/http's
		below := c.ask(request)
		equal(t, "the count of requests that net/http had of "+way, g.handled.Load(), before)
		for _, a := range []answer{above, below} {
			a.is("HIT", productNamed("product", 0))
			status, _, _ := strings.Cut(a.Header.Get("Cache-Status"), "ttl=")
			a.Header["Cache-Status"], a.Header["Age"], a.Header["Date"] = []string{status}, nil, nil
		}
		same(t, "the header of "+way, below.Header, above.Header)
	}
}

func TestLimitsOnABodyHoldForQueriesThatAreCached(t *testing.T) {
	t.Parallel()
	g := startShop(t, serveOrigin(t, http1, shop("")).URL, "--max-request-body=1KiB", "--client-timeout=300ms", "--idle-timeout=2s")
	query := posting("/graphql", asJSON(productQuery))
	large, stalled := g.dial(), g.dial()
	large.ask(query).is("MISS", productNamed("product", 0))
	equal(t, "the status", large.ask(posting("/graphql", asJSON(productQuery)+strings.Repeat(" ", 1<<10))).StatusCode, 413)
	large.expectClosed()
	stalled.ask(query).is("HIT", productNamed("product", 0))
	equal(t, "the status", stalled.ask(query[:len(query)-1]).StatusCode, 408)
	stalled.expectClosed()
}

func TestQueryIsSentAgainOnAClosedConnectionAndAMutationIsNot(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		operation, padding string
		status             int
	}{
		"small query": {"query", "", 200}, "large query": {"query", strings.Repeat("x", 100<<10), 200}, "mutation": {"mutation", "", 502},
	} {
		var asked atomic.Int64
		origin, connections := serveRaw(t, func(c net.Conn, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); asked.Add(1) == 3 || !json.Valid(body) || r.Header["Idempotency-Key"] != nil {
				c.Close()
			}
			io.WriteString(c, "HTTP/1.1 200 OK\r\n"+jsonType+"\r\nContent-Length: 11\r\n\r\n{\"data\":{}}")
		})
		c := startShop(t, origin).dial()
		request := posting("/graphql", fmt.Sprintf(`{"query":"%s{__typename}","variables":{"a":%q}}`, tc.operation, tc.padding))
		c.ask(request)
		c.ask(request)
		equal(t, "the count of connections for a "+name, connections.Load(), 1)
		equal(t, "the status of a "+name, c.ask(request).StatusCode, tc.status)
	}
}

func TestOriginThatStallsInAnAnswerToAQueryIsCutOff(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		left := make(chan bool, 1)
		origin := serveOrigin(t, p, func(w http.ResponseWriter, r *http.Request) {
			io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "application/json")
			io.WriteString(w, `{"data":`)
			flush(w)
			<-r.Context().Done()
			left <- true
		})
		c := startShop(t, origin.URL, "--origin-timeout=300ms").dial()
		// No rule covers it and it bypasses the cache, so the cache's own limit on a load does not apply.
		io.WriteString(c, strings.Replace(posting("/graphql", asJSON("{__typename}")), jsonType, jsonType+"\r\nCache-Control: no-store", 1))
		equal(t, "that the origin was left", receive(t, left), true)
	}, http1, http2TLS)
}

func TestAThrottledQueryHoldsBackOnlyItself(t *testing.T) {
	t.Parallel()
	const throttled = `{"errors":[{"extensions":{"code":"THROTTLED"}}]}`
	g := startShop(t, serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), `"named":true`) {
			w.Header().Set("Retry-After", "60")
			io.WriteString(w, throttled)
		} else {
			io.WriteString(w, productNamed("product", 0))
		}
	}).URL)
	const request = `{"query":"query($named:Boolean!){product{__typename id name @include(if:$named)}}","variables":{"named":%t}}`
	c := g.dial()
	c.ask(posting("/graphql", fmt.Sprintf(request, true))).is("BYPASS", throttled)
	equal(t, "the status of the same again", c.ask(posting("/graphql", fmt.Sprintf(request, true))).StatusCode, http.StatusTooManyRequests)
	c.ask(posting("/graphql", fmt.Sprintf(request, false))).is("MISS", productNamed("product", 0))
	c.ask(posting("/graphql", asJSON(productQuery))).is("MISS", productNamed("product", 0))
}
