package gateway

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/engine"
)

var (
	errUploadStalled = fmt.Errorf("the origin stopped reading the request's body: %w", os.ErrDeadlineExceeded)
	errBodyStalled   = fmt.Errorf("the origin stopped sending the response's body: %w", os.ErrDeadlineExceeded)
)

// sendGenerally adds to http.Transport the timeouts that it lacks: for an origin
// that neither reads a body nor answers, and for one that stalls in its own.
func (t *transport) sendGenerally(r *http.Request) (*http.Response, error) {
	// A write is seen through to its answer even if its client leaves. The origin may
	// make it all the same, and only the answer says when to invalidate.
	client, timeout := r.Context(), t.general.ResponseHeaderTimeout
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(client))
	tie := func() { context.AfterFunc(client, func() { cancel(context.Cause(client)) }) }
	if isRead(r) {
		tie()
	} else {
		defer tie()
	}

	if r = r.WithContext(ctx); isQuery(r) && r.Header["Idempotency-Key"] == nil {
		// Without a value it is not sent, but has a POST repeated if a reused connection closes unanswered.
		r.Header = maps.Clone(r.Header)
		r.Header["Idempotency-Key"] = nil
	}
	if r.Body != nil {
		body := &upload{ReadCloser: r.Body, timeout: timeout, stall: time.AfterFunc(timeout, func() { cancel(errUploadStalled) })}
		defer body.answered()
		r.Body = body
	}
	response, err := t.general.RoundTrip(r)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err == nil && !mayPause(r, response):
		response.Body = &download{ReadCloser: response.Body, timeout: timeout, giveUp: func() { cancel(errBodyStalled) }}
	}
	return response, err
}

func isRead(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead || engine.IsReadOnly(r.Context())
}

// isQuery reports whether a request changes nothing, and has a body that is all in memory.
func isQuery(r *http.Request) bool { return r.GetBody != nil && engine.IsReadOnly(r.Context()) }

// mayPause reports whether a response's body can rightly be silent for long: it is
// a tunnel or a stream of events, or may be waiting for the request's own body.
func mayPause(r *http.Request, response *http.Response) bool {
	contentType := strings.ToLower(response.Header.Get("Content-Type"))
	return (r.Body != nil && !isQuery(r)) || response.StatusCode == http.StatusSwitchingProtocols ||
		strings.HasPrefix(contentType, "text/event-stream") || strings.HasPrefix(contentType, "multipart/x-mixed-replace") ||
		strings.HasPrefix(contentType, "multipart/mixed")
}

// A download times each read, which is the origin's. The gaps between them are the client's.
type download struct {
	io.ReadCloser
	timeout time.Duration
	giveUp  func()
}

func (d *download) Read(p []byte) (int, error) {
	defer time.AfterFunc(d.timeout, d.giveUp).Stop()
	return d.ReadCloser.Read(p)
}

// An upload times the gaps between reads, which are the origin's. The reads themselves are the client's.
type upload struct {
	io.ReadCloser
	timeout time.Duration
	stall   *time.Timer

	// mu keeps a read that ends after the answer has begun from starting the timer again.
	mu   sync.Mutex
	over bool
}

func (u *upload) Read(p []byte) (int, error) {
	u.stall.Stop()
	n, err := u.ReadCloser.Read(p)
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.over {
		u.stall.Reset(u.timeout)
	}
	return n, err
}

func (u *upload) answered() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.over = true
	u.stall.Stop()
}
