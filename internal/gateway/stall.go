package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// A requestBody limits a body's size and how long its client may stall. There
// is no limit on the whole, which would cut a large upload short.
type requestBody struct {
	body    io.Reader
	w       http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration

	// reading is held for the whole of each Read.
	reading sync.Mutex
	// mu guards against the transport, which may still read after the handler has returned.
	mu  sync.Mutex
	err error // what every further Read returns
}

// limitBody returns r with a requestBody, and a function to call before the handler returns.
func limitBody(w http.ResponseWriter, r *http.Request, config *Config) (_ *http.Request, finish func()) {
	b := &requestBody{body: r.Body, w: w, control: http.NewResponseController(w), timeout: config.ClientTimeout}
	if config.MaxRequestBody > 0 {
		// It is not given w, whose header it would change from the transport's goroutine.
		b.body = http.MaxBytesReader(nil, r.Body, int64(config.MaxRequestBody))
	}
	// The origin may answer while it still reads, and net/http would discard the rest of the body.
	_ = b.control.EnableFullDuplex()
	_ = b.setDeadline(time.Time{}, nil) // lifts the server's ReadTimeout

	// net/http cancels the request before a failed read returns. The cancellation is held
	// back until it has, or the proxy would blame the origin for the client's fault.
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(r.Context()))
	stop := context.AfterFunc(r.Context(), func() { cancel(b.awaitFault()) })
	limited := r.WithContext(ctx)
	limited.Body = b
	return limited, func() {
		stop()
		cancel(nil)
		if whole := b.end(); !whole && r.ProtoMajor == 1 {
			b.abandon()
		}
	}
}

// A bodyError is the client's fault, not the origin's.
type bodyError struct{ error }

func (e bodyError) Unwrap() error { return e.error }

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
	b.reading.Lock()
	defer b.reading.Unlock()
	if err := b.setDeadline(time.Now().Add(b.timeout), nil); err != nil {
		return 0, err
	}
	n, err := b.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = bodyError{err}
	}
	// No deadline runs while it is the origin that is slow.
	return n, b.setDeadline(time.Time{}, err)
}

// Close leaves the body to net/http, whose own Close waits for the rest of it.
func (*requestBody) Close() error { return nil }

// setDeadline does nothing once the body has ended, which a non-nil err does. It returns how the body ended.
func (b *requestBody) setDeadline(deadline time.Time, err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil {
		b.err = err
		_ = b.control.SetReadDeadline(deadline) // fails only on a closed connection
	}
	return b.err
}

// awaitFault waits for a running Read, and returns the body's bodyError if it has one.
func (b *requestBody) awaitFault() error {
	b.reading.Lock()
	defer b.reading.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	if fault, ok := errors.AsType[bodyError](b.err); ok {
		return fault
	}
	return nil
}

// end refuses further reads, and reports whether the whole body was read.
func (b *requestBody) end() (whole bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil {
		b.err = http.ErrBodyReadAfterClose
	}
	return errors.Is(b.err, io.EOF)
}

// abandon ends an HTTP/1 connection after its response. In full duplex, net/http
// would read the rest of the body and keep the connection even if that failed, and
// then take what the client sends of the body for a new request.
func (b *requestBody) abandon() {
	// Passing a MaxBytesReader's limit is the one way to say so after the header is written.
	_, _ = io.Copy(io.Discard, http.MaxBytesReader(b.w, io.NopCloser(strings.NewReader("x")), 0))
	// A running Read must end first: net/http would end it too, but clear the deadline
	// afterwards and wait for the rest of the body for ever. One that has just
	// reached the body's end clears it as well, and leaves nothing to wait for.
	_ = b.control.SetReadDeadline(longAgo)
	_ = b.awaitFault()
}

// longAgo is a deadline that has passed.
var longAgo = time.Unix(1, 0)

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
		_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(longAgo) // HTTP/2 always supports it
	}
}

func (s *streamWriter) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}
