package urltag_test

import (
	"testing"

	"github.com/larder-cache/larder/internal/urltag"
)

func TestParseAgreesWithTheTargetOfARequest(t *testing.T) {
	for url, target := range map[string]string{
		"https://example.com":         "/",
		"HTTP://example.com?a=1":      "/?a=1",
		" /a?b=c#part\n":              "/a?b=c",
		"//a/b":                       "//a/b",
		"/café?q=é":                   "/caf%c3%a9?q=%C3%A9",
		"/a|b c":                      "/a%7Cb%20c",
		"/%61?discount=100%":          "/a?discount=100%",
		"https://user:pw@example.com": "/",
	} {
		if got, err := urltag.Parse(url); err != nil || got != urltag.For("", target) {
			t.Errorf("Parse(%q) = %q, %v; want %q", url, got, err, urltag.For("", target))
		}
	}
}

func TestDifferentURLsHaveDifferentTags(t *testing.T) {
	seen := map[string]bool{}
	for _, host := range []string{"", "a.test", "b.test"} {
		for _, target := range []string{"/", "/a", "/A", "/a/", "/a?b", "/a?c"} {
			tag := urltag.For(host, target)
			if seen[tag] {
				t.Errorf("%s%s shares the tag %q", host, target, tag)
			}
			seen[tag] = true
		}
	}
}
