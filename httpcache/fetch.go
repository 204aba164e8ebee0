package httpcache

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/protect"
	"github.com/larder-cache/larder/internal/router"
)

// A fetch is one call of the handler for a load, and the ResponseWriter that the
// handler gets. The handler runs on its own request's goroutine, as it would
// without the cache; a slow client cannot hold it up, because a storable
// response is written to a fill and sent from there.
type fetch struct {
	exchange
	key  engine.Key
	load *engine.Load
	// previous is the stored response whose validators were sent.
	previous *object
	// verbatim is set if the origin got the client's own method and conditions.
	verbatim bool
	// alone is set if nobody can wait for the load.
	alone bool
	// handedOn is set once a background fetch has taken the load over.
	handedOn bool
	// unkeyed is set if the origin may have been sent something that the key does not have.
	unkeyed bool
	// sent is the handler's request.
	sent *http.Request

	// These are for an origin that is a Larder too: see receiveHop.
	standing   engine.Standing
	unvouched  bool
	hopControl []string

	header http.Header
	// judged are the terms of the response, once its head has come.
	judged terms
	stage  stage
	// afterwards ends a response that is not filled, once the handler has returned.
	afterwards func()
	passing    passWriter
	dropped    int
	dropTimer  *time.Timer
	streaming  streaming

	ctx    context.Context // the handler's
	cancel context.CancelFunc
	// mu guards what the load's deadline, on its own goroutine, needs to see.
	mu    sync.Mutex
	fill  *fill
	untie func() bool
	// passed is set once the handler's response is going straight to the client.
	passed bool
	closed bool
	// overdue is set, with mu held, when the deadline cancels the handler. What it
	// writes after that may be cut short, or be only about the cancellation.
	overdue atomic.Bool
}

// A stage says what happens to the bytes that the handler writes.
type stage uint8

const (
	awaitingHead stage = iota
	filling            // they are kept, and sent from the fill
	passingOn          // they go straight to the client
	dropping           // the client needs none of them
	refetching         // they are dropped, and the handler is called again
)

func (x *exchange) fetchShared(key engine.Key, load *engine.Load) {
	f := &fetch{exchange: *x, key: key, load: load}
	f.run(context.WithoutCancel(x.Context()))
}

// fetchAlone fetches for this request only. A URL that is known to be
// unshareable gets the request as it came, so that the origin can answer 304.
func (x *exchange) fetchAlone(key engine.Key, found finding, unshareable bool) {
	if found.object == nil {
		found.entry = nil
	}
	f := &fetch{exchange: *x, key: key, alone: true, verbatim: unshareable && found.entry == nil}
	f.load = x.engine.BeginAlone(&x.view, key, found.entry, x.tags())
	f.run(x.Context())
}

func (f *fetch) run(ctx context.Context) {
	ctx, f.cancel = context.WithCancel(engine.WithTrace(f.startSpan(ctx), f.load.Trace()))
	f.ctx = ctx
	defer f.close()
	if f.w != nil { // no outer load waits for a background fetch, so none is held back with it
		f.load.Within(engine.TraceOf(f.Context()))
		f.await(f.load)
	}
	f.load.SetPersonal(f.personal)
	f.load.Watch(f.siteTag())
	f.load.OnInterrupt(f.interrupted)
	// One that came from the store has not been matched with the request.
	if stored := f.load.Previous; stored != nil && !f.serves(&f.request, stored, stored.Value.(*object)) {
		f.load.Previous = nil
	}
	// A condition on a POST asks for a 412, not a 304.
	if previous := f.load.Confirmable(); previous != nil && f.Method != http.MethodPost && f.need != engine.NeedReload {
		f.previous = previous.Value.(*object)
	}
	for f.ask(ctx) {
		// The origin's 304 was about another response than the stored one.
		f.previous = nil
	}
}

func (f *fetch) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	if f.untie != nil {
		f.untie()
	}
	if f.dropTimer != nil {
		f.dropTimer.Stop()
	}
	f.cancel()
	if f.w != nil {
		f.tagOuterLoad(f.load)
	}
	f.warnOfUserData()
}

// ask calls the handler once and sees its response to the end. It reports
// whether the origin must be asked again, without conditions.
func (f *fetch) ask(ctx context.Context) (again bool) {
	f.header, f.stage, f.afterwards = make(http.Header), awaitingHead, func() {}
	returned := false
	defer func() {
		if !returned {
			f.broke(recover())
		}
	}()
	f.sent = f.originRequest(ctx, f.verbatim, f.previous)
	f.announceHop(f.sent.Header)
	f.next.ServeHTTP(f, f.sent)
	returned = true

	if f.stage == awaitingHead && ctx.Err() != nil {
		f.gaveUp()
		return false
	}
	if f.stage == awaitingHead {
		f.WriteHeader(http.StatusOK)
	}
	switch {
	case f.stage == filling && (ctx.Err() != nil || !f.fill.complete()):
		// A handler that stops for its context returns as if it had finished.
		f.broke(http.ErrAbortHandler)
	case f.stage == filling:
		f.commit()
	default:
		f.afterwards()
	}
	return f.stage == refetching
}

// originRequest asks for the whole response, unless the stored one is still good.
// Range is kept, since the whole may be far too large to store.
func (x *exchange) originRequest(ctx context.Context, verbatim bool, previous *object) *http.Request {
	method := x.Method
	if method == http.MethodHead && !verbatim {
		method = http.MethodGet
	}
	if ctx = x.routed(ctx, method); x.route.scope == ScopePublic && x.route.renders {
		// Outer middleware puts there what it has learned from the credentials that the scope removes.
		ctx = router.Confine(ctx, x.engine.Carried(ctx, x.route.space))
	}
	r := x.loadRequest(ctx)
	delete(r.Header, "Upgrade")
	if r.Header[acceptEncoding] != nil {
		r.Header[acceptEncoding] = []string{x.accepts.header()}
	}
	if x.need == engine.NeedReload {
		delete(r.Header, "Range") // a part would replace nothing
	}
	if verbatim {
		return r
	}
	delete(r.Header, "If-None-Match")
	delete(r.Header, "If-Modified-Since")
	if x.Method == http.MethodHead {
		r.Method = method
		delete(r.Header, "Range")
	}
	if previous != nil {
		etag, lastModified := previous.validators()
		if etag != "" {
			r.Header["If-None-Match"] = []string{etag}
		}
		if lastModified != "" {
			r.Header["If-Modified-Since"] = []string{lastModified}
		}
	}
	return r
}

// loadRequest is handlerRequest for a response that may be stored.
func (q *request) loadRequest(ctx context.Context) *http.Request {
	r := q.handlerRequest(ctx, q.route.scope != "")
	// A scope has seen to this itself. Baggage often names the user, and an origin that reads it does not think to say so in Vary.
	if q.route.scope == "" && !q.oneUsers() && q.route.originHeaders["Baggage"] == nil {
		delete(r.Header, "Baggage")
	}
	return r
}

// handlerRequest returns the request as the rule has the handler get it, and confined to its scope if asked.
// It has its own URL and header: the key is built from the client's again afterwards, and handlers often rewrite a path in place.
func (q *request) handlerRequest(ctx context.Context, confined bool) *http.Request {
	copied := &struct {
		request http.Request
		url     url.URL
	}{*q.WithContext(ctx), *q.URL}
	r := &copied.request
	if r.URL = &copied.url; confined {
		q.confine(r)
	} else if r.Header = maps.Clone(r.Header); r.Header == nil {
		r.Header = make(http.Header)
	}
	if q.call == nil {
		q.normalise(r)
	}
	return withOriginETags(r)
}

// interrupted runs when the load's deadline passes or the cache closes. The waiters have
// been told; the handler goes on if its own client has nothing better, as in a long poll.
func (f *fetch) interrupted(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// The load ends before this runs, so the handler may have begun to answer in
	// between. Cancelling it then would cut its response short.
	if f.closed || f.passed {
		return
	}
	_, replaceable := f.standIn(asOriginError(err))
	replaceable = f.w == nil || (replaceable && !f.engine.Closed())
	switch {
	case f.fill != nil && (!f.streaming.deferred || !replaceable):
		f.fill.stopStoring(f.whyInterrupted())
		if f.streaming.deferred {
			f.tie() // no stream is there to notice that the client has left
		}
	case replaceable:
		f.overdue.Store(true)
		f.cancel()
	default:
		f.tie()
	}
}

func (f *fetch) whyInterrupted() detail {
	if f.engine.Closed() {
		return detailClosed
	}
	return detailTooSlow
}

// tie makes the handler end with its client, once nobody else depends on it. f.mu is held.
func (f *fetch) tie() {
	if !f.alone && f.untie == nil {
		f.untie = context.AfterFunc(f.Context(), f.cancel)
	}
}

// gaveUp answers for a handler that was cancelled before it began its response.
func (f *fetch) gaveUp() {
	f.load.Abandon()
	if f.w == nil {
		return
	}
	f.fail(timedOut(f.load), false)
}

// broke ends a fetch whose handler panicked or left its body unfinished. Nothing
// is stored. Unless a stale response can stand in, the client sees the break.
func (f *fetch) broke(panicked any) {
	aborted := isAbort(panicked)
	failure := f.failure(0)
	if !aborted {
		failure.status = http.StatusInternalServerError
	} else if f.stage == awaitingHead {
		failure.held = holdOf(errors.Join(f.load.HeldBack(), panicked.(error)))
	}
	if aborted && f.stage == dropping {
		f.afterwards() // the part that broke was not needed
		return
	}
	if !f.handedOn {
		f.load.Fail(failure)
	}

	answered := false
	switch f.stage {
	case awaitingHead, filling:
		begun := f.stage == filling && !f.streaming.timer.Stop()
		if found, ok := f.standIn(failure); ok && !begun && f.w != nil {
			f.discardFill()
			f.sendStandIn(found, failure, false)
			answered = true
		} else if f.stage == filling {
			f.fill.finish(broken, nil)
			answered = f.endStream(begun)
		}
	default:
	}

	switch {
	case panicked == nil: // runtime.Goexit, which goes on by itself
	case !answered && f.w != nil:
		panic(panicked)
	default:
		f.logPanic(panicked)
	}
}

func isAbort(panicked any) bool {
	err, _ := panicked.(error)
	return errors.Is(err, http.ErrAbortHandler)
}

// logPanic reports a panic that does not reach net/http.
func (x *exchange) logPanic(panicked any) {
	switch {
	case isAbort(panicked):
	case x.call != nil: // some APIs take their token in the path
		x.engine.Log.Error("larder: the Base of a Transport panicked", "host", x.URL.Host, "panic", protect.Describe(panicked), "stack", string(debug.Stack()))
	default:
		path := string(keys.AppendTarget(nil, x.URL.EscapedPath()))
		x.engine.Log.Error("larder: handler panicked", "path", path, "panic", protect.Describe(panicked), "stack", string(debug.Stack()))
	}
}
