package httpcache

import (
	"bufio"
	"context"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/engine"
)

// This file carries across an HTTP hop what a read inside a load passes outward: its tags,
// and the position that it was valid at. Without the position, a gateway that has a mark could
// stamp as new the old page of an application that is about to get it. docs/pages.md has the format.

// The response's headers. The request has hopHeader.
const (
	hopTagsHeader    = "Larder-Tags"
	hopControlHeader = "Larder-Cache-Control"
)

// The purposes for which a ledger is named. Only a node of the fleet can make the name that asks.
const (
	asking    = "ask"
	answering = "answer"
)

const (
	// maxHopTags is well below the gateway's limit for a response's header.
	maxHopTags = 256 << 10
	// maxHeld is how much of a body is held back so that its header can have all of its tags.
	maxHeld = 256 << 10
)

// A hopWriter is the ResponseWriter of a request from a gateway on the same ledger.
type hopWriter struct {
	http.ResponseWriter
	engine   *engine.Engine
	ctx      context.Context
	trace    *engine.Trace
	standing engine.Standing

	status int
	held   []byte
	// settled is set once the response can get no more tags.
	settled, released bool
	control           string
}

// serveHop answers a request that has hopHeader.
func (m *Middleware) serveHop(w http.ResponseWriter, r *http.Request, next http.Handler) {
	standing := m.engine.Standing(r.Context())
	if subtle.ConstantTimeCompare([]byte(r.Header.Get(hopHeader)), []byte(standing.Ledger(asking))) != 1 {
		w.Header().Set(hopHeader, standing.Ledger(answering))
		m.serve(w, r, next)
		return
	}
	hop := &hopWriter{ResponseWriter: w, engine: m.engine, ctx: r.Context(), trace: m.engine.Observe(nil), standing: standing}
	defer hop.drop()
	m.serve(hop, r.WithContext(engine.WithTrace(r.Context(), hop.trace)), next)
	hop.settled = true
	_ = hop.release() // a client that has left needs no answer
}

// settleHop says, if the client is a gateway, that a whole response is about to be written. entry may be nil.
func (x *exchange) settleHop(entry *engine.Entry, o *object) {
	hop, ok := x.w.(*hopWriter)
	if !ok {
		return
	}
	// Outer middleware does not run for the gateway's hits. Only a request that names nobody shows that it lets everyone in.
	if hop.settled = true; entry != nil && o.ruling != nil && o.ruling.Portable && x.namesNobody() {
		hop.control = "public, " + lifetimeControl(entry.MaxAge, entry.StaleWhileRevalidate, 0)
		if o.staleIfError {
			hop.control += ", stale-if-error=" + wholeSeconds(entry.StaleIfError)
		}
	}
}

func (w *hopWriter) WriteHeader(status int) {
	switch {
	case isInterim(status) || w.released:
		w.ResponseWriter.WriteHeader(status)
	case w.status == 0:
		if w.status = status; w.settled || w.Header()["Trailer"] != nil {
			_ = w.release() // nothing is held yet
		}
	}
}

func (w *hopWriter) Write(p []byte) (int, error) {
	if w.status == 0 {
		w.WriteHeader(http.StatusOK)
	}
	if !w.released && len(w.held)+len(p) <= maxHeld && w.engine.Reserve(int64(len(p))) {
		w.held = append(w.held, p...)
		return len(p), nil
	}
	if err := w.release(); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(p)
}

func (w *hopWriter) release() (err error) {
	if w.released || w.status == 0 {
		return nil
	}
	w.released = true
	w.describe(w.Header())
	if w.ResponseWriter.WriteHeader(w.status); len(w.held) > 0 {
		_, err = w.ResponseWriter.Write(w.held)
	}
	w.drop()
	return err
}

func (w *hopWriter) drop() {
	if len(w.held) > 0 {
		w.engine.Release(int64(len(w.held)))
		w.held = nil
	}
}

func (w *hopWriter) describe(h http.Header) {
	var tags strings.Builder
	for _, tag := range w.trace.AllTags() {
		tags.WriteString(" " + url.PathEscape(tag))
	}
	if _, private := w.trace.Private(); private {
		keepPrivate(h)
		w.control = ""
	}
	// Without a position, the response is not to be stored.
	if h.Set(hopHeader, w.standing.Ledger(answering)); w.settled && tags.Len() <= maxHopTags && w.trace.Inherited().Status == 0 {
		h[hopHeader][0] += " " + strconv.FormatUint(w.standing.Position, 10)
		h.Set(hopTagsHeader, trim(tags.String()))
		if w.control != "" {
			h.Set(hopControlHeader, w.control)
		}
	}
}

func (w *hopWriter) Flush() { _ = w.FlushError() }

func (w *hopWriter) FlushError() error {
	if w.status == 0 {
		w.WriteHeader(http.StatusOK)
	}
	if err := w.release(); err != nil {
		return err
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *hopWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	_ = w.release() // a failure shows in the hijacking
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func (w *hopWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *hopWriter) CloseNotify() <-chan bool { return closeNotify(w.ctx) }

// announceHop tells the origin of a proxy which ledger its answer will be judged by.
func (f *fetch) announceHop(h http.Header) {
	if f.call == nil && !f.route.renders {
		if f.standing = f.engine.Standing(f.ctx); f.standing.Epoch != 0 {
			h[hopHeader] = []string{f.standing.Ledger(asking)}
		}
	}
}

// receiveHop takes in, and removes, what a Larder behind this one says of a response.
func (f *fetch) receiveHop(h http.Header) {
	if f.call != nil || f.route.renders {
		return
	}
	inheritUpstream(f.load.Trace(), h) // or a rule's lifetime would make it fresh again
	ledger, position, _ := strings.Cut(first(h[hopHeader]), " ")
	tags, control := strings.Fields(strings.Join(h[hopTagsHeader], " ")), h[hopControlHeader]
	removeHop(h)
	if ledger == "" || f.standing.Epoch == 0 {
		return
	}
	if ledger != f.standing.Ledger(answering) {
		f.unvouched = f.engine.EpochIsNew() // it may be this fleet's last
		return
	}
	for i, tag := range tags {
		tags[i], _ = url.PathUnescape(tag)
	}
	f.load.Trace().Tag(tags...)
	at, err := strconv.ParseUint(position, 10, 64)
	// Marks after the load's own stamp are checked when it commits. This covers those between the two.
	f.unvouched = err != nil || !f.engine.Unmarked(engine.Standing{Epoch: f.standing.Epoch, Position: at}, append(tags, headerTags(h)...))
	f.hopControl = control
}

func removeHop(h http.Header) {
	delete(h, hopHeader)
	delete(h, hopTagsHeader)
	delete(h, hopControlHeader)
}

// inheritUpstream makes a response stale if the Larder that it came from says that it is.
func inheritUpstream(trace *engine.Trace, h http.Header) {
	if cause := upstreamCause(h); cause != nil {
		trace.Inherit(engine.Answer{Status: engine.Stale, Err: cause, Age: arrivalAge(h, 0, 0)})
	}
}

// upstreamCause returns why another Larder's answer is stale, unless it is by age alone.
func upstreamCause(h http.Header) error {
	if first(h["X-Cache"]) != "STALE" {
		return nil
	}
	switch readOutcome(h).detail {
	case "", detailAged:
		return nil
	case detailUnconfirmed:
		return engine.ErrUnconfirmed
	case detailExpired:
		return engine.ErrExpired
	default:
		return &originError{status: http.StatusBadGateway}
	}
}
