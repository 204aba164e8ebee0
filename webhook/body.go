package webhook

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/larder-cache/larder/internal/engine"
)

// unreservedBytes of a body are no more than its connection costs anyway. Most payloads
// fit, and so are received even while other bodies have taken all the room.
const unreservedBytes = 32 << 10

// A body is read before its sender is known. So it takes room from the cache's budget,
// and only as bytes arrive: a Content-Length is free to send.
type body struct {
	engine   *engine.Engine
	bytes    []byte
	reserved int64
}

func (b *body) read(r *http.Request, limit int64) *refusal {
	tooLarge := &refusal{http.StatusRequestEntityTooLarge, fmt.Errorf("the body is larger than %d bytes", limit)}
	if r.ContentLength > limit {
		return tooLarge
	}
	for {
		if len(b.bytes) == cap(b.bytes) {
			// One byte more than is expected leaves room for the read that finds the end.
			size := min(max(2*int64(len(b.bytes)), unreservedBytes)-1, limit) + 1
			if r.ContentLength >= int64(len(b.bytes)) {
				size = min(size-1, r.ContentLength) + 1
			}
			if !b.grow(size) {
				return &refusal{http.StatusServiceUnavailable, errors.New("the cache's memory has no room for the body")}
			}
		}
		n, err := r.Body.Read(b.bytes[len(b.bytes):cap(b.bytes)])
		b.bytes = b.bytes[:len(b.bytes)+n]
		_, outerLimit := errors.AsType[*http.MaxBytesError](err)
		switch {
		case int64(len(b.bytes)) > limit:
			return tooLarge
		case outerLimit:
			return &refusal{http.StatusRequestEntityTooLarge, errors.New("the body is larger than the server allows")}
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return &refusal{http.StatusRequestTimeout, errors.New("the body did not arrive in time")}
		case err != nil:
			return &refusal{http.StatusBadRequest, errors.New("the body is cut short or malformed")}
		}
	}
}

func (b *body) grow(size int64) bool {
	if more := size - unreservedBytes - b.reserved; more > 0 {
		if !b.engine.Reserve(more) {
			return false
		}
		b.reserved += more
	}
	b.bytes = append(make([]byte, 0, size), b.bytes...)
	return true
}

func (b *body) release() {
	if b.reserved > 0 {
		b.engine.Release(b.reserved)
	}
}
