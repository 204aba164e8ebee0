package httpcache

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/engine"
)

// A reply is the answer that one request gets from an object. Both net/http and
// the gateway's hit path send what appendFields renders.
type reply struct {
	object  *object
	outcome outcome
	// granted has the tags of an answer that the CDNs of its route may keep. Either may be nil.
	route   *route
	granted *engine.Entry

	// early is set if the handler may yet read one user's data.
	early bool

	status int
	coding coding
	body   []byte
	// length is the Content-Length, or -1; for a range, whole is that of the entire body.
	length, offset, whole int64
}

// reply applies the request's Accept-Encoding, conditions, Range and method to a
// whole object. entry is nil if the object is not stored.
func (m *Middleware) reply(q *request, entry *engine.Entry, o *object, result outcome, now engine.Instant) reply {
	r := reply{object: o, outcome: result, status: o.status, route: q.route}
	if r.outcome.time(entry, now); q.route.edges != nil && entry != nil && q.mayGrant(&r) && m.engine.Current(entry, now) {
		q.grant(&r, entry)
	}
	held := q.held(o)
	if held != 0 && held != anyCoding {
		// A cache downstream may apply a 304 only to the response whose ETag it has (RFC 9111, 4.3.4).
		r.status, r.coding = http.StatusNotModified, held.best()
		return r
	}
	r.coding, r.body = m.negotiate(q, entry, o)
	r.length = int64(len(r.body))
	switch {
	case held != 0:
		r.status, r.body = http.StatusNotModified, nil
	case q.Method == http.MethodHead:
		r.body = nil
	case q.ranged && o.status == http.StatusOK && r.rangeApplies(q):
		r.selectRange(q.Header["Range"])
	}
	return r
}

func (r *reply) appendETag(dst []byte) []byte {
	if r.coding == r.object.coding {
		return append(dst, r.object.etag...)
	}
	return appendCodedETag(dst, r.object.etag, r.coding)
}

// appendHead appends the HTTP/1.1 status line and header.
func (r *reply) appendHead(dst []byte) []byte {
	dst = strconv.AppendInt(append(dst, "HTTP/1.1 "...), int64(r.status), 10)
	dst = append(append(append(dst, ' '), http.StatusText(r.status)...), "\r\n"...)
	return append(r.appendFields(dst), "\r\n"...)
}

// appendFields appends the header lines.
func (r *reply) appendFields(dst []byte) []byte {
	o := r.object
	switch r.status {
	case http.StatusRequestedRangeNotSatisfiable:
		// Without the object's fields: its freshness does not belong to this error.
		dst = time.Now().UTC().AppendFormat(append(dst, "Date: "...), http.TimeFormat)
		dst = strconv.AppendInt(append(dst, "\r\nContent-Length: 0\r\nContent-Range: bytes */"...), r.whole, 10)
		if dst = append(dst, "\r\n"...); r.edges() != nil {
			dst = appendLine(dst, "Cache-Control", keepNowhere)
		}
		return r.appendOutcome(dst)
	case http.StatusNotModified:
		dst = append(dst, o.fields[:o.notModified]...)
	case http.StatusPartialContent:
		dst = r.appendContentFields(append(dst, o.fields[:o.partial]...))
		dst = strconv.AppendInt(append(dst, "Content-Range: bytes "...), r.offset, 10)
		dst = strconv.AppendInt(append(dst, '-'), r.offset+r.length-1, 10)
		dst = append(strconv.AppendInt(append(dst, '/'), r.whole, 10), "\r\n"...)
	default:
		dst = r.appendContentFields(append(dst, o.fields...))
	}
	if dst = r.appendControl(dst); r.status == http.StatusNotModified && r.edges() != nil && r.granted == nil {
		dst = r.edges().AppendRevocation(dst)
	}
	if o.etag != "" {
		dst = append(r.appendETag(append(dst, "Etag: "...)), "\r\n"...)
	}
	switch added := !o.variesOnCoding && (o.negotiates() || o.contentEncoding != ""); {
	case added && o.varyLine != "":
		dst = append(append(append(dst, "Vary: "...), o.varyLine...), ", "+acceptEncoding+"\r\n"...)
	case added:
		dst = appendField(dst, "Vary: ", acceptEncoding)
	default:
		dst = appendField(dst, "Vary: ", o.varyLine)
	}
	return r.appendOutcome(dst)
}

func (r *reply) appendContentFields(dst []byte) []byte {
	dst = appendField(dst, "Content-Type: ", r.object.contentType)
	if r.coding == r.object.coding {
		dst = appendField(dst, "Content-Encoding: ", r.object.contentEncoding)
	} else if r.coding != identity {
		dst = appendField(dst, "Content-Encoding: ", codingNames[r.coding])
	}
	if r.length >= 0 && r.status != http.StatusNoContent {
		dst = append(strconv.AppendInt(append(dst, "Content-Length: "...), r.length, 10), "\r\n"...)
	}
	return dst
}

func (r *reply) appendOutcome(dst []byte) []byte {
	dst = strconv.AppendInt(append(dst, "Age: "...), int64(min(r.outcome.age/time.Second, maxSeconds)), 10)
	dst = append(append(append(dst, "\r\nX-Cache: "...), r.outcome.label()...), "\r\nCache-Status: "...)
	if r.object.cacheStatus != "" {
		dst = append(append(dst, r.object.cacheStatus...), ", "...)
	}
	return append(r.outcome.appendCacheStatus(dst), "\r\n"...)
}

func appendField(dst []byte, prefix, value string) []byte {
	if value == "" {
		return dst
	}
	return append(append(append(dst, prefix...), value...), "\r\n"...)
}

// headBuffers are not on the stack: each HTTP/2 request has a new goroutine, whose stack they would make grow.
var headBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, 2048)) }}

// maxHeadBuffer is the most that a buffer keeps of what it has grown to.
const maxHeadBuffer = 64 << 10

// writeHead sends the status and header through net/http.
func (r *reply) writeHead(w http.ResponseWriter) {
	h := w.Header()
	r.setFields(h, r.lines())
	if r.object.contentType == "" && !r.object.sniff {
		h["Content-Type"] = nil // or net/http would guess one
	}
	w.WriteHeader(r.status)
}

func (r *reply) lines() string {
	buffer := headBuffers.Get().(*[]byte)
	defer headBuffers.Put(buffer)
	lines := r.appendFields((*buffer)[:0])
	if cap(lines) <= maxHeadBuffer {
		*buffer = lines
	}
	return string(lines)
}

// setFields puts the reply's lines into a header.
func (r *reply) setFields(h http.Header, lines string) {
	// A handler's own Cache-Control replaces outer middleware's, but Larder's must not loosen it.
	ruled, outerControl, outerCookie := r.object.ruling != nil && r.object.ruling.Control != "", h["Cache-Control"], h["Set-Cookie"] != nil
	untouched := len(h) == 0
	outerPrivate := ruled && outerControl != nil && isPrivate(h)
	values, previous := make([]string, 0, strings.Count(lines, "\n")), ""
	for name, value := range fieldLines(lines) {
		if name == previous { // the lines of one field are adjacent
			h[name] = append(h[name], value)
			continue
		}
		if name == "Content-Type" && !untouched && r.object.sniff && len(h[name]) > 0 {
			continue // outer middleware's default beats a guess
		}
		if values, previous = append(values, value), name; untouched {
			h[name] = slices.Clip(values[len(values)-1:])
		} else {
			setField(h, name, values[len(values)-1:])
		}
	}
	switch {
	case outerPrivate:
		setControl(h, joinControl(outerControl))
	case r.outcome.perUser:
		keepPrivate(h)
	case (r.early || (ruled && outerCookie)) && invitesSharing(h):
		keepFromEdge(h)
	}
}

// setField puts the handler's values into a header that outer middleware may
// already have written to. They replace what is there, except in the fields that
// every layer adds to.
func setField(h http.Header, name string, values []string) {
	if (name == "Vary" || name == "Set-Cookie" || name == "Link") && len(h[name]) > 0 {
		values = slices.Concat(h[name], values)
	}
	h[name] = slices.Clip(values)
}
