// Package replay asks the HTTP cache for a page on nobody's behalf, and says whether that has stored it.
package replay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/pace"
	"github.com/larder-cache/larder/internal/protect"
)

// ErrMalformed leaves the URL out, because its query may hold a secret.
var ErrMalformed = errors.New("the URL is malformed")

// An Order has the HTTP cache load a request's response and replace the stored one on every node.
// It travels in the context, so that no client can give one.
type Order struct{ result atomic.Pointer[error] }

type orderKey struct{ engine.OwnKey }

// OrderOf returns nil if ctx has none.
func OrderOf(ctx context.Context) *Order {
	order, _ := ctx.Value(orderKey{}).(*Order)
	return order
}

// Report says, to an order that may be nil, whether its response was stored, and why not every node may know.
func (o *Order) Report(stored bool, announced error) {
	if o != nil && stored {
		o.result.Store(&announced)
	}
}

// Fill makes r, which has its URL, a GET from nobody.
func Fill(r *http.Request, host, target string) {
	r.Method, r.Host, r.RequestURI, r.RemoteAddr, r.Body = http.MethodGet, host, target, "0.0.0.0:0", http.NoBody
	r.Proto, r.ProtoMajor, r.ProtoMinor = "HTTP/1.1", 1, 1
	r.Header = http.Header{"User-Agent": {"larder"}, "Larder-Warm": {"1"}}
}

// Send gives a request from Fill to a handler that leads to the HTTP cache, with NeedFresh or
// NeedReload. It returns nil if the cache has a fresh response then.
func Send(e *engine.Engine, r *http.Request, need engine.Need, handler http.Handler) error {
	// The cache lets a handler go on past its load's deadline for as long as its client stays.
	ctx, cancel := context.WithTimeout(r.Context(), e.LoadTimeout())
	defer cancel()
	var order *Order
	if need == engine.NeedReload {
		order = new(Order)
	}
	ctx = context.WithValue(ctx, orderKey{}, order)
	if ctx.Value(http.ServerContextKey) == nil {
		// Without a server, httputil.ReverseProxy returns from a broken body as if it were whole.
		ctx = context.WithValue(ctx, http.ServerContextKey, new(http.Server))
	}
	w := &sink{header: http.Header{}, leave: cancel}
	broke := protect.Call(func() error { handler.ServeHTTP(w, r.WithContext(ctx)); return nil })
	if order != nil {
		if result := order.result.Load(); result != nil {
			return *result
		}
	}
	w.WriteHeader(http.StatusOK)
	switch {
	case w.failure != nil && (broke == nil || w.refused):
		return w.failure
	case ctx.Err() != nil:
		return fmt.Errorf("the response was not whole in time: %w", ctx.Err())
	case broke != nil:
		return errors.New("the response broke off")
	case order != nil:
		return errors.New("the response was not stored: it was too large or one user's, or was invalidated while it loaded")
	}
	return nil
}

// A sink is the ResponseWriter of a client that wants only the head.
type sink struct {
	header  http.Header
	leave   func()
	begun   bool
	failure error
	// refused is set once a body has been turned away.
	refused bool
}

func (s *sink) Header() http.Header { return s.header }

func (s *sink) WriteHeader(status int) {
	if !s.begun && status >= http.StatusOK {
		s.begun, s.failure = true, judge(status, s.header)
	}
}

// Write ends a response that is not being stored, which may be a download or never end.
func (s *sink) Write(p []byte) (int, error) {
	if s.WriteHeader(http.StatusOK); s.failure != nil {
		s.refused = true
		s.leave()
		return 0, s.failure
	}
	return len(p), nil
}

func (s *sink) Flush() { s.WriteHeader(http.StatusOK) }

// judge says why a head is not that of a fresh response of the cache's.
func judge(status int, h http.Header) error {
	line := strings.Join(h["Cache-Status"], ",")
	_, detail, _ := strings.Cut(line[strings.LastIndexByte(line, ',')+1:], "detail=")
	seconds, _ := strconv.ParseUint(h.Get("Retry-After"), 10, 16)
	switch label, wait := h.Get("X-Cache"), time.Duration(seconds)*time.Second; {
	case detail == "rate-limited":
		return pace.Counted(wait, nil)
	case status == http.StatusTooManyRequests:
		return &pace.Limited{RetryAfter: wait}
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("the answer was %d %s", status, http.StatusText(status))
	case label == "":
		return fmt.Errorf("the request was answered with %d before it reached the cache", status)
	case label == "STALE":
		return fmt.Errorf("the answer was stale (%s)", detail)
	case label == "BYPASS":
		return fmt.Errorf("the answer, a %d, cannot be stored (%s)", status, detail)
	}
	return nil
}
