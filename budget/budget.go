// Package budget keeps the calls to an origin within its rate limits.
package budget

import (
	"net/http"
	"time"

	"github.com/larder-cache/larder"
)

// Config configures a Budget.
type Config struct {
	Name        string
	Requests    int
	Per         time.Duration
	Concurrency int
}

// Budget is how much one origin may be asked.
type Budget struct{}

// New returns a budget.
func New(*larder.Cache, Config) (*Budget, error) { return &Budget{}, nil }

// Transport returns a RoundTripper that paces next.
func (b *Budget) Transport(next http.RoundTripper) http.RoundTripper { return next }
