package graphql

import (
	"errors"

	"github.com/larder-cache/larder/internal/engine"
)

var (
	errTooLarge = errors.New("the body is too large")
	errNoRoom   = errors.New("bodies in flight hold half of the memory")
)

// A buffer holds a body, within a limit and the cache's memory budget. It must be released.
type buffer struct {
	engine *engine.Engine
	limit  int64
	// needed is set if the body must be read even when memory is short, as a mutation's answer must.
	needed bool

	data     []byte
	reserved int64
	err      error
}

// freeBytes need no room in the budget, as with any response.
const freeBytes = 64 << 10

func (b *buffer) Write(p []byte) (int, error) {
	switch size := int64(len(b.data) + len(p)); {
	case b.err != nil:
	case size > b.limit:
		b.err = errTooLarge
	case size <= max(freeBytes, b.reserved):
	case b.engine.Reserve(2*size - b.reserved): // the slice grows by as much
		b.reserved = 2 * size
	case !b.needed:
		b.err = errNoRoom
	}
	if b.err != nil {
		return 0, b.err
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

func (b *buffer) release() {
	if b.reserved > 0 {
		b.engine.Release(b.reserved)
		b.reserved = 0
	}
}
