package httpcache

import (
	"context"
	"hash/crc32"
	"net/http"
	"sync"

	"github.com/larder-cache/larder/internal/engine"
)

var pieces = sync.Pool{New: func() any { return new([pieceSize]byte) }}

// stream sends a fill to the client as it arrives, and reports whether all of it
// was sent. joined is the load if it is another request's. Without a cursor only
// the head is sent.
func (x *exchange) stream(l *fill, c *cursor, joined *engine.Load) bool {
	defer l.leave(c)
	o, age := l.object, l.age(x.engine.Now())
	head := reply{object: o, status: o.status, coding: o.coding, length: o.length, early: x.route.renders, route: x.route, outcome: outcome{
		status: engine.Miss, forward: x.forward, collapsed: joined != nil,
		timed: true, age: age, ttl: l.terms.lifetime.MaxAge - age,
	}}
	head.outcome.age = max(age, head.outcome.inherit(l.load))
	if why := l.whyUnstored(); why != "" {
		head.outcome.status, head.outcome.detail, head.outcome.timed = engine.Bypass, why, false
		head.outcome.admitStale(l.load.Trace())
	}
	if x.mayGrant(&head) {
		x.grant(&head, l.load.Sketch())
	}
	if held := x.held(o); held != 0 {
		head.status = http.StatusNotModified
		if held != anyCoding {
			head.coding = held.best()
		}
	}
	if c == nil && x.ProtoMajor == 1 && x.call == nil {
		// The handler has this connection until the body is whole, and a next request on it would wait.
		x.w.Header().Set("Connection", "close")
	}
	if x.call != nil {
		x.tagOuterLoad(l.load) // the caller need not read to the end before it goes on
	}
	x.record(&head.outcome)
	head.writeHead(x.w)
	flush := func() { _ = http.NewResponseController(x.w).Flush() } // a failure shows in the next write
	if c == nil {
		flush()
		return true
	}

	defer context.AfterFunc(x.Context(), l.wake)()
	piece := pieces.Get().(*[pieceSize]byte)
	defer pieces.Put(piece)
	var sent prefix
	for {
		n, state := l.read(x.Context(), c, piece[:], joined == nil, flush)
		// Checked after each read, because a handler may tag its response while it writes it.
		if state == overtaken || (state != broken && joined != nil && !joined.Suits(&x.view)) {
			l.leave(c)
			return x.resume(o, sent)
		}
		if state != open {
			if state == broken {
				flush()
			}
			return state == whole
		}
		sent.add(piece[:n])
		if _, err := x.w.Write(piece[:n]); err != nil {
			return false
		}
	}
}

// abort breaks the client's connection, the only way to tell it that a body is incomplete.
func (x *exchange) abort() { panic(http.ErrAbortHandler) }

// A prefix identifies the part of a body that a client has been sent.
type prefix struct {
	length int64
	sum    uint32
}

func (p *prefix) add(b []byte) {
	p.length += int64(len(b))
	p.sum = crc32.Update(p.sum, crc32.IEEETable, b)
}

// resume finishes a body that the client can no longer get from a shared fill. It
// fetches it again and, if it starts with what was sent, passes on the rest.
func (x *exchange) resume(o *object, sent prefix) bool {
	ctx, cancel := context.WithCancel(x.Context())
	defer cancel()
	outer := engine.TraceOf(ctx)
	trace := x.engine.Observe(outer)
	if outer != nil {
		defer outer.Adopt(trace)
	}
	r := x.originRequest(engine.WithTrace(ctx, trace), false, nil)
	delete(r.Header, "Range")
	r.Header[acceptEncoding] = []string{o.coding.set().header()}
	w := &resumer{exchange: *x, trace: trace, began: o, sent: sent, cancel: cancel, header: make(http.Header)}
	x.next.ServeHTTP(w, r)
	w.WriteHeader(http.StatusOK)
	return w.matches && w.skipped == sent && x.Context().Err() == nil
}

// A resumer is the ResponseWriter of a resumed fetch.
type resumer struct {
	exchange      // a copy, or every request's exchange would be on the heap
	trace         *engine.Trace
	began         *object
	sent, skipped prefix
	cancel        func()

	header             http.Header
	wroteHead, matches bool
}

func (r *resumer) Header() http.Header { return r.header }

func (r *resumer) WriteHeader(status int) {
	if r.wroteHead || isInterim(status) {
		return
	}
	r.wroteHead = true
	h := canonical(r.header)
	t := r.judge(&r.request, status, h, statementOf(r.trace))
	o, began := newObject(status, h, t), r.began
	// The head that was sent says that the body may be shared, so this one must too.
	r.matches = t.refusal == "" && o.status == began.status && o.length == began.length &&
		o.etag == began.etag && o.contentEncoding == began.contentEncoding
}

func (r *resumer) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	skip := int(min(int64(len(p)), r.sent.length-r.skipped.length))
	r.skipped.add(p[:skip])
	if r.skipped.length == r.sent.length && r.skipped != r.sent {
		r.matches = false
	}
	if !r.matches {
		r.cancel() // many handlers ignore a failed write, and the body may be endless
		return 0, errUnwanted
	}
	n, err := r.w.Write(p[skip:])
	return skip + n, err
}

func (r *resumer) Flush() { _ = http.NewResponseController(r.w).Flush() }

func (r *resumer) CloseNotify() <-chan bool { return closeNotify(r.Context()) }
