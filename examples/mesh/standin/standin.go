// Package standin stands in for a shop's REST API, which allows 150 calls in any 30 seconds. Delete it once you have your own.
package standin

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Products are numbered from 1 to this. Each costs 1,000 cents until its price is set.
const Products = 1000

const (
	quota   = 150
	window  = 30 * time.Second
	latency = 20 * time.Millisecond
)

// countries has each customer's, by token.
var countries = map[string]string{"ann": "NZ", "bob": "DE"}

// Backend is the API.
type Backend struct {
	mux                       http.ServeMux
	webhookURL, webhookSecret string

	mu     sync.Mutex
	recent []time.Time
	calls  map[string]int
	prices map[int]int
	carts  map[string]int
}

// New returns a backend that sends its webhooks to a URL, signed as Shopify signs them.
func New(webhookURL, webhookSecret string) *Backend {
	b := &Backend{webhookURL: webhookURL, webhookSecret: webhookSecret, calls: map[string]int{}, prices: map[int]int{}, carts: map[string]int{}}
	b.limited("GET /store", func(*http.Request) (any, int) {
		return map[string]string{"name": "The Tea Shop", "currency": "EUR"}, http.StatusOK
	})
	b.limited("GET /products/{id}", func(r *http.Request) (any, int) {
		if id, ok := productID(r); ok {
			return b.product(id), http.StatusOK
		}
		return nil, http.StatusNotFound
	})
	b.limited("GET /customer", signedIn(func(_ *http.Request, token string) any {
		return map[string]string{"country": countries[token]}
	}))
	b.limited("POST /cart/{id}", signedIn(func(r *http.Request, token string) any {
		line := token + " " + r.PathValue("id")
		b.carts[line]++
		return map[string]int{"quantity": b.carts[line]}
	}))

	// The merchant's side, which has no limit.
	b.mux.HandleFunc("GET /admin/calls", func(w http.ResponseWriter, _ *http.Request) { respond(w, b.Calls(), http.StatusOK) })
	b.mux.HandleFunc("POST /admin/products/{id}", b.setPrice)
	return b
}

func (b *Backend) ServeHTTP(w http.ResponseWriter, r *http.Request) { b.mux.ServeHTTP(w, r) }

// Calls counts the calls that were served, under names such as "GET /products/7", and the others under "429".
func (b *Backend) Calls() map[string]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.calls)
}

// An endpoint is called with the Backend locked.
type endpoint func(*http.Request) (body any, status int)

func (b *Backend) limited(pattern string, serve endpoint) {
	b.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		body, status := b.admit(r, serve)
		time.Sleep(latency) // after the read, so that a webhook can overtake an old price
		respond(w, body, status)
	})
}

func (b *Backend) admit(r *http.Request, serve endpoint) (any, int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recent = slices.DeleteFunc(b.recent, func(t time.Time) bool { return time.Since(t) >= window })
	if len(b.recent) >= quota {
		b.calls["429"]++
		return nil, http.StatusTooManyRequests
	}
	b.recent = append(b.recent, time.Now())
	b.calls[r.Method+" "+r.URL.Path]++
	return serve(r)
}

func signedIn(serve func(r *http.Request, token string) any) endpoint {
	return func(r *http.Request) (any, int) {
		if token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); countries[token] != "" {
			return serve(r, token), http.StatusOK
		}
		return nil, http.StatusUnauthorized
	}
}

func productID(r *http.Request) (int, bool) {
	id, err := strconv.Atoi(r.PathValue("id"))
	return id, err == nil && id >= 1 && id <= Products
}

func (b *Backend) product(id int) any {
	price, set := b.prices[id]
	if !set {
		price = 1000
	}
	return map[string]any{"id": id, "name": fmt.Sprint("Tea no. ", id), "price": price}
}

// setPrice answers once its webhook has been answered.
func (b *Backend) setPrice(w http.ResponseWriter, r *http.Request) {
	id, ok := productID(r)
	price, err := strconv.Atoi(r.FormValue("price"))
	if !ok || err != nil || price < 0 {
		http.Error(w, fmt.Sprintf("give a product from 1 to %d, and price=CENTS", Products), http.StatusBadRequest)
		return
	}
	b.mu.Lock()
	b.prices[id] = price
	payload, _ := json.Marshal(b.product(id))
	b.mu.Unlock()
	if err := b.deliver(payload); err != nil {
		http.Error(w, "the price is set, but its webhook failed: "+err.Error(), http.StatusBadGateway)
		return
	}
	respond(w, json.RawMessage(payload), http.StatusOK)
}

func (b *Backend) deliver(payload []byte) error {
	request, err := http.NewRequest(http.MethodPost, b.webhookURL, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	mac := hmac.New(sha256.New, []byte(b.webhookSecret))
	mac.Write(payload)
	request.Header.Set("X-Shopify-Hmac-Sha256", base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	request.Header.Set("X-Shopify-Topic", "products/update")
	request.Header.Set("X-Shopify-Webhook-Id", rand.Text())
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it got %s", response.Status)
	}
	return nil
}

func respond(w http.ResponseWriter, body any, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}
