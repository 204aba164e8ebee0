package httpcache

import (
	"encoding/binary"
	"hash/crc32"
	"net/http"
	"sync"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/esi"
	"github.com/larder-cache/larder/internal/hit"
	"github.com/larder-cache/larder/internal/keys"
)

// An assembly puts a page together from its parts, without copying them.
type assembly struct {
	*Middleware
	tally

	chunks [][]byte
	bodies []*body
	// spaces have a hit to count for each part that the assembly looked up itself.
	spaces []*engine.Space
	// version identifies the parts, in order.
	version []byte

	// The rest is room that the next page uses again.
	page                 object
	ruling               ruling
	requests             [maxDepth]http.Request
	fields, etag, joined []byte
	trailer              [10]byte
	free                 func()
}

// A tally is what the parts so far add up to.
type tally struct {
	gzip             bool
	length, includes int64
	checksum         uint32
	outcome          outcome
	private, noStore bool
	pinned           bool
	reserved         int64
}

var assemblies sync.Pool

// maxPooled is the largest page whose room is kept for the next.
const maxPooled = 256 << 10

func (m *Middleware) newAssembly(q *request, page *part) *assembly {
	a, _ := assemblies.Get().(*assembly)
	if a == nil {
		a = new(assembly)
		a.free = a.release
	}
	a.Middleware, a.outcome = m, page.outcome
	if a.gzip = q.accepts.has(gzipCoding) && page.object.recodable; a.gzip {
		a.chunks = append(a.chunks, gzipHeader)
	}
	return a
}

// gzipHeader has no name and no time (RFC 1952, 2.3).
var gzipHeader = []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}

func (a *assembly) release() {
	if a.pinned {
		for _, b := range a.bodies {
			a.engine.Unpin(&b.shared)
		}
	}
	if a.reserved > 0 {
		a.engine.Release(a.reserved)
	}
	if cap(a.joined) > maxPooled {
		a.joined = nil
	}
	clear(a.chunks)
	clear(a.bodies)
	a.chunks, a.bodies, a.spaces, a.version = a.chunks[:0], a.bodies[:0], a.spaces[:0], a.version[:0]
	a.tally, a.page, a.requests = tally{}, object{}, [maxDepth]http.Request{}
	assemblies.Put(a)
}

// add appends a part that was the answer to r. Fragments that have not been fetched
// are looked up, and it reports false unless they are all fresh and inside the limits.
func (a *assembly) add(r *http.Request, p *part, depth int) bool {
	a.note(p)
	for i := range p.template.pieces {
		switch piece := &p.template.pieces[i]; {
		case piece.sources == nil:
			a.addText(piece)
		case p.included == nil:
			if !a.addFresh(r, &piece.sources[0], depth) {
				return false
			}
		case p.included[i] == nil:
			a.version, a.outcome.degraded = append(a.version, '-'), true
		case !a.add(r, p.included[i], depth+1):
			return false
		}
	}
	return a.length <= a.maxObjectSize
}

func (a *assembly) addText(piece *piece) {
	if a.length += int64(len(piece.text)); !a.gzip {
		a.chunks = append(a.chunks, piece.text)
		return
	}
	a.chunks, a.checksum = append(a.chunks, piece.deflated), crc32.Update(a.checksum, crc32.IEEETable, piece.text)
}

func (a *assembly) addFresh(page *http.Request, s *source, depth int) bool {
	if a.includes++; s.err != nil || s.host != "" || depth == maxDepth || a.includes > esi.MaxIncludes {
		return false
	}
	r := &a.requests[depth]
	r.Method, r.RequestURI, r.Host, r.Header, r.TLS = http.MethodGet, s.target, page.Host, page.Header, page.TLS
	q := a.inspect(r)
	p, ok := a.freshPart(&q)
	a.spaces = append(a.spaces, q.route.space)
	return ok && succeeded(p.object.status) && p.template != nil && p.template.err == nil && a.add(r, &p, depth+1)
}

// freshPart returns a part if memory has it. Its template is nil unless an earlier request has made that.
func (m *Middleware) freshPart(q *request) (p part, ok bool) {
	whole := q.whole()
	found, ok := m.findFresh(&whole)
	if ok {
		p = part{entry: found.entry, object: found.object, outcome: outcome{status: engine.Hit}, template: found.object.body.template.Load()}
		p.outcome.time(found.entry, found.now)
	}
	return p, ok
}

// note makes the page as old, as stale and as private as a part.
func (a *assembly) note(p *part) {
	if a.gzip {
		a.deflate(p)
	}
	a.bodies, a.version = append(a.bodies, p.object.body), append(a.version, p.object.body.etag()...)
	d := p.object.control()
	a.noStore = a.noStore || d.noStore
	// A part that was made from a stale value says that, in place of any other reason why it was not stored.
	unstored := p.outcome.status == engine.Bypass || p.outcome.detail == detailStalePart || p.outcome.detail == detailUnconfirmed
	a.private = a.private || d.private || !d.saysShared() || unstored
	for name := range split(p.object.varyLine, ",") {
		a.private = a.private || (roles[name] != roleNegotiating && name != acceptEncoding)
	}
	o := &a.outcome
	o.degraded = o.degraded || p.outcome.degraded
	if o.age = max(o.age, p.outcome.age); p.outcome.timed {
		o.ttl = min(o.ttl, p.outcome.ttl)
	}
	if p.outcome.status == engine.Stale && (o.status != engine.Stale || o.detail == detailAged || p.outcome.detail == detailUnconfirmed) {
		o.status, o.detail = engine.Stale, p.outcome.detail
	}
}

// reply returns the head of the page, whose body is a.chunks.
func (a *assembly) reply(q *request, template *object) reply {
	a.fields = a.fields[:0]
	for name, value := range fieldLines(template.fields) {
		if !isControl(name) && name != "Last-Modified" && name != "Accept-Ranges" && groupOf(name) != inWholeContent {
			a.fields = appendLine(a.fields, name, value)
		}
	}
	a.etag = append(keys.AppendHash(append(a.etag[:0], '"'), borrow(a.version)), '"')
	switch a.ruling.Control = sharedAskEachTime; {
	case a.noStore:
		a.ruling.Control = keepNowhere
	case a.private || q.route.edges != nil:
		a.ruling.Control = askEachTime
	}
	a.page = object{
		status: template.status, fields: borrow(a.fields), notModified: len(a.fields), partial: len(a.fields),
		contentType: template.contentType, varyLine: template.varyLine, variesOnCoding: template.variesOnCoding, cacheStatus: template.cacheStatus,
		etag: borrow(a.etag), recodable: true, compressible: true, length: -1, ruling: &a.ruling,
	}
	r := reply{object: &a.page, outcome: a.outcome, status: template.status}
	if a.gzip {
		// An empty final block, the checksum and the length.
		trailer := binary.LittleEndian.AppendUint32(append(a.trailer[:0], 3, 0), a.checksum)
		a.chunks, r.coding = append(a.chunks, binary.LittleEndian.AppendUint32(trailer, uint32(a.length))), gzipCoding
	}
	for _, chunk := range a.chunks {
		r.length += int64(len(chunk))
	}
	if held := q.held(&a.page); held.has(r.coding) {
		r.status = http.StatusNotModified
	}
	if r.status == http.StatusNotModified || q.Method == http.MethodHead {
		clear(a.chunks)
		a.chunks = a.chunks[:0]
	}
	return r
}

// sendAssembled answers with a page whose fragments have been fetched.
func (x *exchange) sendAssembled(page *part) error {
	a := x.newAssembly(&x.request, page)
	defer a.release()
	if !a.add(x.Request, page, 0) {
		return errTooLarge
	}
	head := a.reply(&x.request, page.object)
	if a.pinned = head.length >= pinnedSize; a.pinned {
		for _, b := range a.bodies {
			x.engine.Pin(&b.shared, b.size())
		}
	}
	x.settleHop(nil, nil)
	head.writeHead(x.w)
	for _, chunk := range a.chunks {
		if _, err := x.w.Write(chunk); err != nil {
			break // a client that has left needs no answer
		}
	}
	return nil
}

// answerPage is answerHit for a page with ESI, all of whose parts must be fresh.
func (m *Middleware) answerPage(q *request, page *part, dst []byte) (hit.Response, bool) {
	a := m.newAssembly(q, page)
	if !a.add(q.Request, page, 0) || (a.length >= pinnedSize && !m.engine.Reserve(a.length)) {
		a.release()
		return hit.Response{}, false
	}
	if a.length >= pinnedSize {
		a.reserved = a.length
	}
	head := a.reply(q, page.object)
	a.joined = a.joined[:0]
	for _, chunk := range a.chunks {
		a.joined = append(a.joined, chunk...)
	}
	q.route.space.CountHit()
	for _, space := range a.spaces {
		space.CountHit()
	}
	return hit.Response{Head: head.appendHead(dst), Body: a.joined, Done: a.free}, true
}
