// Package urltag names the tags that stand for URLs.
package urltag

import (
	"errors"
	"net/url"
	"strings"

	"github.com/larder-cache/larder/internal/urlquery"
)

// Prefix starts the tag of every URL.
const Prefix = "larder:url:"

// For returns the tag of a path and query on one host or, if host is empty, on any.
// The target is unescaped and its query is in normal form, so that every spelling of a URL has the same tag.
func For(host, target string) string {
	target = new(urlquery.Filter).Target(target)
	if strings.IndexByte(target, '%') >= 0 || strings.IndexByte(target, ' ') >= 0 {
		path, _, _ := strings.Cut(target, "?")
		// A form writes a query's space as a plus, and a script as %20.
		target = unescape(path) + strings.ReplaceAll(unescape(target[len(path):]), " ", "+")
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

// Target returns the path and query of an absolute URL, or of a path and query.
func Target(rawURL string) (string, error) {
	rawURL, _, _ = strings.Cut(strings.TrimSpace(rawURL), "#")
	u, err := url.ParseRequestURI(rawURL)
	if err != nil || (rawURL[0] != '/' && (u.Host == "" || (u.Scheme != "http" && u.Scheme != "https"))) {
		return "", errBadURL
	}
	return u.RequestURI(), nil
}

// Plain returns the tags that cover a URL if no rule removes any of its parameters.
func Plain(rawURL string) ([]string, error) {
	tag, err := Parse(rawURL)
	return []string{tag}, err
}

// Parse returns the tag, on any host, of what Target takes.
func Parse(rawURL string) (string, error) {
	target, err := Target(rawURL)
	if err != nil {
		return "", err
	}
	return For("", target), nil
}
