package demo

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	products = 999 // with ids from 1
	maxPrice = 1_000_000
	maxCart  = 8
)

var (
	shoppers = []string{"ada", "ben", "cleo", "dev", "eva", "finn", "gus", "hana"}
	styles   = []string{"Smoked", "Wild", "Spiced", "Pickled", "Roasted", "Candied", "Salted"}
	foods    = []string{"almonds", "plums", "tea", "honey", "olives", "figs", "peppers", "ginger", "walnuts", "lemons", "garlic"}
)

// A shop is a slow API with a rate limit. It sends no caching headers, and leaves all that to the rules.
type shop struct {
	latency time.Duration // on average
	limit   *rate.Limiter
	hook    *hook

	mu     sync.Mutex
	prices map[int]int // those that have changed
	carts  map[string][]int
}

func newShop(latency time.Duration, hook *hook) *shop {
	return &shop{latency: latency, limit: rate.NewLimiter(20, 200), hook: hook, prices: map[int]int{}, carts: map[string][]int{}}
}

func (s *shop) handler() http.Handler {
	api := http.NewServeMux()
	api.HandleFunc("GET /products/{id}", withProduct(func(w http.ResponseWriter, _ *http.Request, id int) {
		reply(w, http.StatusOK, s.product(id))
	}))
	api.HandleFunc("GET /stock/{id}", withProduct(func(w http.ResponseWriter, _ *http.Request, id int) {
		reply(w, http.StatusOK, object{"id": strconv.Itoa(id), "left": rand.IntN(50)})
	}))
	api.HandleFunc("GET /offers", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, object{"offers": []string{"Free delivery on Fridays", "Three teas for the price of two"}})
	})
	api.HandleFunc("GET /cart", s.withCart(slices.Clone))
	api.HandleFunc("POST /cart", s.withCart(func(cart []int) []int {
		return append(slices.Clone(cart[:min(len(cart), maxCart-1)]), 1+rand.IntN(products))
	}))
	api.HandleFunc("POST /checkout", s.withCart(func([]int) []int { return nil }))
	api.HandleFunc("POST /graphql", s.graphQL)

	all := http.NewServeMux()
	all.Handle("/", s.slowly(api))
	// The shopkeeper is outside the API's limit.
	all.HandleFunc("POST /products/{id}/price", withProduct(s.changePrice))
	return http.MaxBytesHandler(all, 64<<10)
}

func (s *shop) slowly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.limit.Allow() {
			w.Header().Set("Retry-After", "1")
			refuse(w, http.StatusTooManyRequests, "the shop allows 20 calls a second")
			return
		}
		select {
		case <-time.After(s.latency/2 + rand.N(s.latency+1)):
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
}

type object = map[string]any

func (s *shop) product(id int) object {
	s.mu.Lock()
	defer s.mu.Unlock()
	price, changed := s.prices[id]
	if !changed {
		price = 250 + id*37%20*50
	}
	return object{"id": strconv.Itoa(id), "name": styles[id%len(styles)] + " " + foods[id%len(foods)], "price": price}
}

// changePrice answers once the gateway has, so whoever reads next gets the new price.
func (s *shop) changePrice(w http.ResponseWriter, r *http.Request, id int) {
	price, err := strconv.Atoi(r.FormValue("price"))
	if err != nil || price < 1 || price > maxPrice {
		refuse(w, http.StatusBadRequest, "price must be a number of cents from 1 to "+strconv.Itoa(maxPrice))
		return
	}
	s.mu.Lock()
	s.prices[id] = price
	s.mu.Unlock()
	if err := s.hook.send(r.Context(), "price.changed", object{"id": id}); err != nil {
		refuse(w, http.StatusBadGateway, "the price has changed, but the webhook failed: "+err.Error())
		return
	}
	reply(w, http.StatusOK, object{"webhook": "delivered"})
}

// withCart answers with what change makes of the shopper's cart. It must not write to the old one.
func (s *shop) withCart(change func([]int) []int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		shopper := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		if !slices.Contains(shoppers, shopper) {
			refuse(w, http.StatusUnauthorized, "send Authorization: Bearer NAME, with one of "+strings.Join(shoppers, ", "))
			return
		}
		s.mu.Lock()
		cart := change(s.carts[shopper])
		s.carts[shopper] = cart
		s.mu.Unlock()
		reply(w, http.StatusOK, object{"shopper": shopper, "products": append([]int{}, cart...)})
	}
}

func withProduct(next func(http.ResponseWriter, *http.Request, int)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if id, ok := productID(r.PathValue("id")); ok {
			next(w, r, id)
		} else {
			refuse(w, http.StatusNotFound, "products have ids from 1 to "+strconv.Itoa(products))
		}
	}
}

// productID takes one spelling only: the tag of /products/07 is not the one that the webhook invalidates.
func productID(text string) (int, bool) {
	id, _ := strconv.Atoi(text)
	return id, id >= 1 && id <= products && strconv.Itoa(id) == text
}

func refuse(w http.ResponseWriter, status int, reason string) {
	reply(w, status, object{"error": reason})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}
