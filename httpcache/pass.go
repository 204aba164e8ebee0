package httpcache

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"maps"
	"net"
	"net/http"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/ledger"
)

// pass hands the request to the handler and its response to the client, marked.
func (x *exchange) pass(why detail) {
	p, ctx := x.newPassWriter(x.w, why), x.Context()
	if p.unsafe {
		defer p.handlerEnded()
	}
	if x.call == nil {
		outer, q := engine.TraceOf(ctx), x.request
		trace := x.engine.Observe(outer)
		if ctx, q.bypass = engine.WithTrace(ctx, trace), why; outer != nil {
			defer outer.Adopt(trace)
		}
		p.guard = func(h http.Header) {
			if !q.route.renders {
				inheritUpstream(trace, h)
			}
			p.outcome.detail = cmp.Or(statementOf(trace).refusal, why)
			p.outcome.age = p.outcome.admitStale(trace)
			q.guardUnstored(h, trace, why)
		}
	}
	r := x.handlerRequest(ctx, false)
	// As without the cache: outer middleware reads the one, and net/http removes the other's files.
	defer func() { x.Pattern, x.MultipartForm = r.Pattern, r.MultipartForm }()
	x.next.ServeHTTP(p, r)
	if !p.wroteHead {
		p.WriteHeader(http.StatusOK)
	}
}

func (x *exchange) newPassWriter(w http.ResponseWriter, why detail) *passWriter {
	x.meter.begin(&x.request)
	x.meter.passed = true
	x.meter.wait(x.engine.Now())
	p := &passWriter{
		ResponseWriter: w,
		Middleware:     x.Middleware,
		meter:          x.meter,
		ctx:            x.Context(),
		outcome:        outcome{status: engine.Bypass, forward: forwardRequest, detail: why},
	}
	switch why {
	case detailMethod:
		p.outcome.forward = forwardMethod
	case detailClosed:
		p.outcome.forward = forwardBypass
	default:
	}
	// A form that is never cached, such as a cart's, often redirects to a page that it has not changed.
	if r := x.route; x.writes() && (r.policy == nil || !r.policy.NoStore || r.pattern.Method != "") {
		// Read now, because the handler may rewrite its request.
		p.unsafe, p.site, p.target = true, x.site(), x.target()
	}
	return p
}

// withOriginETags returns r with the ETags that Larder derived changed back to the origin's.
func withOriginETags(r *http.Request) *http.Request {
	for _, name := range [...]string{"If-Match", "If-None-Match"} {
		for i, line := range r.Header[name] {
			if restored := originETags(line); restored != line {
				r = r.WithContext(r.Context())
				r.Header = maps.Clone(r.Header)
				r.Header[name] = append([]string(nil), r.Header[name]...)
				r.Header[name][i] = restored
			}
		}
	}
	return r
}

// A passWriter adds the outcome to a response that is not stored.
type passWriter struct {
	http.ResponseWriter
	*Middleware
	meter meter
	// guard, if it is set, is given the header before it is sent.
	guard     func(http.Header)
	ctx       context.Context
	outcome   outcome
	wroteHead bool

	// unsafe is set if the request may change the responses of its site and target.
	unsafe       bool
	site, target string
	changed      []string
	loadsBegun   uint64
}

func isInterim(status int) bool { return status < 200 && status != http.StatusSwitchingProtocols }

func (p *passWriter) WriteHeader(status int) {
	if !isInterim(status) {
		p.finishHead(status)
	}
	p.ResponseWriter.WriteHeader(status)
}

func (p *passWriter) finishHead(status int) {
	if p.wroteHead {
		return
	}
	p.wroteHead = true
	if p.guard != nil {
		p.guard(p.Header())
	}
	if edges := p.plain.edges; edges != nil && status == http.StatusNotModified && isPrivate(p.Header()) {
		for name, value := range fieldLines(string(edges.AppendRevocation(nil))) {
			p.Header().Set(name, value)
		}
	}
	p.meter.count(p.engine, &p.outcome, false)
	p.outcome.stamp(p.Header())
	// Before the client can see the response, so that its next read sees its write.
	switch {
	case !p.unsafe:
	case status >= 200 && status < 400:
		p.changed = p.changedTags(p.site, p.target, canonical(p.Header()))
		p.loadsBegun = p.engine.LoadsBegun()
		p.mark(ledger.Hard, p.changed)
	case status == http.StatusBadGateway || status == http.StatusGatewayTimeout:
		p.mayHaveChanged()
	}
}

// mayHaveChanged is for a write whose answer was lost. Its URL is only expired,
// so that there is still something to stand in if the origin is down.
func (p *passWriter) mayHaveChanged() { p.mark(ledger.Soft, p.changedTags(p.site, p.target, nil)) }

func (p *passWriter) handlerEnded() {
	switch {
	case !p.wroteHead: // it panicked
		p.mayHaveChanged()
	case p.engine.Shared() || p.engine.LoadsBegun() != p.loadsBegun:
		// It may have made its change after writing its header, and a load that
		// began in between, on any node, may hold the old state.
		p.mark(ledger.Hard, p.changed)
	}
}

func (p *passWriter) mark(kind ledger.Kind, tags []string) {
	// The write has happened, so its answer goes out regardless. A node that is cut off sends the mark later.
	_ = p.engine.MarkIfUsed(p.ctx, kind, tags)
}

func (p *passWriter) Write(b []byte) (int, error) {
	p.finishHead(http.StatusOK)
	return p.ResponseWriter.Write(b)
}

// ReadFrom keeps sendfile available.
func (p *passWriter) ReadFrom(r io.Reader) (int64, error) {
	p.finishHead(http.StatusOK)
	return io.Copy(p.ResponseWriter, r)
}

func (p *passWriter) Flush() { _ = p.FlushError() }

func (p *passWriter) FlushError() error {
	p.finishHead(http.StatusOK)
	return http.NewResponseController(p.ResponseWriter).Flush()
}

func (p *passWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(p.ResponseWriter).Hijack()
	if err == nil {
		p.finishHead(http.StatusSwitchingProtocols)
	}
	return conn, buffers, err
}

func (p *passWriter) Unwrap() http.ResponseWriter { return p.ResponseWriter }

func (p *passWriter) CloseNotify() <-chan bool { return closeNotify(p.ctx) }
