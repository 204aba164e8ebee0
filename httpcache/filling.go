package httpcache

import (
	"math"
	"net/http"
	"time"

	"github.com/larder-cache/larder/internal/engine"
)

// streamAfter is how long a body may take before clients are sent what there is
// of it. One that is whole by then is answered like a hit: with its length, an
// ETag and compression, and without a second goroutine.
const streamAfter = 10 * time.Millisecond

// streaming is the sending of a fill to the fetch's own client.
type streaming struct {
	timer *time.Timer
	// deferred keeps the timer from starting before the body's first byte. Once a
	// head has been sent, a stale response can no longer stand in. fetch.mu guards writes.
	deferred bool
	cursor   *cursor // nil if the client needs no body
	done     chan struct{}
	sent     bool // the client got all that it needed; set before done is closed
}

// beginFill starts to keep a storable response, or says why it cannot.
func (f *fetch) beginFill(status int, h http.Header, t terms) detail {
	o := newObject(status, h, t)
	if o.length > f.maxObjectSize {
		return detailTooLarge
	}
	l := &fill{
		engine: f.engine, load: f.load, object: o, terms: t, arrived: f.engine.Now(),
		limit: f.maxObjectSize, giveUp: f.decline, cancel: f.cancel,
	}
	l.changed.L = &l.mu
	if o.length > 0 && !l.grow(o.length) {
		return detailNoMemory
	}
	f.claimKey(o, h, t)
	l.key = f.key
	if f.w != nil && f.Method != http.MethodHead && f.held(o) == 0 {
		f.streaming.cursor = l.join()
	}

	// Under the lock, so that the deadline finds either this fill or a load that has none.
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.load.Ended() {
		l.release(l.reserved)
		return f.whyInterrupted()
	}
	f.fill, f.stage = l, filling
	f.streaming.done = make(chan struct{})
	delay := streamAfter
	if stale := f.load.Previous; stale != nil && stale.ServableOnError(l.arrived) {
		f.streaming.deferred, delay = true, math.MaxInt64
	}
	f.streaming.timer = time.AfterFunc(delay, f.streamToClient)
	return ""
}

func (f *fetch) writeToFill(p []byte) (int, error) {
	if f.streaming.deferred && len(p) > 0 {
		// Under the lock, so that the deadline either cancels a fill that is never sent or lets it go on.
		f.mu.Lock()
		if !f.overdue.Load() {
			f.streaming.deferred = false
			f.streaming.timer.Reset(streamAfter)
		}
		f.mu.Unlock()
	}
	return f.fill.write(p)
}

func (f *fetch) streamToClient() {
	defer close(f.streaming.done)
	defer func() {
		// This goroutine is not net/http's, so a panic in an outer writer would end the process.
		if panicked := recover(); panicked != nil {
			f.logPanic(panicked)
		}
	}()
	if f.load.Publish(f.fill); f.fill.object.length < 0 {
		f.load.MayNeverEnd()
	}
	f.streaming.sent = f.w == nil || f.stream(f.fill, f.streaming.cursor, nil)
}

// commit stores a whole body and sees the client's answer to its end.
func (f *fetch) commit() {
	begun := !f.streaming.timer.Stop()
	data, ok := f.fill.seal()
	if !ok {
		f.fill.finish(whole, nil)
		f.mustEndStream(begun)
		return
	}
	o := f.fill.object.with(&body{original: data})
	result := outcome{status: engine.Miss, forward: f.forward}
	entry := f.store(o, f.fill.terms, f.fill.age(f.engine.Now()), &result)
	if begun {
		f.fill.finish(whole, o.body)
		f.mustEndStream(begun)
		return
	}
	f.discardFill()
	if f.w != nil {
		f.send(entry, o, result, f.engine.Now())
	}
}

func (l *fill) age(now engine.Instant) time.Duration { return l.terms.age + now - l.arrived }

// discardFill frees a fill that no client has begun to read.
func (f *fetch) discardFill() {
	if f.fill != nil {
		f.fill.leave(f.streaming.cursor)
		f.fill.finish(broken, nil)
	}
}

// endStream sends the client the rest of a finished fill, and reports whether it got all that it needed.
func (f *fetch) endStream(begun bool) bool {
	if !begun {
		f.streamToClient()
	}
	<-f.streaming.done
	return f.streaming.sent
}

func (f *fetch) mustEndStream(begun bool) {
	if !f.endStream(begun) {
		f.abort()
	}
}
