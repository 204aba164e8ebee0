package gateway

import (
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"
)

// A requestBody limits a body's size and how long its client may stall. There
// is no limit on the whole, which would cut a large upload short.
type requestBody struct {
	io.ReadCloser
	control *http.ResponseController
	timeout time.Duration

	// mu guards against the transport, which may still read after the handler has returned.
	mu    sync.Mutex
	ended bool
}

func newRequestBody(w http.ResponseWriter, body io.ReadCloser, config *Config) *requestBody {
	if config.MaxRequestBody > 0 {
		body = http.MaxBytesReader(w, body, int64(config.MaxRequestBody))
	}
	b := &requestBody{ReadCloser: body, control: http.NewResponseController(w), timeout: config.ClientTimeout}
	// The origin may answer while it still reads, and net/http would discard the rest of the body.
	_ = b.control.EnableFullDuplex()
	return b
}

// A bodyError is the client's fault, not the origin's.
type bodyError struct{ error }

func (e bodyError) status() int {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](e.error); tooLarge {
		return http.StatusRequestEntityTooLarge
	}
	if errors.Is(e.error, os.ErrDeadlineExceeded) {
		return http.StatusRequestTimeout
	}
	return http.StatusBadRequest
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.setDeadline(time.Now().Add(b.timeout), false)
	n, err := b.ReadCloser.Read(p)
	switch {
	case err == nil || errors.Is(err, io.EOF):
		// No deadline runs while it is the origin that is slow.
		b.setDeadline(time.Time{}, err != nil)
		return n, err
	default:
		b.setDeadline(time.Now(), true)
		return n, bodyError{err}
	}
}

// close bounds net/http's own reading of what the origin left unread.
func (b *requestBody) close() { b.setDeadline(time.Now().Add(b.timeout), true) }

func (b *requestBody) setDeadline(deadline time.Time, last bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ended {
		b.ended = last
		_ = b.control.SetReadDeadline(deadline) // fails only on a closed connection
	}
}

// A streamWriter limits how long an HTTP/2 client may stall a response by flow
// control, which the connection's own write timeout cannot see.
type streamWriter struct {
	http.ResponseWriter
	timeout time.Duration
	timer   *time.Timer
	written int

	// mu keeps the timer from touching the response once the handler has returned.
	mu     sync.Mutex
	closed bool
}

const (
	// streamBuffer is what net/http takes without sending. Below it no timer is needed.
	streamBuffer = 4 << 10
	// streamStep is the progress that a client must make in each timeout.
	streamStep = 256 << 10
)

func (s *streamWriter) Write(p []byte) (n int, err error) {
	if s.written += len(p); s.written <= streamBuffer {
		return s.ResponseWriter.Write(p)
	}
	for step := range slices.Chunk(p, streamStep) {
		s.watch()
		m, err := s.ResponseWriter.Write(step)
		s.timer.Stop()
		if n += m; err != nil {
			return n, err
		}
	}
	return n, nil
}

func (s *streamWriter) FlushError() error {
	s.watch()
	defer s.timer.Stop()
	return http.NewResponseController(s.ResponseWriter).Flush()
}

func (s *streamWriter) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s *streamWriter) watch() {
	if s.timer == nil {
		s.timer = time.AfterFunc(s.timeout, s.cutOff)
	} else {
		s.timer.Reset(s.timeout)
	}
}

func (s *streamWriter) cutOff() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(time.Unix(1, 0)) // HTTP/2 always supports it
	}
}

func (s *streamWriter) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}
