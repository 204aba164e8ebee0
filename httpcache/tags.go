package httpcache

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// URLTag returns the tag of every response stored for a URL, in all its variants.
// rawURL is absolute, or a path with its query. Only the path and query count,
// so the tag covers that URL under every host name.
func URLTag(rawURL string) (string, error) {
	rawURL, _, _ = strings.Cut(rawURL, "#")
	u, err := url.ParseRequestURI(rawURL)
	if err != nil || u.Opaque != "" || rawURL == "*" {
		// The URL is left out because its query may hold a secret.
		return "", errBadURL
	}
	return urlTag("", u.RequestURI()), nil
}

var errBadURL = fmt.Errorf("httpcache: a URL must be absolute or start with a slash, and have valid %%-escapes")

// urlTag unescapes the target, so that every spelling of a URL has the same tag.
func urlTag(host, target string) string {
	if plain, err := url.PathUnescape(target); err == nil {
		target = plain
	}
	return "larder:url:" + host + target
}

// site is the host that the client asked for, without the differences that cannot matter.
func site(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), ":80"), ":443")
}

func (q *request) site() string {
	if forwarded, _ := cutOutsideQuotes(first(q.Header["X-Forwarded-Host"]), ","); forwarded != "" {
		return site(forwarded)
	}
	return site(q.Host)
}

// tags returns those that the URL implies. An unsafe request marks the first.
func (q *request) tags() []string {
	return []string{urlTag(q.site(), q.target()), urlTag("", q.target())}
}

// changedTags returns the tags that a successful unsafe request invalidates (RFC 9111, 4.4).
func (q *request) changedTags(response http.Header) []string {
	own := q.site()
	tags := []string{urlTag(own, q.target())}
	for _, name := range [...]string{"Location", "Content-Location"} {
		reference := first(response[name])
		if reference == "" {
			continue
		}
		base, err := url.ParseRequestURI(q.target())
		if err != nil {
			break
		}
		if u, err := base.Parse(reference); err == nil && (u.Host == "" || site(u.Host) == own) {
			tags = append(tags, urlTag(own, u.RequestURI()))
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
