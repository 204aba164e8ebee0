package httpcache

import (
	"net/http"
	"strings"
)

// held returns the codings in which the client's conditions show that it has an
// object and can use it (RFC 9111, 4.3.2). It is anyCoding if they name none.
func (q *request) held(o *object) (held codingSet) {
	if !q.conditional || o.status != http.StatusOK {
		return 0
	}
	if lines, ok := q.Header["If-None-Match"]; ok {
		for _, line := range lines {
			if line == "*" {
				return anyCoding
			}
			held |= o.listedIn(line)
		}
		if !o.recodable || !isStrong(o.etag) { // its own ETag is then the only one that it is sent with
			return held & (q.accepts | o.coding.set())
		}
		return held & q.accepts
	}
	lines := q.Header["If-Modified-Since"]
	if since, ok := parseDate(first(lines)); ok && len(lines) == 1 && !o.modified.IsZero() && !o.modified.After(since) {
		return anyCoding
	}
	return 0
}

// listedIn returns the codings of the object whose ETags are in a list, compared
// weakly. It does not use members, because a backslash in an ETag escapes nothing.
func (o *object) listedIn(list string) (listed codingSet) {
	for list != "" && o.etag != "" {
		list = strings.TrimPrefix(strings.TrimLeft(list, " \t,"), "W/")
		end := strings.IndexByte(list, ',')
		if strings.HasPrefix(list, `"`) {
			end = strings.IndexByte(list[1:], '"') + 2
		}
		if end < 0 {
			end = len(list)
		}
		if etag := trim(list[:end]); sameETag(etag, o.etag) {
			listed |= o.coding.set()
		} else if c, derived := codingOfETag(etag, o.etag); derived {
			listed |= c.set()
		}
		list = list[end:]
	}
	return listed
}

func sameETag(a, b string) bool { return strings.TrimPrefix(a, "W/") == strings.TrimPrefix(b, "W/") }

// rangeApplies evaluates If-Range, which needs a strong validator (RFC 9110, 13.1.5).
func (r *reply) rangeApplies(q *request) bool {
	lines, ok := q.Header["If-Range"]
	if !ok {
		return true
	}
	condition := first(lines)
	if strings.HasPrefix(condition, `"`) {
		var buffer [128]byte
		return condition == borrow(r.appendETag(buffer[:0]))
	}
	_, lastModified := r.object.validators()
	return lastModified != "" && condition == lastModified
}

// selectRange narrows the reply to one byte range. Any other Range, several
// included, gets the whole body, as RFC 9110, 14.2, allows.
func (r *reply) selectRange(lines []string) {
	unit, spec, _ := strings.Cut(first(lines), "=")
	from, to, dashed := strings.Cut(trim(spec), "-")
	start, hasStart := parseDigits(from, maxOffset)
	last, hasLast := parseDigits(to, maxOffset)
	end := r.length
	switch {
	case len(lines) != 1 || !strings.EqualFold(unit, "bytes") || !dashed || r.length == 0:
		return
	case from == "" && hasLast:
		start = max(0, r.length-last)
	case hasStart && to == "":
	case hasStart && hasLast && start <= last:
		end = min(last+1, r.length)
	default:
		return
	}
	r.whole = r.length
	if start >= r.length {
		r.status, r.body = http.StatusRequestedRangeNotSatisfiable, nil
		return
	}
	r.status, r.body, r.offset, r.length = http.StatusPartialContent, r.body[start:end], start, end-start
}
