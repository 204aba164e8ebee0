package graphql_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
	"go.uber.org/goleak"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const schema = `
type Query {
  product(id: ID!): Product
  products: [Product!]!
  cart: Cart
  viewer: String
  search: [Result!]!
  banner: String @cacheControl(maxAge: 30)
  country: String @cacheControl(maxAge: 30, scope: PRIVATE)
  clock: String @cacheControl(maxAge: 0)
}
type Mutation {
  setPrice(id: ID!, price: Int!): Product
  create: Product
  remove(input: Removal!): Boolean
  addToCart(id: ID!): Cart
}
type Subscription { changed: Product }
input Removal { ids: [ID!]! }
union Result = Product | Cart
type Product { id: ID!, price: Int!, mine: String }
type Cart { id: ID!, items: [Product!]! }
`

var anHour = larder.Policy{MaxAge: time.Hour}

type (
	rule   = graphql.Rule
	object = map[string]any
)

// shop is the usual Config: products for an hour, under the default scope.
func shop(rules ...rule) graphql.Config {
	return graphql.Config{Schema: []byte(schema), Rules: append(rules, rule{Type: "Product", Policy: anHour})}
}

// A rig is the cache between a client and a small GraphQL server.
type rig struct {
	*testing.T
	cache      *larder.Cache
	middleware *graphql.Middleware
	client     http.RoundTripper

	mu     sync.Mutex
	prices map[string]int
	// asked has each request that has reached the server, and documents their documents.
	asked     []*http.Request
	documents []string
	// intercept, if it is set, may answer in the server's place.
	intercept func(w http.ResponseWriter, r *http.Request, document string) bool
	log       bytes.Buffer
}

// A mode is one of the places where the cache can stand.
type mode string

const (
	application mode = "middleware"
	proxy       mode = "proxy"
	transport   mode = "transport"
)

var (
	servers   = []mode{application, proxy}
	everyMode = []mode{application, proxy, transport}
)

func run(t *testing.T, name string, modes []mode, config graphql.Config, test func(*rig)) {
	t.Helper()
	for _, m := range modes {
		t.Run(name+"/"+string(m), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, m, config, nil)
				test(r)
				if synctest.Wait(); r.cache.Stats().InFlightBytes != 0 {
					t.Errorf("%d bytes are still in flight", r.cache.Stats().InFlightBytes)
				}
			})
		})
	}
}

func newRig(t *testing.T, m mode, config graphql.Config, shared store.Store) *rig {
	t.Helper()
	r := &rig{T: t, prices: map[string]int{"1": 10, "2": 20}}
	var err error
	r.cache, err = larder.New(larder.Config{Memory: 16 << 20, Store: shared, Logger: slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelWarn}))})
	r.must(err)
	t.Cleanup(func() { r.cache.Close() })
	if m == transport {
		r.client, err = graphql.NewTransport(r.cache, config, httpcache.TransportConfig{Base: direct{r}})
		r.must(err)
		return r
	}
	r.middleware, err = graphql.New(r.cache, config, httpcache.Config{Proxy: m == proxy})
	r.must(err)
	r.client = direct{r.middleware.Handler(r)}
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logs(want string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !strings.Contains(r.log.String(), want) {
		r.Errorf("the log is %q, want it to have %q", &r.log, want)
	}
}

func (r *rig) invalidate(tags ...string) { r.must(r.cache.Invalidate(r.Context(), tags...)) }

func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// direct is a network of no length.
type direct struct{ http.Handler }

func (d direct) RoundTrip(q *http.Request) (*http.Response, error) {
	w, served := httptest.NewRecorder(), q.Clone(q.Context())
	served.RequestURI, served.Body = q.URL.RequestURI(), cmp.Or(q.Body, io.ReadCloser(http.NoBody))
	d.ServeHTTP(w, served)
	response := w.Result()
	response.Request = q
	return response, nil
}

// The server.

func (r *rig) ServeHTTP(w http.ResponseWriter, q *http.Request) {
	body, _ := io.ReadAll(q.Body)
	request := struct {
		Query, OperationName string
		Variables            object
	}{Query: q.URL.Query().Get("query")}
	_ = json.Unmarshal(body, &request) // what is not one request is for intercept
	q.Body = io.NopCloser(bytes.NewReader(body))
	r.mu.Lock()
	r.asked, r.documents = append(r.asked, q), append(r.documents, request.Query)
	intercept := r.intercept
	r.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if intercept != nil && intercept(w, q, request.Query) {
		return
	}
	document, err := parser.ParseQuery(&ast.Source{Input: request.Query})
	if err != nil || len(document.Operations) == 0 || strings.Contains(request.Query, "__schema") {
		io.WriteString(w, `{"errors":[{"message":"refused"}]}`)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	e := execution{r, q, request.Variables}
	fmt.Fprintf(w, `{"data":%s}`, e.render(object{}, document.Operations.ForName(request.OperationName).SelectionSet))
}

type execution struct {
	*rig
	request   *http.Request
	variables object
}

func (e execution) render(value any, selections ast.SelectionSet) string {
	switch value := value.(type) {
	case object:
		return "{" + strings.Join(e.members(value, selections), ",") + "}"
	case []any:
		var items []string
		for _, item := range value {
			items = append(items, e.render(item, selections))
		}
		return "[" + strings.Join(items, ",") + "]"
	}
	text, _ := json.Marshal(value)
	return string(text)
}

func (e execution) members(parent object, selections ast.SelectionSet) (members []string) {
	for _, selection := range selections {
		switch s := selection.(type) {
		case *ast.Field:
			value, known := parent[s.Name]
			if !known {
				value = e.resolve(s)
			}
			members = append(members, fmt.Sprintf("%q:%s", s.Alias, e.render(value, s.SelectionSet)))
		case *ast.InlineFragment:
			if s.TypeCondition == "" || s.TypeCondition == parent["__typename"] {
				members = append(members, e.members(parent, s.SelectionSet)...)
			}
		}
	}
	return members
}

func (e execution) resolve(field *ast.Field) any {
	argument := func(name string) string {
		value, _ := field.Arguments.ForName(name).Value.Value(e.variables)
		return fmt.Sprint(value)
	}
	user := e.request.Header.Get("Authorization")
	product := func(id string) any {
		if price, ok := e.prices[id]; ok {
			return object{"__typename": "Product", "id": id, "price": price, "mine": user}
		}
		return nil
	}
	switch field.Name {
	case "product":
		return product(argument("id"))
	case "products", "search":
		all := []any{}
		for _, id := range []string{"1", "2", "3"} {
			if p := product(id); p != nil {
				all = append(all, p)
			}
		}
		return all
	case "cart", "addToCart":
		return object{"__typename": "Cart", "id": user, "items": []any{product("1")}}
	case "setPrice":
		e.prices[argument("id")], _ = strconv.Atoi(argument("price"))
		return product(argument("id"))
	case "create":
		e.prices["3"] = 30
		return product("3")
	case "remove":
		delete(e.prices, "1")
		return true
	}
	return user
}

// answerWith has the server answer every request so.
func (r *rig) answerWith(status int, body string, header ...string) {
	r.intercepting(func(w http.ResponseWriter, _ *http.Request, _ string) bool {
		addLines(w.Header(), header)
		w.WriteHeader(status)
		io.WriteString(w, body)
		return true
	})
}

// addHeader has the server's own answers have more lines.
func (r *rig) addHeader(header ...string) {
	r.intercepting(func(w http.ResponseWriter, _ *http.Request, _ string) bool {
		addLines(w.Header(), header)
		return false
	})
}

func (r *rig) intercepting(intercept func(http.ResponseWriter, *http.Request, string) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = intercept
}

func (r *rig) wasAsked(want int) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.asked) != want {
		r.Errorf("the server was asked %d times, want %d: %q", len(r.asked), want, r.documents)
	}
}

func (r *rig) lastAsked() (*http.Request, string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.asked[len(r.asked)-1], r.documents[len(r.documents)-1]
}

// The client.

func addLines(h http.Header, lines []string) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		h.Set(name, value)
	}
}

type answer struct {
	t *testing.T
	*http.Response
	body string
}

func (r *rig) send(method, query, body string, header ...string) answer {
	r.Helper()
	q, err := http.NewRequestWithContext(r.Context(), method, "http://shop.test/graphql?"+query, strings.NewReader(body))
	r.must(err)
	if q.URL.ForceQuery = false; method == http.MethodPost {
		q.Header.Set("Content-Type", "application/json")
	}
	addLines(q.Header, header)
	response, err := r.client.RoundTrip(q)
	r.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	r.must(err)
	return answer{r.T, response, string(text)}
}

func (r *rig) post(body string, header ...string) answer {
	r.Helper()
	return r.send(http.MethodPost, "", body, header...)
}

func request(document string) string { return fmt.Sprintf(`{"query":%q}`, document) }

func (r *rig) ask(document string, header ...string) answer {
	r.Helper()
	return r.post(request(document), header...)
}

func (r *rig) get(parameters url.Values, header ...string) answer {
	r.Helper()
	return r.send(http.MethodGet, parameters.Encode(), "", header...)
}

// is checks X-Cache and, unless it is empty, the answer's data.
func (a answer) is(label, data string) answer {
	a.t.Helper()
	if got := a.Header.Get("X-Cache"); got != label || (data != "" && a.body != `{"data":`+data+`}`) {
		a.t.Errorf("got %s %d %.300s (%s)\nwant %s %s", got, a.StatusCode, a.body, a.Header.Get("Cache-Status"), label, data)
	}
	return a
}

// has checks that each text is in the answer: its status line, its header or its body.
func (a answer) has(texts ...string) answer {
	a.t.Helper()
	var head strings.Builder
	a.Header.Write(&head)
	for _, text := range texts {
		if whole := a.Status + "\r\n" + head.String() + a.body; !strings.Contains(whole, text) {
			a.t.Errorf("want %q in:\n%.600s", text, whole)
		}
	}
	return a
}
