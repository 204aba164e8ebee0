package cloudfront

import (
	"net/url"
	"strings"
	"testing"
)

// What is sent is the path or a wildcard over it, in characters that CloudFront takes.
func FuzzEncodePath(f *testing.F) {
	for _, path := range []string{"/a b/é/{c}%2F", "/a%7eb", "/a*b", "/" + strings.Repeat("é", 700), "/100%"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		encoded := encodePath(path)
		prefix, wild := strings.CutSuffix(encoded, "*")
		got, err := url.PathUnescape(prefix)
		if err != nil || len(encoded) > maxPath || encodePath(encoded) != encoded ||
			strings.ContainsFunc(prefix, func(c rune) bool { return c <= ' ' || c >= '~' || c == '*' }) {
			t.Fatalf("%q is sent as %q", path, encoded)
		}
		if want, err := url.PathUnescape(path); err == nil && got != want && (!wild || !strings.HasPrefix(want, got)) {
			t.Fatalf("%q is sent as %q", path, encoded)
		}
	})
}
