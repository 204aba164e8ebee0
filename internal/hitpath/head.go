package hitpath

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/net/http/httpguts"
)

// A verdict is what the start of a connection's input is.
type verdict uint8

const (
	// incomplete input has no whole head yet.
	incomplete verdict = iota
	// doubtful input is anything but the plainest HTTP/1.1, valid or not.
	doubtful
	// delimited input is a request for net/http whose end is certain.
	delimited
	// candidate input is a GET or HEAD that the cache may answer.
	candidate
	// posted input is a POST that the cache may answer, given its body.
	posted
)

// A head is the latest request head, parsed in place. Its strings point into the
// connection's buffer and are good only until the next read.
type head struct {
	request    http.Request
	length     int
	bodyLength int64
	isPost     bool

	values []string
	// searched is how much of an incomplete head is known not to hold its end.
	searched int
	// hasLine is set once its first line has been checked.
	hasLine bool
}

// end returns the length of the whole request.
func (h *head) end() int64 { return int64(h.length) + h.bodyLength }

// forget drops the strings, which would keep their buffer from being collected.
func (h *head) forget() {
	h.request = http.Request{Header: make(http.Header), TLS: h.request.TLS}
	h.values = nil
}

// parse accepts a subset of what net/http does, and reads that subset the same way.
func (h *head) parse(input []byte) verdict {
	// Resumed, so that a head sent a byte at a time is not scanned again for each.
	from := max(0, h.searched-len("\r\n\r"))
	end := bytes.Index(input[from:], []byte("\r\n\r\n"))
	if end < 0 {
		if hasBareLineFeed(input, h.searched) {
			return doubtful
		}
		// net/http refuses a bad first line without waiting for the rest.
		if !h.hasLine && bytes.IndexByte(input[h.searched:], '\n') >= 0 {
			h.hasLine = true
			if line, _, _ := bytes.Cut(input, []byte("\r\n")); !h.parseRequestLine(view(line)) {
				return doubtful
			}
		}
		h.searched = len(input)
		return incomplete
	}
	h.searched, h.hasLine = 0, false
	h.length, h.bodyLength = from+end+len("\r\n\r\n"), 0

	line, fields := cutLine(input[:h.length-len("\r\n")])
	if h.length > maxHead || !h.parseRequestLine(view(line)) {
		return doubtful
	}
	return h.parseFields(fields)
}

// hasBareLineFeed finds a line that ends in a way that net/http takes and this package does not.
func hasBareLineFeed(input []byte, from int) bool {
	for i := from; i < len(input); i++ {
		if input[i] == '\n' && (i == 0 || input[i-1] != '\r') {
			return true
		}
	}
	return false
}

// cutLine cuts at the first CR. A line that is not ended by CR LF comes back
// with the CR in it, where no check lets it pass.
func cutLine(text []byte) (line, rest []byte) {
	end := bytes.IndexByte(text, '\r')
	if text[end+1] != '\n' {
		return text, nil
	}
	return text[:end], text[end+2:]
}

func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func (h *head) parseRequestLine(line string) bool {
	line, versioned := strings.CutSuffix(line, " HTTP/1.1")
	method, target, _ := strings.Cut(line, " ")
	if !versioned || !httpguts.ValidHeaderFieldName(method) || !strings.HasPrefix(target, "/") {
		return false
	}
	for i := range len(target) {
		if target[i] <= ' ' || target[i] >= 0x7f {
			return false
		}
	}
	h.request.Method, h.request.RequestURI = method, target
	return true
}

func (h *head) parseFields(fields []byte) verdict {
	r := &h.request
	clear(r.Header)
	h.values = h.values[:0]
	hosts, lengths, pragma, seen := 0, 0, false, uint64(0)
	h.isPost = r.Method == http.MethodPost
	plain := true // nothing in it asks net/http for more than an answer
	for lines := 1; len(fields) > 0; lines++ {
		plain = plain && lines < http.DefaultMaxHeaderValueCount // about there, net/http refuses it
		var line []byte
		line, fields = cutLine(fields)
		name, value, ok := parseField(line)
		if !ok {
			return doubtful
		}
		switch name {
		case "Host":
			r.Host = value
			hosts++
			continue
		case "Transfer-Encoding", "Upgrade":
			return doubtful
		case "Content-Length":
			n, err := strconv.ParseUint(value, 10, 62)
			if lengths++; err != nil || lengths > 1 {
				return doubtful
			}
			h.bodyLength = int64(n)
		case "Expect":
			plain = false
		case "Connection":
			plain = plain && strings.EqualFold(value, "keep-alive")
		case "Pragma":
			pragma = true
		}
		h.values = append(h.values, value)
		values := h.values[len(h.values)-1 : len(h.values) : len(h.values)]
		// Few names are repeated, and most that are not can be told so without a look in the map.
		if bit := uint64(1) << ((len(name)*7 + int(name[0]) + int(name[len(name)-1])) % 64); seen&bit == 0 {
			seen |= bit
		} else if earlier := r.Header[name]; earlier != nil {
			values = append(earlier, value) //nolint:gocritic // it replaces earlier
		}
		r.Header[name] = values
	}
	if hosts != 1 || !httpguts.ValidHostHeader(r.Host) {
		return doubtful
	}
	r.ContentLength, r.Body = h.bodyLength, nil
	switch {
	case !plain:
	case pragma && r.Header["Cache-Control"] == nil: // net/http makes a Cache-Control header of it
	case lengths == 0 && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		return candidate
	case h.isPost && 0 < h.bodyLength && h.bodyLength <= maxBody:
		return posted
	}
	return delimited
}

// parseField puts the name in canonical form in place, as net/http would after it.
func parseField(line []byte) (name, value string, ok bool) {
	colon, forms := 0, &canonicalBytes[1]
	for ; colon < len(line) && forms[line[colon]] != 0; colon++ {
		c := forms[line[colon]]
		if line[colon], forms = c, &canonicalBytes[0]; c == '-' {
			forms = &canonicalBytes[1]
		}
	}
	if colon == 0 || colon == len(line) || line[colon] != ':' {
		return "", "", false
	}
	start, end := colon+1, len(line)
	for start < end && (line[start] == ' ' || line[start] == '\t') {
		start++
	}
	for start < end && (line[end-1] == ' ' || line[end-1] == '\t') {
		end--
	}
	value = view(line[start:end])
	return view(line[:colon]), value, isPrintable(line[start:end]) || httpguts.ValidHeaderFieldValue(value)
}

// canonicalBytes has each byte of a name as it is inside a word, and at the start of one. It has zero for any other.
var canonicalBytes = func() (forms [2][256]byte) {
	for c := range byte(utf8.RuneSelf) {
		if httpguts.IsTokenRune(rune(c)) {
			forms[0][c], forms[1][c] = byte(unicode.ToLower(rune(c))), byte(unicode.ToUpper(rune(c)))
		}
	}
	return forms
}()

// isPrintable reports whether text is eight bytes or more, all from space to tilde. It takes eight at a time.
func isPrintable(text []byte) bool {
	if len(text) < 8 {
		return false
	}
	const ones = 0x0101010101010101
	// The top bit of a byte is set by the subtraction if it is below a space, and by the addition if it is above a tilde.
	outside := func(word uint64) uint64 { return (word - ' '*ones) | (word + ones) | word }
	found := outside(binary.LittleEndian.Uint64(text[len(text)-8:]))
	for ; len(text) >= 8; text = text[8:] {
		found |= outside(binary.LittleEndian.Uint64(text))
	}
	return found&(0x80*ones) == 0
}
