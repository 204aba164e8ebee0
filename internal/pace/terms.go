// Package pace decides when an origin may be called: within the limits that are
// configured or that it has reported, by the most deserving caller first.
package pace

import (
	"errors"
	"fmt"
	"strconv"
	"time"
)

// A Priority says how much a call is needed.
type Priority uint8

// The priorities, from the highest.
const (
	// Write changes something. Like Read, it waits for its turn.
	Write Priority = iota
	// Read has nothing else to answer with.
	Read
	// Refresh has a stale value to answer with, so it is refused rather than kept waiting.
	Refresh
	// Warm has no reader. It waits, and takes only what the others are unlikely to want.
	Warm
)

// A Demand is what the cache knows of the need for a call.
type Demand struct {
	Priority Priority
	// Heat ranks refreshes: it counts the stale answers that the entry has given. Entry tells them apart.
	Heat  int64
	Entry uint64
}

var (
	// ErrRateLimited matches every *Limited.
	ErrRateLimited = errors.New("rate limited")
	// ErrOriginDown is for a call that was not made because the last few have all failed.
	ErrOriginDown = errors.New("the origin keeps failing, so it is being left alone for a moment")
)

// Limited is the error of a call that a rate limit has refused or held back.
type Limited struct {
	// RetryAfter is how long to wait, or zero if that is not known.
	RetryAfter time.Duration
	// Err is the origin's own error, if there is one.
	Err error

	// personal is set if it says nothing of what another caller would get for the same request.
	counted, personal bool
}

// Counted returns a Limited that a budget already knows of, so that no other takes it for its own origin's.
func Counted(retryAfter time.Duration, err error) *Limited {
	return &Limited{RetryAfter: retryAfter, Err: err, counted: true}
}

func (e *Limited) Error() string {
	text := ErrRateLimited.Error()
	if e.RetryAfter > 0 {
		text += fmt.Sprintf(" for %v", max(time.Millisecond, e.RetryAfter.Round(time.Millisecond)))
	}
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

// IsCounted reports whether a budget made the error, rather than a loader.
func (e *Limited) IsCounted() bool { return e.counted }

// Is matches ErrRateLimited.
func (e *Limited) Is(target error) bool { return target == ErrRateLimited }

func (e *Limited) Unwrap() error { return e.Err }

// IsPersonal reports whether a hold was for one caller only, so that those who waited for its call should make their own.
func IsPersonal(err error) bool {
	limited, ok := errors.AsType[*Limited](err)
	return ok && limited.personal
}

// RetryAfter returns the value of that header for a refusal.
func RetryAfter(e *Limited) string {
	return strconv.FormatInt(int64(max(1, (e.RetryAfter+time.Second-1)/time.Second)), 10)
}

// A Scope says whose calls an origin counts together.
type Scope uint8

// The scopes.
const (
	// Unstated may be anyone's, even that of one visitor of a gateway.
	Unstated Scope = iota
	// PerCredential counts each credential apart, and all calls without one together.
	PerCredential
	// Everyone counts all calls together.
	Everyone
)

// AnyResource is the Resource of a limit that applies to every call.
const AnyResource = "*"

// A Report is what an origin's answer said of its limits. The zero Report says nothing.
type Report struct {
	Scope Scope
	// Resource names the calls that the quotas and the refusal apply to: AnyResource,
	// or a name such as "search". The empty name is that of ordinary calls.
	Resource string
	Quotas   []Quota

	// Refused is set if the answer is a refusal for the sake of a rate limit.
	Refused bool
	// RetryAfter is how long such calls must then wait. If it is zero, they wait until an
	// exhausted quota is back or, with none, for Backoff (or a second), which doubles while refusals go on.
	RetryAfter, Backoff time.Duration
	// RefusesAll extends the refusal to every resource.
	RefusesAll bool

	// Failed is set if the origin gave no answer, or one that says that it is down.
	Failed bool
}

// A Quota is the state of one limit, just after the call was counted.
type Quota struct {
	// Name tells apart the quotas of one resource.
	Name string
	// Limit is zero if it is not known. Both are in the origin's own units.
	Limit, Remaining float64
	// Cost is what a call like this one needs, or zero for one unit.
	Cost float64

	// A quota comes back either steadily, by Refill units a second, or all at once after
	// Reset, which may be up to Precision later than the truth but never earlier.
	Refill           float64
	Reset, Precision time.Duration
	// Window is the time between two resets, or zero if it is not known.
	Window time.Duration
}
