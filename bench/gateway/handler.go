//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
)

// A bareHandler writes the middleware's hits with no cache: it finds one by the
// request's target, assigns prepared header values and writes the body.
type bareHandler struct {
	hits map[string]*recordedHit
	rest application
}

type recordedHit struct {
	fields []field
	body   []byte
}

type field struct {
	name   string
	values []string
}

func (b *bareHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	hit := b.hits[r.RequestURI]
	if hit == nil {
		b.rest.ServeHTTP(w, r)
		return
	}
	h := w.Header()
	for _, f := range hit.fields {
		h[f.name] = f.values
	}
	w.Write(hit.body)
}

// recordHits needs a different target for each answer. Requests for the same
// answer share its memory, as they do in the cache.
func recordHits(cached http.Handler, addr string, requests []request) (*bareHandler, error) {
	bare := &bareHandler{hits: map[string]*recordedHit{}}
	answers := map[resource]*recordedHit{}
	for _, r := range requests {
		if answers[r.resource] == nil {
			hit, err := recordHit(cached, addr, r)
			if err != nil {
				return nil, err
			}
			answers[r.resource] = hit
		}
		bare.hits[r.target()] = answers[r.resource]
	}
	return bare, nil
}

func recordHit(cached http.Handler, addr string, r request) (*recordedHit, error) {
	req, err := r.toHTTP(context.Background(), addr)
	if err != nil {
		return nil, err
	}
	req.RequestURI = r.target()
	var w *httptest.ResponseRecorder
	if err := awaitHit(r, func() (http.Header, error) {
		w = httptest.NewRecorder()
		cached.ServeHTTP(w, req)
		if w.Code != http.StatusOK {
			return nil, fmt.Errorf("GET %s: status %d", r.target(), w.Code)
		}
		return w.Header(), nil
	}); err != nil {
		return nil, err
	}
	hit := &recordedHit{body: w.Body.Bytes()}
	for name, values := range w.Header() {
		hit.fields = append(hit.fields, field{name, values})
	}
	return hit, nil
}
