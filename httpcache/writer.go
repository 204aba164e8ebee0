package httpcache

import (
	"bufio"
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"strings"
	"time"
)

// This file is the ResponseWriter side of a fetch.

var errUnwanted = errors.New("httpcache: nobody needs the rest of this response")

// An unwanted body is read to keep the origin's connection, but only so far and for so long.
const (
	maxDropped  = 64 << 10
	dropTimeout = time.Second
)

// drop discards the body of a response whose load has ended, and whose deadline has ended with it.
func (f *fetch) drop() {
	f.stage = dropping
	f.dropTimer = time.AfterFunc(dropTimeout, f.cancel)
}

func (f *fetch) Header() http.Header { return f.header }

func (f *fetch) WriteHeader(status int) {
	switch {
	case f.stage != awaitingHead:
	case status < 100 || status > 999:
		panic("httpcache: invalid WriteHeader code") // as net/http would
	case isInterim(status):
		f.passInterim(status)
	default:
		f.receiveHead(status, canonical(f.header))
	}
}

// canonical returns h or, if a handler put a name in it directly in another case,
// a corrected copy. An unnoticed "set-cookie" would be stored and shared.
func canonical(h http.Header) http.Header {
	for name := range h {
		if name == http.CanonicalHeaderKey(name) {
			continue
		}
		corrected := make(http.Header, len(h))
		for name, values := range h {
			name = http.CanonicalHeaderKey(name)
			corrected[name] = append(corrected[name], values...)
		}
		return corrected
	}
	return h
}

// passInterim sends a 1xx to the load's own client. It is never stored, and its
// fields stay out of the final response unless the handler leaves them there.
func (f *fetch) passInterim(status int) {
	if f.w == nil {
		return
	}
	h := f.w.Header()
	outer := maps.Clone(h)
	f.copyHeader(f.header)
	f.w.WriteHeader(status)
	clear(h)
	maps.Copy(h, outer)
}

func (f *fetch) copyHeader(from http.Header) {
	h := f.w.Header()
	for name, values := range from {
		setField(h, name, values)
	}
}

func (f *fetch) passTrailers() {
	h := f.w.Header()
	for name := range members(f.header["Trailer"]) {
		name = http.CanonicalHeaderKey(name)
		h[name] = f.header[name]
	}
	for name, values := range f.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			h[name] = values
		}
	}
}

func (f *fetch) Write(p []byte) (int, error) {
	f.WriteHeader(http.StatusOK)
	switch f.stage {
	case filling:
		return f.writeToFill(p)
	case passingOn:
		return f.passing.Write(p)
	default:
		if f.dropped += len(p); f.dropped > maxDropped {
			f.cancel()
			return 0, errUnwanted
		}
		return len(p), nil
	}
}

func (f *fetch) Flush() { _ = f.FlushError() }

func (f *fetch) FlushError() error {
	f.WriteHeader(http.StatusOK)
	switch f.stage {
	case filling:
		f.fill.flush()
	case passingOn:
		return f.passing.FlushError()
	case dropping:
		f.cancel() // a stream may never end, and the client is waiting for the handler to return
	default:
	}
	return nil
}

func (f *fetch) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if f.stage == filling && f.w != nil && f.streaming.timer.Stop() {
		f.unfill()
	}
	if f.stage == passingOn {
		return f.passing.Hijack()
	}
	if f.stage != awaitingHead || f.w == nil {
		return nil, nil, http.ErrNotSupported
	}
	// Tried first: if it fails, the handler still has a response to write.
	conn, buffers, err := http.NewResponseController(f.w).Hijack()
	if err != nil {
		return nil, nil, err
	}
	f.decline(detailUpgrade)
	if f.beginPassing(detailUpgrade, f.header) {
		f.passing.finishHead(http.StatusSwitchingProtocols)
	} else {
		f.stage = dropping
	}
	return conn, buffers, nil
}

// unfill passes on a response that had begun to be stored, and that no client has been sent any of.
func (f *fetch) unfill() {
	l := f.fill
	written, _ := l.seal()
	f.decline(detailUpgrade)
	f.discardFill()
	f.mu.Lock()
	f.fill = nil
	f.mu.Unlock()
	f.passOn(l.object.status, canonical(f.header), detailUpgrade)
	if len(written) > 0 {
		_, _ = f.Write(written) // a failure shows in the hijacking
	}
}

// Unwrap lets http.ResponseController set deadlines on the client's connection.
func (f *fetch) Unwrap() http.ResponseWriter { return orNoClient(f.w) }

func orNoClient(w http.ResponseWriter) http.ResponseWriter {
	if w == nil {
		return noClient{}
	}
	return w
}

// noClient has nothing to time out, which is no reason for a handler to fail a refresh or a fragment.
type noClient struct{ http.ResponseWriter }

func (noClient) SetReadDeadline(time.Time) error  { return nil }
func (noClient) SetWriteDeadline(time.Time) error { return nil }
func (noClient) EnableFullDuplex() error          { return nil }

// CloseNotify is deprecated in net/http, but Gin's Stream panics without it.
func (f *fetch) CloseNotify() <-chan bool { return closeNotify(f.ctx) }

func closeNotify(ctx context.Context) <-chan bool {
	closed := make(chan bool, 1)
	context.AfterFunc(ctx, func() { closed <- true })
	return closed
}
