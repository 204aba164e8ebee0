package larder

import (
	"errors"
	"fmt"
	"time"

	"github.com/larder-cache/larder/internal/engine"
)

// Policy says how long a value may be served, in the terms of Cache-Control.
// Both stale windows start when MaxAge ends. The zero Policy is Short.
type Policy struct {
	// MaxAge is how long a value is fresh.
	MaxAge time.Duration
	// StaleWhileRevalidate is how long a stale value is served at once, while it is reloaded in the background.
	StaleWhileRevalidate time.Duration
	// StaleIfError is how long a stale value stands in for a load that fails.
	StaleIfError time.Duration
	// NoStore gives every read a load of its own and keeps nothing.
	NoStore bool
}

// The preset policies.
var (
	// Short is fresh for 1 second, then served while it is reloaded for 9 more.
	Short = Policy{MaxAge: time.Second, StaleWhileRevalidate: 9 * time.Second}
	// Long is fresh for 1 hour, then served while it is reloaded for 23 more.
	Long = Policy{MaxAge: time.Hour, StaleWhileRevalidate: 23 * time.Hour}
	// NoStore caches nothing.
	NoStore = Policy{NoStore: true}
)

func (p Policy) check() error {
	for _, window := range []struct {
		name   string
		length time.Duration
	}{{"MaxAge", p.MaxAge}, {"StaleWhileRevalidate", p.StaleWhileRevalidate}, {"StaleIfError", p.StaleIfError}} {
		switch {
		case window.length < 0:
			return fmt.Errorf("%s is negative (%v)", window.name, window.length)
		case window.length > 0 && p.NoStore:
			return errors.New("NoStore keeps nothing, so it contradicts " + window.name)
		}
	}
	return nil
}

func (p Policy) lifetime() engine.Lifetime {
	if p == (Policy{}) {
		p = Short
	}
	return engine.Lifetime{MaxAge: p.MaxAge, StaleWhileRevalidate: p.StaleWhileRevalidate, StaleIfError: p.StaleIfError}
}
