package httpcache

import (
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// An object is a storable response. It never changes once others can see it.
type object struct {
	status int
	// fields are the header lines that every answer repeats, as they are sent:
	// first those for a 304, then those that a 206 adds, then the rest.
	fields               string
	notModified, partial int // where those two groups end

	// These are rendered for each answer.
	contentType, contentEncoding string
	etag, varyLine, cacheStatus  string

	body *body // nil while it is still arriving
	// length is the declared length of the body, or -1.
	length int64
	coding coding

	// recodable is set if Larder may change the coding, and compressible if its type gains by that.
	recodable, compressible bool
	// variesOnCoding is set if varyLine names Accept-Encoding.
	variesOnCoding bool
	madeETag       bool
	// sniff is set if the handler left the Content-Type for net/http to detect.
	sniff bool
	// plain is set if no ETag may be made for it. Only with reads this.
	plain bool

	vary         varyNames
	allows       credentialSet
	staleIfError bool
	modified     time.Time
	// ruling is nil if neither a rule nor a policy has had a say.
	ruling *ruling
}

// A fieldGroup says in which answers a stored header is repeated.
type fieldGroup uint8

const (
	inEveryAnswer  fieldGroup = iota
	inContent                 // not in a 304
	inWholeContent            // describes the exact bytes
	notRepeated
)

func groupOf(name string) fieldGroup {
	switch name {
	case "Content-Language", "Content-Disposition":
		return inContent
	case "Content-Range", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest", "Signature", "Signature-Input":
		return inWholeContent
	case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authentication-Info", "Proxy-Authorization",
		"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade", // RFC 9111, 3.1
		"Age", "Cache-Status", "Content-Encoding", "Content-Length", "Content-Type", "Etag", "Vary", "X-Cache":
		return notRepeated
	}
	return inEveryAnswer
}

// newObject copies what it needs from h, whose names are canonical.
func newObject(status int, h http.Header, t terms) *object {
	_, typed := h["Content-Type"]
	o := &object{
		status:          status,
		contentType:     fieldValue(first(h["Content-Type"])),
		contentEncoding: fieldValue(strings.Join(h["Content-Encoding"], ", ")),
		etag:            fieldValue(first(h["Etag"])),
		varyLine:        t.ruling.varyLine(h["Vary"]),
		cacheStatus:     fieldValue(strings.Join(h["Cache-Status"], ", ")),
		length:          declaredLength(status, h),
		variesOnCoding:  slices.Contains(t.vary, acceptEncoding),
		vary:            t.vary,
		allows:          t.allows,
		staleIfError:    t.staleIfError,
		modified:        t.modified,
		plain:           t.plain,
		ruling:          t.ruling,
	}
	o.sniff = !typed && o.contentEncoding == "" && !t.plain
	o.compressible = compressible(o.contentType)
	o.setFields(h)

	var known bool
	o.coding, known = parseCoding(o.contentEncoding)
	o.recodable = known && !t.noTransform && o.partial == len(o.fields)
	switch {
	case o.recodable && o.variesOnCoding:
		o.vary = o.vary.without(acceptEncoding)
	case !o.recodable && !o.variesOnCoding && o.contentEncoding != "":
		o.vary = append(o.vary, acceptEncoding)
	}
	return o
}

func declaredLength(status int, h http.Header) int64 {
	if status == http.StatusNoContent {
		return 0
	}
	if n, ok := parseDigits(first(h["Content-Length"]), maxOffset); ok {
		return n
	}
	return -1
}

func (o *object) setFields(h http.Header) {
	names, size := make([]string, 0, 32), 0
	for name, values := range h {
		if groupOf(name) != notRepeated && !o.ruling.replaces(name) && httpguts.ValidHeaderFieldName(name) && !httpguts.HeaderValuesContainsToken(h["Connection"], name) {
			names = append(names, name)
			for _, value := range values {
				size += len(name) + len(value) + len(": \r\n")
			}
		}
	}
	slices.Sort(names)
	var fields strings.Builder
	fields.Grow(size + len(o.contentType) + len(o.etag) + len(o.varyLine))
	for group := range notRepeated {
		o.notModified, o.partial = o.partial, fields.Len()
		for _, name := range names {
			if groupOf(name) != group {
				continue
			}
			for _, value := range h[name] {
				for _, part := range [...]string{name, ": ", fieldValue(value), "\r\n"} {
					fields.WriteString(part)
				}
			}
		}
	}
	// Every hit reads all of these, and one allocation is fewer cache misses.
	ends := [...]int{fields.Len(), 0, 0}
	fields.WriteString(o.contentType)
	ends[1] = fields.Len()
	fields.WriteString(o.etag)
	ends[2] = fields.Len()
	fields.WriteString(o.varyLine)
	text := fields.String()
	o.fields, o.contentType, o.etag, o.varyLine = text[:ends[0]], text[ends[0]:ends[1]], text[ends[1]:ends[2]], text[ends[2]:]
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// fieldValue keeps a handler's text from becoming a header of its own, as net/http does.
func fieldValue(value string) string {
	if hasLineBreak(value) {
		value = lineBreaks.Replace(value)
	}
	return trim(value)
}

func hasLineBreak(s string) bool {
	return strings.IndexByte(s, '\n') >= 0 || strings.IndexByte(s, '\r') >= 0
}

// fieldLines yields the names and values in header lines that this package wrote.
func fieldLines(lines string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for rest := lines; rest != ""; {
			colon, end := strings.IndexByte(rest, ':'), strings.IndexByte(rest, '\n')
			if !yield(rest[:colon], rest[colon+len(": "):end-len("\r")]) {
				return
			}
			rest = rest[end+1:]
		}
	}
}

// with returns the object with its whole body.
func (o *object) with(b *body) *object {
	// Every hit reads both, and one allocation is fewer cache misses.
	whole := new(*o)
	if o.ruling != nil {
		both := &struct {
			object
			ruling
		}{*o, *o.ruling}
		whole, both.object.ruling = &both.object, &both.ruling
	}
	whole.body, whole.length = b, int64(len(b.original))
	if o.sniff && len(b.original) > 0 {
		whole.contentType = http.DetectContentType(b.original)
		whole.compressible = compressible(whole.contentType)
	}
	if o.etag == "" && o.status == http.StatusOK && !o.plain {
		whole.etag, whole.madeETag = b.etag(), true
	}
	return whole
}

// negotiates reports whether Larder chooses the coding by Accept-Encoding.
func (o *object) negotiates() bool {
	return o.recodable && (o.coding != identity || ((o.compressible || o.sniff && o.body == nil) && (o.length < 0 || o.length >= minCompressed)))
}

// objectBytes covers an object and its body, without what they point to.
const objectBytes = 448

func sizeOf(value any) int64 {
	o, ok := value.(*object)
	if !ok {
		return value.(varyNames).size()
	}
	text := len(o.fields) + len(o.contentType) + len(o.contentEncoding) + len(o.etag) + len(o.varyLine) + len(o.cacheStatus)
	return objectBytes + int64(text+text/8) + o.vary.size() + o.ruling.size() + o.body.size()
}

// validators returns what the origin can be asked about. It does not know an ETag that Larder made.
func (o *object) validators() (etag, lastModified string) {
	if o.status != http.StatusOK {
		return "", ""
	}
	if !o.madeETag {
		etag = o.etag
	}
	for name, value := range fieldLines(o.fields) {
		if name == "Last-Modified" {
			return etag, value
		}
	}
	return etag, ""
}

// byDefault reports whether the object is shared only because its handler said nothing.
func (o *object) byDefault() bool {
	return o.ruling != nil && o.ruling.short
}

// keepForAnonymous narrows who may have an object that others cannot see yet.
func (o *object) keepForAnonymous() {
	narrowed := ruling{Replaced: string(appendField(nil, "Vary: ", o.varyLine))}
	if o.ruling != nil {
		narrowed = *o.ruling // its fill has the other
	}
	narrowed.Anonymous, narrowed.Portable = true, false
	o.ruling = &narrowed
}

// control returns the directives that the object is sent with.
func (o *object) control() directives {
	lines := make([]string, 0, 4)
	if o.ruling != nil && o.ruling.Control != "" {
		lines = append(lines, o.ruling.Control)
	}
	for name, value := range fieldLines(o.fields) {
		if name == "Cache-Control" {
			lines = append(lines, value)
		}
	}
	return parseDirectives(lines)
}

// updatedBy returns the object's header with that of a 304 applied (RFC 9111, 3.2).
func (o *object) updatedBy(update http.Header) http.Header {
	h := http.Header{"Content-Type": nil}
	for name, value := range fieldLines(o.fields) {
		h[name] = append(h[name], value)
	}
	etag, _ := o.validators()
	for name, value := range map[string]string{
		"Content-Type": o.contentType, "Content-Encoding": o.contentEncoding, "Etag": etag, "Vary": o.varyLine,
	} {
		if value != "" {
			h[name] = []string{value}
		}
	}
	if o.ruling != nil {
		delete(h, "Vary")
		for name, value := range fieldLines(o.ruling.Replaced) {
			h[name] = append(h[name], value)
		}
	}
	for name, values := range update {
		describesBytes := groupOf(name) == inWholeContent || name == "Content-Encoding" || name == "Content-Length" || name == "Etag"
		if !describesBytes && len(values) > 0 {
			h[name] = values
		}
	}
	return h
}
