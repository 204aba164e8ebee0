package httpcache

import (
	"net/http"
	"strings"
	"time"
)

// notModified reports whether the client already has a response with these
// validators (RFC 9111, 4.3.2). modified is zero if it is unknown.
func (q *request) notModified(status int, etag string, modified time.Time) bool {
	if !q.conditional || status != http.StatusOK {
		return false
	}
	if lines, ok := q.Header["If-None-Match"]; ok {
		for _, line := range lines {
			if line == "*" || listsETag(originETags(line), etag) {
				return true
			}
		}
		return false
	}
	lines := q.Header["If-Modified-Since"]
	since, ok := parseDate(first(lines))
	return ok && len(lines) == 1 && !modified.IsZero() && !modified.After(since)
}

// listsETag compares weakly. It does not use members, because a backslash in an ETag escapes nothing.
func listsETag(list, etag string) bool {
	for list != "" && etag != "" {
		list = strings.TrimPrefix(strings.TrimLeft(list, " \t,"), "W/")
		end := strings.IndexByte(list, ',')
		if strings.HasPrefix(list, `"`) {
			end = strings.IndexByte(list[1:], '"') + 2
		}
		if end < 0 {
			end = len(list)
		}
		if sameETag(trim(list[:end]), etag) {
			return true
		}
		list = list[end:]
	}
	return false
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
		return condition == string(r.appendETag(nil))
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
