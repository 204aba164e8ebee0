package urllist

import (
	"strings"
	"testing"
)

func TestParseGivesWhatABrowserSends(t *testing.T) {
	for text, want := range map[string]Address{
		"/a b/é?q=é 'x'#top":              {Target: "/a%20b/%C3%A9?q=%C3%A9%20%27x%27"},
		"/a  # the first page":            {Target: "/a"},
		"/it's(1)[2]*!/%c3%a9/{x}?a={b}%": {Target: "/it's(1)[2]*!/%c3%a9/%7Bx%7D?a={b}%"},
		`/a/b/../%2E%2e/../c\d/.`:         {Target: "/c/d/"},
		"/a%2Fb?":                         {Target: "/a%2Fb?"},
		"HTTPS://Shop.Test:443":           {"https", "shop.test", "/"},
		"http://shop.test:443?a=/../b":    {"http", "shop.test:443", "/?a=/../b"},
		"http://Bücher.test:8080//a":      {"http", "xn--bcher-kva.test:8080", "//a"},
		"http://my_app/@ada":              {"http", "my_app", "/@ada"},
		"http://[::1]:80/":                {"http", "[::1]", "/"},
	} {
		got, err := Parse(text)
		if err != nil || got != want || got.URL().RequestURI() != want.Target {
			t.Errorf("%q gives %#v, sent as %q, %v; want %#v", text, got, got.URL().RequestURI(), err, want)
		}
	}
}

func TestParseNamesTheCauseAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"shop.test/a?key=hunter2":        "must start with",
		"//shop.test/a":                  "must start with",
		"ftp://shop.test/":               "must start with",
		"":                               "must start with",
		"https://ada:hunter2@shop.test/": "user name or password",
		"https:///a":                     "no valid host",
		"https://shop.test:hunter2/":     "no valid host",
		"/100%":                          "%25",
		"/a\t2026-01-01":                 "tab",
		"/a https://shop.test/b":         "one URL a line",
		"/caf\xe9":                       "not UTF-8",
		"/" + strings.Repeat("é", 3<<10): "longer than 16 KiB",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q gives %v; want %q", text, err, want)
		}
	}
}
