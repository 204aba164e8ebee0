package accesslog

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/keys"
)

// maxField bounds what a client can have written for one request.
const maxField = 2 << 10

// An entry is what is logged of one request. It has no header but Host, and no address.
type entry struct {
	began   time.Time
	request *http.Request
	status  int
	bytes   int64
	// xCache and cacheStatus are the response's headers.
	xCache, cacheStatus string
	// missed is why memory had no answer, if that is known.
	missed  string
	aborted bool
}

// write encodes by hand, because encoding/json would cost more than the hit that is logged.
func (l *Log) write(e *entry) {
	var lineBuffer [512]byte
	var targetBuffer [256]byte
	r := e.request
	target := r.RequestURI
	if !strings.HasPrefix(target, "/") { // in absolute form it may have a password
		if target = ""; r.URL.Opaque == "" {
			target = r.URL.RequestURI()
		}
	}
	line := e.began.UTC().AppendFormat(append(lineBuffer[:0], `{"time":"`...), "2006-01-02T15:04:05.000Z")
	line = appendText(append(line, `","method":`...), r.Method)
	line = appendText(append(line, `,"host":`...), r.Host[strings.LastIndexByte(r.Host, '@')+1:])
	line = appendText(append(line, `,"path":`...), keys.AppendTarget(targetBuffer[:0], target))
	line = strconv.AppendInt(append(line, `,"status":`...), int64(e.status), 10)
	line = strconv.AppendInt(append(line, `,"bytes":`...), e.bytes, 10)
	line = strconv.AppendFloat(append(line, `,"duration_ms":`...), float64(time.Since(e.began).Microseconds())/1000, 'f', -1, 64)
	if e.xCache != "" {
		line = appendText(append(line, `,"cache":`...), e.xCache)
	}
	if reason := e.reason(); reason != "" {
		line = appendText(append(line, `,"reason":`...), reason)
	}
	if e.aborted {
		line = append(line, `,"aborted":true`...)
	}
	l.add(append(line, "}\n"...))
}

// reason is the one that the statistics count. The last member of Cache-Status is Larder's.
func (e *entry) reason() string {
	var detail, forward string
	for parameter := range strings.SplitSeq(e.cacheStatus[strings.LastIndexByte(e.cacheStatus, ',')+1:], "; ") {
		switch name, value, _ := strings.Cut(parameter, "="); name {
		case "detail":
			detail = value
		case "fwd":
			forward = value
		}
	}
	if e.xCache == "HIT" { // it may have missed, and then found what another's load had stored
		return detail
	}
	return cmp.Or(detail, e.missed, forward)
}

// appendText appends a JSON string. Bytes that are not printable ASCII are escaped as in a URL, so any input gives one valid line.
func appendText[T string | []byte](dst []byte, text T) []byte {
	const hex = "0123456789ABCDEF"
	dst = append(dst, '"')
	for i := range min(len(text), maxField) {
		switch c := text[i]; {
		case c < ' ' || c > '~':
			dst = append(dst, '%', hex[c>>4], hex[c&15])
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
