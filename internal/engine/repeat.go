package engine

import (
	"errors"
	"time"
)

// repeatBytes covers a timer and its closures.
const repeatBytes = 256

var errTooManyRepeats = errors.New("larder: the invalidation was made but will not be repeated: " +
	"those that wait to be already fill a sixteenth of the memory budget")

// Repeat runs an invalidation of the tags again after a delay, unless the engine has closed by then.
func (e *Engine) Repeat(delay time.Duration, tags []string, invalidate func() error) error {
	size := int64(repeatBytes)
	for _, tag := range tags {
		size += int64(len(tag)) + 24
	}
	if e.repeating.Add(size) > e.memory.budget/16 {
		e.repeating.Add(-size)
		return errTooManyRepeats
	}
	e.memory.inFlight.Add(size)
	time.AfterFunc(delay, func() {
		defer e.Release(size)
		defer e.repeating.Add(-size)
		if err := invalidate(); err != nil && !errors.Is(err, ErrClosed) {
			e.Log.Error("larder: an invalidation could not be repeated", "error", err)
		}
	})
	return nil
}
