package httpcache

import (
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
)

// This file makes a Transport's Base look like the handler that an exchange calls.

// A baseError is what that handler panics with when Base fails. To a fetch it is a broken response.
type baseError struct{ err error }

func (e baseError) Error() string   { return e.err.Error() }
func (e baseError) Unwrap() []error { return []error{http.ErrAbortHandler, e.err} }

type baseHandler struct {
	*Transport
	call *call
}

func (b baseHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A deep copy, so that a Base that changes its request in place is found out too.
	sent := r.Clone(r.Context())
	b.call.restoreBody(sent)
	f, fetching := w.(*fetch)
	response, err := b.paced.RoundTrip(sent)
	switch {
	case err != nil && fetching && r.Context().Err() != nil:
		return // the fetch knows why it was cancelled
	case err != nil:
		panic(baseError{err})
	case response.Body == nil:
		response.Body = http.NoBody
	}
	defer response.Body.Close()

	if fetching {
		change := changeBeneath(r, response.Request)
		if f.unkeyed = change != ""; f.unkeyed {
			b.warnOfChange(r.URL.Host, change)
		}
		if p, ok := f.w.(*pipe); ok {
			p.from(response)
		}
	}
	h := w.Header()
	maps.Copy(h, response.Header)
	if response.ContentLength > 0 && h["Content-Length"] == nil {
		h["Content-Length"] = []string{strconv.FormatInt(response.ContentLength, 10)}
	}
	if len(response.Trailer) > 0 { // net/http has taken the declaration out of the header
		h["Trailer"] = slices.Sorted(maps.Keys(response.Trailer))
	}
	w.WriteHeader(response.StatusCode)

	piece := pieces.Get().(*[pieceSize]byte)
	defer pieces.Put(piece)
	// Without its WriteTo, a body that is in memory is copied like any other.
	if _, err := io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{response.Body}, piece[:]); err != nil {
		panic(baseError{err})
	}
}

func (t *Transport) warnOfChange(host, change string) {
	t.warned.Do(func() {
		t.core.engine.Log.Warn("larder: a request may have been changed beneath the cache, so its response was neither stored nor shared; "+
			"put the transport that adds credentials around the cache, as in &oauth2.Transport{Source: tokens, Base: cachingTransport}, "+
			"and have Base set Response.Request", "host", host, "changed", change)
	})
}
