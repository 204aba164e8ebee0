// Package outbound holds what httpcache's Transport and graphql's have in common.
package outbound

import (
	"net/http"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
)

// Defaults fills in the base and the budget of the Transport with a name, where they are nil.
func Defaults(cache *larder.Cache, name string, base *http.RoundTripper, limits **budget.Budget) (err error) {
	if *base == nil {
		*base = http.DefaultTransport
	}
	if *limits == nil {
		*limits, err = budget.New(cache, budget.Config{Name: "transport " + name})
	}
	return err
}

// CloseIdleConnections closes those of a transport that has any.
func CloseIdleConnections(base http.RoundTripper) {
	(&http.Client{Transport: base}).CloseIdleConnections()
}
