package larder

import (
	"time"

	"github.com/larder-cache/larder/internal/engine"
)

// Result is a value and the truth about where it came from.
type Result[V any] struct {
	// Value is shared with other readers: treat it as read-only.
	Value  V
	Status Status
	// Age is the time since the origin produced the value.
	Age time.Duration
	// Cause says why a value is Stale: ErrAged, ErrExpired or the error of a load.
	Cause error
}

// Status says what an answer is. It prints as its name in lower case.
type Status uint8

// The statuses.
const (
	Hit   = Status(engine.Hit)   // a fresh stored value
	Miss  = Status(engine.Miss)  // loaded for this read
	Stale = Status(engine.Stale) // no longer fresh, but inside a window of its policy
)

func (s Status) String() string {
	switch s {
	case Hit:
		return "hit"
	case Miss:
		return "miss"
	case Stale:
		return "stale"
	}
	return "none"
}

var (
	// ErrAged is the Cause of a value that is older than its MaxAge and is being reloaded.
	ErrAged = engine.ErrAged
	// ErrExpired is the Cause of a value that Expire made stale and is being reloaded.
	ErrExpired = engine.ErrExpired
	// ErrClosed is returned once the cache is closed.
	ErrClosed = engine.ErrClosed
)
