package httpcache

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/urltag"
)

// URLTag returns the tag of every response stored for a URL, in all its variants.
// rawURL is absolute, or a path with its query. Only the path and query count,
// so the tag covers that URL under every host name.
func URLTag(rawURL string) (string, error) {
	tag, err := urltag.Parse(rawURL)
	if err != nil {
		return "", fmt.Errorf("httpcache: %w", err)
	}
	return tag, nil
}

// site is the host that the client asked for, without the differences that cannot matter.
func site(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), ":80"), ":443")
}

func (q *request) site() string {
	if q.call != nil {
		return site(cmp.Or(q.Host, q.URL.Host))
	}
	if forwarded, _ := cutOutsideQuotes(first(q.Header["X-Forwarded-Host"]), ","); forwarded != "" {
		return site(forwarded)
	}
	return site(q.Host)
}

// tags returns those that the URL implies. An unsafe request marks the first.
func (q *request) tags() []string {
	if q.call != nil {
		return append([]string{hashedURLTag(q.site(), q.target())}, q.call.tags...)
	}
	return []string{urltag.For(q.site(), q.target()), urltag.For("", q.target())}
}

// hashedURLTag is a Transport's tag for a URL, whose path or query may hold a token.
// Tags are stored as they are, and pass to outer loads.
func hashedURLTag(site, target string) string {
	return "larder:call:" + keys.Hash(urltag.For(site, target))
}

// changedTags returns the tags that a successful unsafe request for a target on its own site invalidates (RFC 9111, 4.4).
func (m *Middleware) changedTags(own, target string, response http.Header) []string {
	tags := []string{m.urlTag(own, target)}
	for _, name := range [...]string{"Location", "Content-Location"} {
		reference := first(response[name])
		if reference == "" {
			continue
		}
		base, err := url.ParseRequestURI(target)
		if err != nil {
			break
		}
		if u, err := base.Parse(reference); err == nil && (u.Host == "" || site(u.Host) == own) {
			tags = append(tags, m.urlTag(own, u.RequestURI()))
		}
	}
	return tags
}

// headerTags returns the tags that an origin put on a response.
func headerTags(h http.Header) (tags []string) {
	for _, name := range [...]string{"Cache-Tag", "Surrogate-Key", "Xkey"} {
		for _, line := range h[name] {
			// Vendors differ on commas and spaces. A tag too many is harmless, and one
			// too few is a missed invalidation, so every reading is kept.
			for part := range strings.SplitSeq(line, ",") {
				if part = trim(part); part != "" {
					tags = append(append(tags, part), strings.Fields(part)...)
				}
			}
			if name == "Surrogate-Key" {
				tags = append(tags, strings.Fields(line)...)
			}
		}
	}
	return tags
}
