package httpcache

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/urltag"
)

// URLTag returns the tag of every response stored for a URL, in all its variants.
// rawURL is absolute, or a path with its query. Only the path and query count,
// so the tag covers that URL under every host name. The order of the parameters and
// tracking ones do not count. If a rule removes others, use [Middleware.URLTags].
func URLTag(rawURL string) (string, error) {
	tag, err := urltag.Parse(rawURL)
	if err != nil {
		return "", fmt.Errorf("httpcache: %w", err)
	}
	return tag, nil
}

// URLTags returns the tags that cover a URL, whichever of its parameters the rules remove. See [URLTag].
func (m *Middleware) URLTags(rawURL string) ([]string, error) {
	target, err := urltag.Target(rawURL)
	if err != nil {
		return nil, fmt.Errorf("httpcache: %w", err)
	}
	return m.appendURLTags(nil, "", target), nil
}

// appendURLTags asks every rule for the path, since the method and the host of the stored request are not known.
func (m *Middleware) appendURLTags(tags []string, site, target string) []string {
	tags = append(tags, m.urlTag(site, target))
	if path, _, queried := strings.Cut(target, "?"); queried {
		for _, i := range m.patterns.MatchPath(path) {
			if tag := m.urlTag(site, m.routes[i].normal(target)); !slices.Contains(tags, tag) {
				tags = append(tags, tag)
			}
		}
	}
	return tags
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

// siteTag returns the tag that an unsafe request for the URL marks.
func (q *request) siteTag() string {
	if q.call != nil {
		return hashedURLTag(q.site(), q.target())
	}
	return urltag.For(q.site(), q.normal(q.target()))
}

// tags returns those that the key implies.
func (q *request) tags() []string {
	if q.call != nil {
		return append([]string{q.siteTag()}, q.call.tags...)
	}
	tags := make([]string, 0, 2+len(q.route.tags))
	if q.route.refresh != nil {
		// A reload marks the first, which must not reach other users' responses.
		tags = append(tags, "larder:page:"+keys.Hash(borrow(q.appendKey(nil))))
	}
	tags = append(tags, q.siteTag(), urltag.For("", q.normal(q.target())))
	return q.route.appendTags(tags, escapedPath(q.Request))
}

// hashedURLTag is a Transport's tag for a URL, whose path or query may hold a token.
// Tags are stored as they are, and pass to outer loads.
func hashedURLTag(site, target string) string {
	return "larder:call:" + keys.Hash(urltag.For(site, target))
}

// changedTags returns the tags that a successful unsafe request for a target on its own site invalidates (RFC 9111, 4.4).
func (m *Middleware) changedTags(own, target string, response http.Header) []string {
	tags := m.appendURLTags(nil, own, target)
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
			tags = m.appendURLTags(tags, own, u.RequestURI())
		}
	}
	return tags
}

var tagHeaders = [...]string{"Cache-Tag", "Surrogate-Key", "Xkey"}

// headerTags returns the tags that an origin put on a response.
func headerTags(h http.Header) (tags []string) {
	for _, name := range tagHeaders {
		for _, line := range h[name] {
			tags = slices.Grow(tags, 1+strings.Count(line, ","))
			// Vendors differ on commas and spaces. A tag too many is harmless, and one
			// too few is a missed invalidation, so every reading is kept.
			for part := range strings.SplitSeq(line, ",") {
				if part = trim(part); part != "" {
					tags = append(tags, part)
				}
				for word := range strings.FieldsSeq(part) {
					if word != part {
						tags = append(tags, word)
					}
				}
			}
			if name == "Surrogate-Key" {
				tags = append(tags, strings.Fields(line)...)
			}
		}
	}
	return tags
}
