//go:build linux

package main

import (
	"net/http"
	"strings"
)

// What a site reads from a request, besides its URL.
const (
	sessionCookie  = "session"
	currencyCookie = "currency"
	storeHeader    = "X-Store"
)

// variantOf is all in a request that the answer depends on, besides the path. A cache that
// keys on too little, or passes on what it should have normalised, therefore gives a wrong body.
func variantOf(kind resourceKind, query string, h http.Header) string {
	cookie := func(name string) string {
		if c, err := (&http.Request{Header: h}).Cookie(name); err == nil {
			return c.Value
		}
		return ""
	}
	switch kind {
	case sessionKind:
		return variant(query, cookie(sessionCookie))
	case accountKind:
		return variant(query, h.Get("Authorization"))
	case localKind:
		return variant(query, h.Get(storeHeader), cookie(currencyCookie), h.Get("Accept-Language"))
	case cartKind:
		return cookie(sessionCookie)
	default:
		return ""
	}
}

func variant(inputs ...string) string { return strings.Join(inputs, "\n") }
