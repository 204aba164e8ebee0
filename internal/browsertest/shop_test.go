package browsertest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
)

// A shop sells one product. Its page is the same for everyone, but for an include of the cart.
type shop struct {
	// lookUp is how the page gets the price.
	lookUp func(ctx context.Context, id string) (int64, error)

	price, pagesRendered, cartsRendered atomic.Int64

	mu    sync.Mutex
	carts map[string][]string // by session
}

func newShop() *shop {
	s := &shop{carts: map[string][]string{}}
	s.price.Store(20)
	s.lookUp = func(context.Context, string) (int64, error) { return s.price.Load(), nil }
	return s
}

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.home)
	mux.HandleFunc("GET /products/{id}", s.product)
	mux.HandleFunc("GET /cart", s.cart)
	mux.HandleFunc("POST /cart", s.add)
	return mux
}

func (s *shop) home(w http.ResponseWriter, r *http.Request) {
	if session(r) == "" {
		http.SetCookie(w, &http.Cookie{Name: "session", Value: rand.Text(), HttpOnly: true})
	}
	fmt.Fprint(w, `<!doctype html><title>Shop</title><a id="kettle" href="/products/kettle">Kettle</a>`)
}

func (s *shop) product(w http.ResponseWriter, r *http.Request) {
	s.pagesRendered.Add(1)
	price, err := s.lookUp(r.Context(), r.PathValue("id"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	fmt.Fprintf(w, `<!doctype html><title>Kettle</title>
<esi:include src="/cart"/>
<form method="post" action="/cart">
	<button id="red" name="colour" value="red">Add a red one</button>
	<button id="blue" name="colour" value="blue">Add a blue one</button>
</form>
<p id="price">€%d</p>%s`, price, strings.Repeat("<p>It boils water.</p>", 200))
}

func (s *shop) cart(w http.ResponseWriter, r *http.Request) {
	s.cartsRendered.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	fmt.Fprintf(w, `<p id="cart">%v</p>`, s.carts[session(r)])
}

// add invalidates nothing itself: a cache drops what it has for the URL of a POST. It does the
// same for a Location (RFC 9111, 4.4), so a redirect to the product would drop the shared page.
func (s *shop) add(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.carts[session(r)] = append(s.carts[session(r)], r.FormValue("colour"))
	s.mu.Unlock()
	s.home(w, r)
}

func session(r *http.Request) string {
	if cookie, err := r.Cookie("session"); err == nil {
		return cookie.Value
	}
	return ""
}
