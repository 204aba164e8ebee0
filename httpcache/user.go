package httpcache

import (
	"slices"
	"strings"

	"github.com/larder-cache/larder"
)

// userTags returns, for a proxy, the tag of each credential that a response's key has. A proxy
// knows no user but those: a header's value, the token in Authorization, or a cookie as name=value.
func (q *request) userTags(o *object) (tags []string) {
	scope := q.route.scope
	if q.call != nil || q.route.renders || scope == ScopePublic || (scope == "" && len(o.vary) == 0) {
		return nil
	}
	for name, lines := range q.Header {
		if roles[name] != roleUnknown || q.route.asksRefresh(name) || (scope == "" && !slices.Contains(o.vary, name)) {
			continue
		}
		if name == "Cookie" {
			for cookie, text := range cookies(lines) {
				if !isAnalytics(cookie, text) {
					tags = append(tags, larder.UserTag(text))
				}
			}
			continue
		}
		for _, line := range lines {
			tags = append(tags, larder.UserTag(line))
			if _, token, ok := strings.Cut(line, " "); ok && name == "Authorization" {
				tags = append(tags, larder.UserTag(trim(token)))
			}
		}
	}
	return tags
}
