package larder

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/larder-cache/larder/internal/engine"
)

// Policy says how long a value may be served and to whom, in the terms of
// Cache-Control. Both stale windows start when MaxAge ends. A Policy that sets
// none of those three durations, like the zero Policy, has those of Short.
type Policy struct {
	// MaxAge is how long a value is fresh.
	MaxAge time.Duration
	// StaleWhileRevalidate is how long a stale value is served at once, while it is reloaded in the background.
	StaleWhileRevalidate time.Duration
	// StaleIfError is how long a stale value stands in for a load that fails.
	StaleIfError time.Duration

	// Private keeps a value for each user: see WithUser.
	Private bool
	// NoStore gives every read a load of its own and keeps nothing.
	NoStore bool

	// NotFoundMaxAge is how long ErrNotFound is kept. By default it is not.
	NotFoundMaxAge time.Duration

	// SoftTimeout is how long a load may take before a value inside its
	// StaleIfError window stands in for it. The load goes on.
	SoftTimeout time.Duration

	// MinAge is how old a value must be before a read has it reloaded in the background.
	// A total that every write expires is then loaded once in that time, and is Stale meanwhile.
	// It must be shorter than StaleWhileRevalidate. It never delays an invalidation.
	MinAge time.Duration

	// Jitter shortens each value's MaxAge by a random part of this fraction, so
	// that values loaded together do not go stale together.
	Jitter float64

	// RefreshAhead has a value reloaded in the background if it is read in this
	// last fraction of its MaxAge, so that a hot key is never stale.
	RefreshAhead float64

	// AdaptiveMaxAge lets a key's MaxAge grow up to this. It doubles with each
	// reload that finds the same value, and halves with each that finds another.
	AdaptiveMaxAge time.Duration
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

func (p *Policy) hasWindows() bool {
	return p.MaxAge != 0 || p.StaleWhileRevalidate != 0 || p.StaleIfError != 0
}

// WithDefaults returns the policy as it is applied: with the windows of [Short] if it sets none, unless it is NoStore.
func (p Policy) WithDefaults() Policy {
	if !p.NoStore && !p.hasWindows() {
		p.MaxAge, p.StaleWhileRevalidate = Short.MaxAge, Short.StaleWhileRevalidate
	}
	return p
}

// Check says how the policy contradicts itself, if it does.
func (p Policy) Check() error {
	_, err := p.settled()
	return err
}

// settled returns the policy with its defaults, or says how it contradicts itself.
func (p Policy) settled() (Policy, error) {
	for _, d := range p.directives() {
		switch {
		case d.duration != nil && *d.duration < 0:
			return p, fmt.Errorf("%s is negative (%v)", d.field, *d.duration)
		case d.fraction != nil && !(*d.fraction >= 0 && *d.fraction < 1):
			return p, fmt.Errorf("%s is %v; it is a fraction of MaxAge, from 0 to below 1", d.field, *d.fraction)
		case p.NoStore && d.flag == nil && d.isSet():
			return p, errors.New("NoStore keeps nothing, so it contradicts " + d.field)
		}
	}
	switch p = p.WithDefaults(); {
	case p.SoftTimeout > 0 && p.StaleIfError <= p.StaleWhileRevalidate:
		return p, errors.New("SoftTimeout serves values inside StaleIfError, which must then be longer than StaleWhileRevalidate")
	case p.MinAge > 0 && p.StaleWhileRevalidate <= p.MinAge:
		return p, errors.New("MinAge serves values inside StaleWhileRevalidate, which must then be longer than MinAge")
	case p.MaxAge == 0 && (p.Jitter > 0 || p.RefreshAhead > 0 || p.AdaptiveMaxAge > 0):
		return p, errors.New("MaxAge is zero, and Jitter, RefreshAhead and AdaptiveMaxAge all work on it")
	case p.AdaptiveMaxAge > 0 && p.AdaptiveMaxAge < p.MaxAge:
		return p, fmt.Errorf("AdaptiveMaxAge (%v) is the upper bound, but is less than MaxAge (%v)", p.AdaptiveMaxAge, p.MaxAge)
	}
	return p, nil
}

// adapt returns the MaxAge that follows one of the given length.
func (p *Policy) adapt(previous time.Duration, unchanged bool) time.Duration {
	if unchanged {
		return max(p.MaxAge, previous+min(previous, p.AdaptiveMaxAge-previous))
	}
	return max(p.MaxAge, min(previous/2, p.AdaptiveMaxAge))
}

// longestMaxAge is for ever, and leaves the clock room to take a fraction of it.
const longestMaxAge = 100 * 365 * 24 * time.Hour

// lifetime returns the windows of one value, whose MaxAge before jitter is period.
func (p *Policy) lifetime(period time.Duration) engine.Lifetime {
	maxAge := p.jittered(min(period, longestMaxAge))
	return engine.Lifetime{
		MaxAge:               maxAge,
		StaleWhileRevalidate: p.StaleWhileRevalidate,
		StaleIfError:         p.StaleIfError,
		RefreshAhead:         time.Duration(float64(maxAge) * p.RefreshAhead),
	}
}

func (p *Policy) jittered(d time.Duration) time.Duration {
	return d - time.Duration(float64(d)*p.Jitter*rand.Float64())
}
