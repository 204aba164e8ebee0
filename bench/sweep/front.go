//go:build linux

package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/larder-cache/larder/httpcache"
)

var fronts = []string{"middleware", "Transport", "gateway"}

// A front is a cache before an origin. An answer's body lasts until the next request.
type front func(*http.Request) *answer

// An answer is a reusable http.ResponseWriter, so that the figures are the cache's.
type answer struct {
	status int
	header http.Header
	body   bytes.Buffer
}

func (a *answer) Header() http.Header         { return a.header }
func (a *answer) WriteHeader(status int)      { a.status = status }
func (a *answer) Write(p []byte) (int, error) { return a.body.Write(p) }

// front puts the column's interface before an origin.
func (t *trial) front(origin http.Handler, rules ...httpcache.Rule) front {
	switch t.column {
	case "Transport":
		return t.client(must(httpcache.NewTransport(t.cache(), httpcache.TransportConfig{Base: inProcess{origin}})))
	case "gateway":
		return t.serve(origin, settings{"rules": ruleSettings(rules)}).front()
	default:
		return handlerFront(must(httpcache.New(t.cache(), httpcache.Config{Rules: rules})).Handler(origin))
	}
}

func handlerFront(handler http.Handler) front {
	a := &answer{header: http.Header{}}
	return func(r *http.Request) *answer {
		a.status = http.StatusOK
		clear(a.header)
		a.body.Reset()
		handler.ServeHTTP(a, r)
		return a
	}
}

func (t *trial) client(transport http.RoundTripper) front {
	a := new(answer)
	return func(r *http.Request) *answer {
		response, err := transport.RoundTrip(r)
		t.check(err)
		defer response.Body.Close()
		a.status, a.header = response.StatusCode, response.Header
		a.body.Reset()
		_, err = io.Copy(&a.body, response.Body)
		t.check(err)
		return a
	}
}

// inProcess is an origin without a network.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	p.ServeHTTP(recorder, r)
	response := recorder.Result()
	response.Request = r
	return response, nil
}

const site = "http://shop.test"

// get returns a request with headers, which are given as names and values in turn.
func get(path string, headers ...string) *http.Request {
	r := must(http.NewRequest(http.MethodGet, site+path, http.NoBody))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

// expect checks an answer's X-Cache and the length of its body.
func (t *trial) expect(a *answer, outcome string, length int) {
	if a.status >= 300 {
		t.Fatalf("the status is %d: %.200s", a.status, &a.body)
	}
	if got := a.header.Get("X-Cache"); got != outcome {
		t.Fatalf("X-Cache is %q, not %s: %s", got, outcome, a.header.Get("Cache-Status"))
	}
	t.want("the body's length", a.body.Len(), length)
}
