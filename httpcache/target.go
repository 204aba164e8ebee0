package httpcache

import (
	"strings"

	"github.com/larder-cache/larder/internal/urlquery"
)

// This file gives a request's path and query as its route keys them.

// A normalQuery is what a filter has made of a query. Both texts begin with the question mark, if they have one.
type normalQuery struct {
	filter      *urlquery.Filter
	raw, normal string
}

// keepNormalQuery is for a miss, which needs it for its key, its tags, its handler and what Explain is told.
func (q *request) keepNormalQuery() {
	if q.route.query == nil || q.kept != nil {
		return
	}
	target := q.target()
	if mark := strings.IndexByte(target, '?'); mark >= 0 {
		q.kept = &normalQuery{q.route.query, target[mark:], q.normal(target[mark:])}
	}
}

// normal is [route.normal], from what has been kept if that is for this query.
func (q *request) normal(target string) string {
	if q.route.query == nil || strings.IndexByte(target, '?') < 0 {
		return target
	}
	var buffer keyBuffer
	return string(q.appendTarget(buffer[:0], target))
}

func (q *request) appendTarget(dst []byte, target string) []byte {
	filter, mark := q.route.query, strings.IndexByte(target, '?')
	switch {
	case filter == nil || mark < 0:
		return append(dst, target...)
	case q.kept != nil && q.kept.filter == filter && q.kept.raw == target[mark:]:
		return append(append(dst, target[:mark]...), q.kept.normal...)
	default:
		return filter.AppendTarget(dst, target)
	}
}
