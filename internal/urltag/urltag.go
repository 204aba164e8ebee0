// Package urltag names the tags that stand for URLs.
package urltag

import (
	"errors"
	"net/url"
	"strings"
)

// Prefix starts the tag of every URL.
const Prefix = "larder:url:"

// For returns the tag of a path and query on one host or, if host is empty, on any.
// The target is unescaped, so that every spelling of a URL has the same tag.
func For(host, target string) string {
	if strings.IndexByte(target, '%') >= 0 {
		path, _, _ := strings.Cut(target, "?")
		target = unescape(path) + unescape(target[len(path):])
	}
	return Prefix + host + target
}

func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

// errBadURL leaves the URL out, because its query may hold a secret.
var errBadURL = errors.New("a URL must start with http://, https:// or a slash, and have valid %-escapes in its path")

// Parse returns the tag, on any host, of an absolute URL or of a path and query.
func Parse(rawURL string) (string, error) {
	rawURL, _, _ = strings.Cut(strings.TrimSpace(rawURL), "#")
	u, err := url.ParseRequestURI(rawURL)
	if err != nil || (rawURL[0] != '/' && (u.Host == "" || (u.Scheme != "http" && u.Scheme != "https"))) {
		return "", errBadURL
	}
	return For("", u.RequestURI()), nil
}
