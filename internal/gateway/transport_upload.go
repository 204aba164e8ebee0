package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"
)

var errUploadStalled = fmt.Errorf("the origin stopped reading the request's body: %w", os.ErrDeadlineExceeded)

// sendUpload gives up on an origin that neither reads the body nor answers.
// The transport's own timeout starts only once the whole body has been sent.
func (t *transport) sendUpload(r *http.Request) (*http.Response, error) {
	// It ends with the client's request at the latest.
	ctx, cancel := context.WithCancelCause(r.Context())
	body := &upload{ReadCloser: r.Body, timeout: t.general.ResponseHeaderTimeout}
	body.stall = time.AfterFunc(body.timeout, func() { cancel(errUploadStalled) })
	defer body.answered()
	r = r.WithContext(ctx)
	r.Body = body
	response, err := t.general.RoundTrip(r)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return response, err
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
