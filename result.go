package larder

import (
	"fmt"
	"time"

	"github.com/larder-cache/larder/internal/engine"
)

// Result is a value and the truth about where it came from.
type Result[V any] struct {
	// Value is shared with other readers, unless the query has
	// Options.CopyOnRead: treat it, and all that it points to, as read-only.
	Value  V
	Status Status
	// Age is the time since the origin produced or confirmed the value.
	Age time.Duration
	// LoadedAt is when it did, and LoadTime is how long it took to.
	LoadedAt time.Time
	LoadTime time.Duration
	// Cause says why the value is Stale or a Fallback: ErrAged, ErrExpired, ErrSlow,
	// ErrUnconfirmed or the error of a load.
	Cause error
	// Err says why there is no value. A read of one key also returns it.
	Err error
}

// Summary describes the answer in a line, such as "stale, 3m0s old: rate limited".
func (r Result[V]) Summary() string {
	text := r.Status.String()
	switch r.Status {
	case Hit, Stale:
		text += fmt.Sprintf(", %v old", r.Age.Truncate(time.Second))
	case Miss, Bypass:
		text += fmt.Sprintf(", loaded in %v", r.LoadTime.Round(time.Millisecond))
	case Fallback:
	}
	if r.Cause != nil {
		text += ": " + r.Cause.Error()
	}
	if r.Err != nil {
		text += ": " + r.Err.Error()
	}
	return text
}

// Status says what an answer is. The zero Status belongs to a read that failed.
type Status uint8

// The statuses.
const (
	Hit      = Status(engine.Hit)      // a fresh stored value
	Miss     = Status(engine.Miss)     // loaded for this read
	Stale    = Status(engine.Stale)    // no longer fresh but inside a window of its policy, or built from such a value
	Fallback = Status(engine.Fallback) // from Options.Fallback, or built from such a value
	Bypass   = Status(engine.Bypass)   // loaded for this read alone, and not stored
)

// String returns the status's name in lower case.
func (s Status) String() string {
	switch s {
	case Hit:
		return "hit"
	case Miss:
		return "miss"
	case Stale:
		return "stale"
	case Fallback:
		return "fallback"
	case Bypass:
		return "bypass"
	}
	return "none"
}

// MarshalText implements encoding.TextMarshaler.
func (s Status) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
