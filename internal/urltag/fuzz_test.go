package urltag_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/urltag"
)

// Invalidating a URL as a client sent it reaches the response that the client got.
func FuzzParse(f *testing.F) {
	f.Add("/a%2Fb/é\"?b=%zz&a=1&utm_source=x")
	f.Add("//a/../%3F?")
	f.Fuzz(func(t *testing.T, target string) {
		if _, err := url.ParseRequestURI(target); err != nil || target[0] != '/' || strings.Contains(target, "#") || strings.TrimSpace(target) != target {
			return
		}
		for _, given := range []string{target, "https://shop.example" + target + "#top"} {
			if got, err := urltag.Parse(given); err != nil || got != urltag.For("", target) {
				t.Fatalf("%q has the tag %q, %v; want %q", given, got, err, urltag.For("", target))
			}
		}
	})
}
