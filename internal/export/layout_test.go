package export

import (
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/urllist"
)

// filesOf returns the file of each page, or "!" if it has none. A page is HTML unless its last letter is n, as in .json.
func filesOf(t *testing.T, urls string, byHost bool) string {
	pages, err := urllist.Read(t.Context(), urllist.Input{URLs: strings.Fields(urls)})
	must(t, err)
	l, err := newLayout(pages, byHost)
	if err != nil {
		return err.Error()
	}
	var files []string
	for _, page := range pages {
		kind := "Text/HTML; charset=utf-8"
		if strings.HasSuffix(page.Path(), "n") {
			kind = "application/json"
		}
		name, err := l.claim(page)
		if err == nil {
			name, err = l.fileFor(name, kind)
		}
		if err != nil {
			name = "!"
		}
		files = append(files, name)
	}
	return strings.Join(files, " ")
}

func TestFileNames(t *testing.T) {
	for urls, want := range map[string]string{
		"/ /a/ /b /b/c /v1.2 /d.html":   "index.html a/index.html b/index.html b/c/index.html v1.2/index.html d.html",
		"/a.json?v=3 /json /caf%C3%A9/": "a.json json café/index.html",
		"https://shop.test/a/ /b/":      "a/index.html b/index.html",

		"/%2e%2e/%2E./a.json /..\\..\\b.json":                         "a.json b.json",
		"/..%2fa /..%5Ca /a%00b /%ff /a//b /... /.larder-tmp-a /a%0A": "! ! ! ! ! ! ! !",

		"/a /a/ /a/index.html /b":  "! ! ! b/index.html",
		"/ /index.html":            "! !",
		"/a?page=1 /a?page=2":      "! !",
		"/About /about":            "! !",
		"/caf%C3%A9 /cafe%CC%81":   "! !",
		"/a.json /a.json. /%61 /a": "! ! ! !",
		"/json /JSON/1.json":       "! JSON/1.json",
		"/a.html/b /a.html":        "a.html/b/index.html !",

		"http://a.test/ http://b.test/": "--url:2: the URLs are on several hosts, a.test and b.test: --by-host gives each a folder",
	} {
		if got := filesOf(t, urls, false); got != want {
			t.Errorf("%s gives %q; want %q", urls, got, want)
		}
	}
	for urls, want := range map[string]string{
		"http://a.test/ http://b.test:81/ http://../a": "a.test/index.html b.test_81/index.html !",
		"http://a.test/ /b":                            "--url:2: a path has no host for --by-host: give it one with --site",
	} {
		if got := filesOf(t, urls, true); got != want {
			t.Errorf("by host, %s gives %q; want %q", urls, got, want)
		}
	}
}
