package httpcache

import (
	"sync"
	"sync/atomic"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
)

// minCompressed is the smallest body for which compression saves more than its headers cost.
const minCompressed = 256

// A body is a response's content as the origin sent it, and in each other coding
// that a client has asked for. Revalidation hands it on to the next object.
type body struct {
	original []byte
	// derived holds nil for a coding not yet tried, and a nil slice for one that is of no use.
	derived [codingCount]atomic.Pointer[[]byte]
	// deriving makes each coding once, however many clients ask at the same time.
	deriving [codingCount]sync.Mutex

	// template is made when a page first needs it, by the holder of parsing.
	template atomic.Pointer[template]
	parsing  sync.Mutex

	shared engine.Shared

	hashed   sync.Once
	madeETag string
}

// etag returns a strong ETag for the original bytes.
func (b *body) etag() string {
	b.hashed.Do(func() {
		var buffer [32]byte
		b.madeETag = string(append(keys.AppendHash(append(buffer[:0], '"'), borrow(b.original)), '"'))
	})
	return b.madeETag
}

func (b *body) size() int64 {
	n := cap(b.original)
	for i := range b.derived {
		if form := b.derived[i].Load(); form != nil {
			n += cap(*form)
		}
	}
	if t := b.template.Load(); t != nil {
		return int64(n) + t.size.Load()
	}
	return int64(n)
}

// form returns an object's body in a coding, or nil if it cannot usefully be had.
func (m *Middleware) form(entry *engine.Entry, o *object, c coding) []byte {
	b := o.body
	if c == o.coding {
		return b.original
	}
	if form := b.derived[c].Load(); form != nil {
		return *form
	}
	b.deriving[c].Lock()
	defer b.deriving[c].Unlock()
	if form := b.derived[c].Load(); form != nil {
		return *form
	}
	source := b.original
	if c != identity {
		if source = m.form(entry, o, identity); len(source) < minCompressed {
			return nil
		}
	}
	form, tried := m.coder.convert(source, o.coding, c)
	if !tried {
		return nil // for now
	}
	b.derived[c].Store(&form)
	m.reweigh(entry, b)
	return form
}

// reweigh accounts for a body that has grown. entry is nil if it is not stored.
func (m *Middleware) reweigh(entry *engine.Entry, b *body) {
	// The pin brings the body's size up to date for the clients that are reading it.
	defer m.pin(b)()
	if entry != nil {
		m.engine.Reweigh(entry.Key(), sizeOf)
	}
}

// pin keeps a body in the budget, even if it is evicted, until the function that it returns is called.
func (m *Middleware) pin(b *body) (unpin func()) {
	m.engine.Pin(&b.shared, b.size())
	return func() { m.engine.Unpin(&b.shared) }
}

// pinnedSize is the smallest body that a socket's buffers may not take at once.
const pinnedSize = 64 << 10

// pinWhileSent pins a reply's body if a client could take long over it. It returns nil if not.
func (m *Middleware) pinWhileSent(r *reply) (unpin func()) {
	if len(r.body) < pinnedSize {
		return nil
	}
	return m.pin(r.object.body)
}

// negotiate picks the coding to answer in. Among those that the client likes
// best, the origin's own comes first because it costs nothing.
func (m *Middleware) negotiate(q *request, entry *engine.Entry, o *object) (coding, []byte) {
	if !o.negotiates() {
		return o.coding, o.body.original
	}
	// Ranges are of the plain bytes, which are the same for every client.
	if !q.ranged {
		if o.coding != identity && q.prefers.has(o.coding) {
			return o.coding, o.body.original
		}
		for c := codingCount - 1; c > identity && q.call == nil; c-- { // a Transport has no network left to spare
			if q.prefers.has(c) {
				if form := m.form(entry, o, c); form != nil {
					return c, form
				}
				break
			}
		}
	}
	if form := m.form(entry, o, identity); form != nil {
		return identity, form
	}
	return o.coding, o.body.original
}
