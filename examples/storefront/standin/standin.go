// Package standin plays the storefront's commerce API and a third party's reviews. Delete it when you have real ones.
package standin

import (
	"crypto/rand"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
)

// New returns the handler of POST /graphql and GET /reviews. It logs each call, and keeps its carts in memory.
func New(schema string) http.Handler {
	s := &shop{carts: map[string]*cart{}}
	mux := http.NewServeMux()
	mux.Handle("POST /graphql", graphQL(schema, s.resolve))
	mux.HandleFunc("GET /reviews", func(w http.ResponseWriter, r *http.Request) {
		slog.Info("stand-in: reviews")
		respond(w, reviews[r.URL.Query().Get("product")])
	})
	return mux
}

func respond(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, value) // it fails only if the client has gone
}

type object = map[string]any

var reviews = map[string][]object{
	"1": {{"stars": 5, "text": "Strong & malty, and <b>this</b> stays text."}, {"stars": 4, "text": "Good with milk."}},
	"2": {{"stars": 5, "text": "The jar was empty in a week."}},
	"3": {{"stars": 3, "text": "More bitter than I expected."}},
}

// catalogue has each product's title, description and price by language.
var catalogue = map[string]map[string][3]string{
	"1": {"en": {"Black tea", "Loose leaves from Assam, 250 g.", "€6.50"}, "de": {"Schwarztee", "Lose Blätter aus Assam, 250 g.", "6,50 €"}},
	"2": {"en": {"Honey", "From lime blossom, 500 g.", "€8.90"}, "de": {"Honig", "Aus Lindenblüten, 500 g.", "8,90 €"}},
	"3": {"en": {"Marmalade", "Thick-cut oranges, 340 g.", "€4.20"}, "de": {"Konfitüre", "Grob geschnittene Orangen, 340 g.", "4,20 €"}},
}

func product(id, language string) any {
	p, ok := catalogue[id][language]
	if !ok {
		return nil
	}
	return object{"id": id, "title": p[0], "description": p[1], "price": p[2]}
}

func products(ids []string, language string) (list []any) {
	for _, id := range ids {
		list = append(list, product(id, language))
	}
	return list
}

type cart struct {
	id, token, name string
	products        []string
}

type shop struct {
	mu    sync.Mutex
	carts map[string]*cart // by token
}

// resolve returns the value of a root field.
func (s *shop) resolve(field string, arguments object) any {
	slog.Info("stand-in: " + field)
	argument := func(name string) string { return fmt.Sprint(arguments[name]) }
	switch field {
	case "products":
		return products([]string{"1", "2", "3"}, argument("language"))
	case "product":
		return product(argument("id"), argument("language"))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c, language := s.carts[argument("token")], "en"
	switch {
	case field == "cart" && c != nil:
		language = argument("language")
	case field == "addToCart" && catalogue[argument("product")] != nil:
		c = s.orNew(c)
		c.products = append(c.products, argument("product"))
	case field == "setName":
		c = s.orNew(c)
		c.name = argument("name")
	default:
		return nil
	}
	return object{"id": c.id, "token": c.token, "name": c.name, "products": products(c.products, language)}
}

func (s *shop) orNew(c *cart) *cart {
	if c == nil {
		c = &cart{id: rand.Text()[:8], token: rand.Text()}
		s.carts[c.token] = c
	}
	return c
}
