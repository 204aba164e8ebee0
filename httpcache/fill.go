package httpcache

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/larder-cache/larder/internal/engine"
)

// A fill is a storable body on its way from the handler. The handler appends to
// it without waiting for anyone, and each client reads it at its own pace.
//
// If it turns out too large or too slow to store, it becomes a window that slides
// along the body at the pace of its fastest reader.
type fill struct {
	engine *engine.Engine
	load   *engine.Load
	key    engine.Key
	object *object // without a body
	terms  terms
	// arrived is when the head came.
	arrived engine.Instant
	limit   int64
	// giveUp is called once, with mu held, if the body will not be stored after all.
	giveUp func(detail)
	// cancel stops the handler.
	cancel func()

	mu       sync.Mutex
	changed  sync.Cond
	data     []byte
	start    int64  // the offset of data[0] in the body
	unstored detail // why the body has become a window, if it has
	flushed  bool   // the handler has flushed the whole of a body of declared length
	state    fillState
	cursors  []*cursor
	reserved int64
	pinned   *body
}

type fillState uint8

const (
	open fillState = iota
	whole
	broken
	// overtaken is the state for one reader that the window has left behind.
	overtaken
)

// A cursor is one reader's offset in the body.
type cursor struct{ offset int64 }

const (
	pieceSize = 32 << 10
	// Several readers need room to drift apart. A lone one does not, so an endless
	// body holds little more than any copy would, even if the budget has no room for it.
	minSharedWindow = 8 * pieceSize
	loneWindow      = 2 * pieceSize
)

func (l *fill) sliding() bool { return l.unstored != "" }

func (l *fill) end() int64 { return l.start + int64(len(l.data)) }

// grow makes room for a body of n bytes, within the budget.
func (l *fill) grow(n int64) bool {
	if !l.engine.Reserve(n - l.reserved) {
		return false
	}
	l.reserved = n
	l.data = append(slices.Grow([]byte(nil), int(n)), l.data...)
	return true
}

func (l *fill) write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.changed.Broadcast()
	needed := l.end() + int64(len(p))
	if l.object.length >= 0 && needed > l.object.length {
		return 0, http.ErrContentLength
	}
	switch {
	case l.sliding():
	case needed > l.limit:
		l.beginSliding(detailTooLarge)
	case needed > int64(cap(l.data)) && !l.grow(min(l.limit, max(needed, 2*l.reserved))):
		l.beginSliding(detailNoMemory)
	}
	if !l.sliding() {
		l.data = append(l.data, p...)
		return len(p), nil
	}
	written := 0
	for piece := range slices.Chunk(p, loneWindow/4) {
		if !l.slide(len(piece)) {
			return written, errUnwanted
		}
		l.data = append(l.data, piece...)
		written += len(piece)
		l.changed.Broadcast()
	}
	return written, nil
}

func (l *fill) beginSliding(why detail) {
	l.unstored = why
	l.giveUp(why)
	if len(l.cursors) == 0 {
		l.cancel()
	}
}

// stopStoring is for a body that has outlasted its load.
func (l *fill) stopStoring(why detail) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.sliding() && l.state == open {
		l.beginSliding(why)
	}
}

func (l *fill) whyUnstored() detail {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unstored
}

// slide makes room for n more bytes, at most a quarter of any window. It reports false if no reader is left.
func (l *fill) slide(n int) bool {
	for len(l.cursors) > 0 {
		window, lead := int64(max(cap(l.data), minSharedWindow)), int64(minSharedWindow/2)
		if len(l.cursors) == 1 {
			window, lead = loneWindow, loneWindow/2
		}
		slowest, fastest := l.cursors[0].offset, l.cursors[0].offset
		for _, c := range l.cursors {
			slowest, fastest = min(slowest, c.offset), max(fastest, c.offset)
		}
		if l.end()-fastest > lead {
			l.changed.Wait()
			continue
		}
		resize := window != int64(cap(l.data))
		if !resize && len(l.data)+n <= cap(l.data) {
			return true
		}
		// At least a quarter of a full window is freed, or each piece would move all of it.
		keepFrom := max(slowest, l.start, l.end()-window*3/4)
		kept := l.data[keepFrom-l.start:]
		if resize {
			l.data = make([]byte, 0, window)
			if l.release(l.reserved - window); l.engine.Reserve(window - l.reserved) {
				l.reserved = window
			}
		}
		l.data, l.start = append(l.data[:0], kept...), keepFrom
		return true
	}
	return false
}

func (l *fill) release(n int64) {
	if n > 0 {
		l.reserved -= n
		l.engine.Release(n)
	}
}

func (l *fill) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushed = l.end() == l.object.length
	l.changed.Broadcast()
}

// complete reports whether as many bytes were written as were declared.
func (l *fill) complete() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.object.length < 0 || l.end() == l.object.length
}

// seal returns the finished body, unless the fill has given up on storing it.
func (l *fill) seal() ([]byte, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sliding() {
		return nil, false
	}
	if cap(l.data)-len(l.data) > len(l.data)/4 {
		l.data = slices.Clone(l.data)
	}
	return l.data, true
}

// finish ends the body. If it has become an object's, that now accounts for its memory.
func (l *fill) finish(state fillState, b *body) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
	if b != nil && len(l.cursors) > 0 {
		l.engine.Pin(&b.shared, b.size())
		l.pinned = b
	}
	if b != nil || len(l.cursors) == 0 {
		l.release(l.reserved)
	}
	l.changed.Broadcast()
}

// join returns a cursor at the start of the body, or nil if it is too late for one.
func (l *fill) join() *cursor {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sliding() || l.state != open {
		return nil
	}
	c := new(cursor)
	l.cursors = append(l.cursors, c)
	return c
}

// leave removes a cursor, if it has not been removed.
func (l *fill) leave(c *cursor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cursors = slices.DeleteFunc(l.cursors, func(other *cursor) bool { return other == c })
	l.changed.Broadcast()
	switch {
	case len(l.cursors) > 0:
	case l.state != open:
		l.release(l.reserved)
		if l.pinned != nil {
			l.engine.Unpin(&l.pinned.shared)
			l.pinned = nil
		}
	case l.sliding():
		l.cancel()
	}
}

// wake makes readers look at their contexts.
func (l *fill) wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed.Broadcast()
}

// read copies the next bytes to p, and returns open until there will be no more.
// If there are none yet, it calls idle before it waits.
//
// The last byte of a declared length is held back until the handler returns, so
// that a client with the whole body finds it stored, and all of its tags have been
// checked. The load's own client gets that byte if the handler flushes it.
func (l *fill) read(ctx context.Context, c *cursor, p []byte, own bool, idle func()) (int, fillState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for idled := false; ctx.Err() == nil; {
		end := l.end()
		if end == l.object.length && l.state != whole && (!own || !l.flushed) {
			end--
		}
		switch {
		case c.offset < l.start:
			return 0, overtaken
		case c.offset < end:
			// Copied, because the window reuses its memory.
			n := copy(p, l.data[c.offset-l.start:end-l.start])
			c.offset += int64(n)
			if l.sliding() {
				l.changed.Broadcast()
			}
			return n, open
		case l.state != open:
			return 0, l.state
		case idled:
			l.changed.Wait()
		default:
			idled = true
			l.mu.Unlock()
			idle()
			l.mu.Lock()
		}
	}
	return 0, broken
}
