package main

import (
	"bytes"
	_ "embed"
	"html/template"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"
)

//go:embed pages.html
var pagesHTML string

// html/template escapes "<", so no name or review can hold an ESI include.
var templates = template.Must(template.New("").Funcs(template.FuncMap{"repeat": strings.Repeat}).Parse(pagesHTML))

// languages has the default first. The cache reduces Accept-Language to one of them.
var languages = []string{"en", "de"}

var phrases = map[string]struct{ Hello, Cart, Empty, Name, Save, Add, Reviews string }{
	"en": {"Hello", "Cart", "empty", "Your name", "Save", "Add to cart", "Reviews"},
	"de": {"Hallo", "Warenkorb", "leer", "Ihr Name", "Speichern", "In den Warenkorb", "Bewertungen"},
}

func language(r *http.Request) string { return r.Header.Get("Accept-Language") }

// site renders every page anew.
type site struct {
	commerce, reviews api
	deploy            string
}

func (s site) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		products, err := s.commerce.graphql[[]product](r.Context(), productsQuery, variables{"language": language(r)})
		s.render(w, r, "home", products, err)
	})
	mux.HandleFunc("GET /products/{id}", func(w http.ResponseWriter, r *http.Request) {
		p, err := s.commerce.graphql[*product](r.Context(), productQuery, variables{"id": r.PathValue("id"), "language": language(r)})
		if err == nil && p == nil {
			http.NotFound(w, r)
			return
		}
		s.render(w, r, "product", p, err)
	})
	// A fragment of its own, so that a page can do without it while the third party is down.
	mux.HandleFunc("GET /products/{id}/reviews", func(w http.ResponseWriter, r *http.Request) {
		reviews, err := s.reviews.reviewsOf(r.Context(), r.PathValue("id"))
		s.render(w, r, "reviews", reviews, err)
	})
	mux.HandleFunc("GET /visitor", func(w http.ResponseWriter, r *http.Request) {
		var c cart
		var err error
		if token := cartToken(r); token != "" {
			c, err = s.commerce.graphql[cart](r.Context(), cartQuery, variables{"token": token, "language": language(r)})
		}
		s.render(w, r, "visitor", c, err)
	})
	mux.HandleFunc("POST /cart/products/{id}", func(w http.ResponseWriter, r *http.Request) {
		s.changeCart(w, r, addToCart, r.PathValue("id"), "/products/"+url.PathEscape(r.PathValue("id")))
	})
	mux.HandleFunc("POST /cart/name", func(w http.ResponseWriter, r *http.Request) {
		if name := r.PostFormValue("name"); name == "" || utf8.RuneCountInString(name) > 60 || !utf8.ValidString(name) {
			http.Error(w, "a name is text of 1 to 60 characters", http.StatusBadRequest)
		} else {
			s.changeCart(w, r, setName, name, "/")
		}
	})
	return http.NewCrossOriginProtection().Handler(mux)
}

func cartToken(r *http.Request) string {
	if cookie, err := r.Cookie("cart"); err == nil {
		return cookie.Value
	}
	return ""
}

// changeCart is the only place that sets the cookie: a page that did could not be stored.
func (s site) changeCart(w http.ResponseWriter, r *http.Request, mutation, value, next string) {
	c, err := s.commerce.graphql[*cart](r.Context(), mutation, variables{"token": cartToken(r), "value": value})
	switch {
	case err != nil:
		fail(w, err)
	case c == nil:
		http.NotFound(w, r)
	default:
		// Add Secure when the site is served over HTTPS.
		http.SetCookie(w, &http.Cookie{Name: "cart", Value: c.Token, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
		http.Redirect(w, r, next, http.StatusSeeOther)
	}
}

// render sends a template, unless there was an error in getting its data.
func (s site) render(w http.ResponseWriter, r *http.Request, name string, data any, err error) {
	var page bytes.Buffer
	if err == nil {
		err = templates.ExecuteTemplate(&page, name, map[string]any{"Data": data, "Language": language(r), "Say": phrases[language(r)], "Deploy": s.deploy})
	}
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Language", language(r))
	w.Write(page.Bytes())
}

func fail(w http.ResponseWriter, err error) {
	slog.Error("a request failed", "error", err)
	http.Error(w, "the shop is unavailable", http.StatusBadGateway)
}
