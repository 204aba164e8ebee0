package httpcache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/larder-cache/larder/internal/engine"
)

var errTimeout = fmt.Errorf("httpcache: no response came within the cache's LoadTimeout: %w", context.DeadlineExceeded)

// A pipe is the ResponseWriter of a Transport's exchange, which runs on a
// goroutine of its own, since RoundTrip must return before the body has come.
type pipe struct {
	request *http.Request // the caller's own
	cancel  context.CancelFunc
	// results has room for the one result, so that the exchange never waits for a caller that has left.
	results   chan roundTrip
	delivered bool
	// load is the one that the exchange is waiting for.
	load atomic.Pointer[engine.Load]

	header http.Header
	reader *io.PipeReader
	writer *io.PipeWriter
	// live is Base's response, and liveHead a copy from before its body was read: that writes to its Trailer.
	live     *http.Response
	liveHead http.Response
}

type roundTrip struct {
	response *http.Response
	err      error
	panicked any
}

// exchange answers a request that memory could not answer at once.
func (t *Transport) exchange(q request, original *http.Request) (*http.Response, error) {
	caller := q.Context()
	ctx, cancel := context.WithCancel(caller)
	p := &pipe{request: original, cancel: cancel, results: make(chan roundTrip, 1), header: make(http.Header)}
	p.reader, p.writer = io.Pipe()
	// A copy, because a fetch that others wait for outlives its caller. For the same
	// reason it loses the channel that http.Client closes at its Timeout, along with the context.
	q.Request = q.Clone(ctx)
	q.Cancel = nil
	go p.run(&exchange{Middleware: t.core, request: q, next: baseHandler{t, q.call}, w: p})

	select {
	case result := <-p.results:
		if result.panicked != nil {
			panic(result.panicked)
		}
		// An exchange that sees the context end answers too, and either may be first.
		if caller.Err() == nil {
			return result.response, result.err
		}
		result.discard()
	case <-caller.Done():
		go func() { (<-p.results).discard() }()
	}
	if load := p.load.Load(); load != nil {
		if held := holdOf(load.HeldBack()); held != nil {
			return nil, fmt.Errorf("%w: %w", held, caller.Err())
		}
	}
	return nil, caller.Err()
}

func (r roundTrip) discard() {
	if r.response != nil {
		_ = r.response.Body.Close()
	}
}

// await keeps a load in its budget's queue while the client waits. It also lets a
// Transport's caller see, when its context ends, whether the load was being held back.
func (x *exchange) await(load *engine.Load) {
	load.WantedBy(x.Context())
	if p, ok := x.w.(*pipe); ok {
		p.load.Store(load)
	}
}

func (p *pipe) run(x *exchange) {
	ctx, returned := x.Context(), false
	stop := context.AfterFunc(ctx, func() { p.writer.CloseWithError(ctx.Err()) })
	defer func() {
		var err error
		panicked := recover()
		switch failed, ok := panicked.(baseError); {
		case ctx.Err() != nil:
			err = ctx.Err()
		case ok:
			err = failed.err
		case !returned:
			err = io.ErrUnexpectedEOF
		}
		if panicked != nil && !isAbort(panicked) {
			x.logPanic(panicked)
			p.settle(roundTrip{panicked: panicked}) // on the caller's goroutine, as without the cache
		}
		p.fail(err)
		p.writer.CloseWithError(err)
		stop()
		p.cancel()
	}()
	x.serve()
	returned = true
}

// settle gives RoundTrip its result, unless it has one. A fetch waits for the
// goroutine that streams its fill, so no two calls overlap.
func (p *pipe) settle(result roundTrip) {
	if !p.delivered {
		p.delivered = true
		p.results <- result
	}
}

func (p *pipe) deliver(response *http.Response) {
	if p.live != nil && p.liveHead.StatusCode == response.StatusCode {
		live := &p.liveHead
		response.TLS, response.Uncompressed, response.Trailer = live.TLS, live.Uncompressed, live.Trailer
		if live.ProtoMajor != 0 {
			response.Proto, response.ProtoMajor, response.ProtoMinor = live.Proto, live.ProtoMajor, live.ProtoMinor
		}
	}
	p.settle(roundTrip{response: response})
}

func (p *pipe) fail(err error) { p.settle(roundTrip{err: err}) }

// from records the response that the exchange's own fetch has got.
func (p *pipe) from(live *http.Response) {
	p.live, p.liveHead = live, *live
	p.liveHead.Trailer = live.Trailer.Clone()
}

func (p *pipe) Header() http.Header { return p.header }

func (p *pipe) WriteHeader(status int) {
	if p.delivered || isInterim(status) {
		return
	}
	h := p.header
	p.header = make(http.Header) // the caller owns the other now
	delete(h, "Trailer")
	if len(h["Content-Type"]) == 0 {
		delete(h, "Content-Type")
	}
	hideExhaustion(h)
	body := &pipeBody{pipe: p}
	body.response = newResponse(status, h, p.request)
	body.response.Body, body.response.ContentLength = body, declaredLength(status, h)
	p.deliver(&body.response)
}

func (p *pipe) Write(b []byte) (int, error) {
	if p.WriteHeader(http.StatusOK); len(b) == 0 {
		return 0, nil
	}
	return p.writer.Write(b)
}

// Flush has nothing to do, since a pipe has no buffer.
func (p *pipe) Flush() {}

// A pipeBody is the caller's end of a pipe.
type pipeBody struct {
	pipe     *pipe
	response http.Response
}

func (b *pipeBody) Read(p []byte) (int, error) {
	n, err := b.pipe.reader.Read(p)
	// The exchange has ended by then, so nothing writes to Base's response any more.
	if errors.Is(err, io.EOF) && b.pipe.live != nil {
		b.response.Trailer = b.pipe.live.Trailer
	}
	return n, err
}

func (b *pipeBody) Close() error {
	b.pipe.cancel()
	return b.pipe.reader.Close()
}
