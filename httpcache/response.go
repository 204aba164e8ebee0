package httpcache

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/larder-cache/larder/internal/engine"
)

// This file renders a reply for a Transport's caller.

// fromCache is the header by which API clients know that a response's rate limit headers are not news.
const fromCache = "X-From-Cache"

// hideExhaustion keeps go-github from learning that a quota is used up. It would
// refuse every request until the reset, even those that the cache can answer.
func hideExhaustion(h http.Header) {
	if first(h["X-Ratelimit-Remaining"]) == "0" {
		h[fromCache] = []string{"1"}
	}
}

func newResponse(status int, h http.Header, r *http.Request) http.Response {
	text := "200 OK"
	if status != http.StatusOK {
		text = strconv.Itoa(status) + " " + http.StatusText(status)
	}
	return http.Response{Status: text, StatusCode: status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: h, Request: r}
}

// A wholeResponse is a response and its body in one allocation.
type wholeResponse struct {
	response  http.Response
	fromCache [1]string
	// rest is not embedded: its WriteTo would show a writer the stored bytes, to keep or to change.
	rest  bytes.Reader
	unpin func()
}

// response renders a reply from a whole object.
func (m *Middleware) response(reply *reply, r *http.Request) *http.Response {
	lines := reply.lines()
	h := make(http.Header, strings.Count(lines, "\n")+1)
	reply.setFields(h, lines)
	w := &wholeResponse{response: newResponse(reply.status, h, r), fromCache: [1]string{"1"}}
	if o := &reply.outcome; o.status == engine.Hit || o.status == engine.Stale || o.collapsed || o.originStatus == http.StatusNotModified {
		h[fromCache] = w.fromCache[:]
	} else {
		hideExhaustion(h)
	}
	w.response.Body = http.NoBody
	if reply.status != http.StatusNotModified && reply.status != http.StatusRequestedRangeNotSatisfiable {
		w.response.ContentLength = reply.length
	}
	if len(reply.body) > 0 {
		w.rest.Reset(reply.body)
		w.response.Body = w
	}
	if unpin := m.pinWhileSent(reply); unpin != nil {
		// A body that is never closed must not hold the cache's memory for ever.
		w.unpin = sync.OnceFunc(unpin)
		runtime.AddCleanup(w, func(unpin func()) { unpin() }, w.unpin)
	}
	return &w.response
}

func (w *wholeResponse) Read(p []byte) (int, error) {
	n, err := w.rest.Read(p)
	if errors.Is(err, io.EOF) {
		_ = w.Close()
	}
	return n, err
}

func (w *wholeResponse) Close() error {
	if w.unpin != nil {
		w.unpin()
	}
	return nil
}
