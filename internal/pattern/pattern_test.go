package pattern_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/pattern"
)

var texts = []string{
	"/", "/{$}", "/a", "/a/", "/a/{$}", "/a/{x}", "/a/{x}/", "/a/{rest...}", "/{x}/b", "/{x}/{y}", "/a/b", "/%61/b", "/a%2Fb",
	"GET /a/{x}", "HEAD /a/b", "POST /", "h.test/", "GET h.test/a/{x}",
}

func requests() (all []*http.Request) {
	for _, method := range []string{"GET", "HEAD", "POST"} {
		for _, host := range []string{"h.test", "other.test"} {
			for path := range strings.FieldsSeq("/ /a /a/ /b /a/b /%61/b /a/b/ /a/c /c/b /c/d /a%2Fb /a/b%2Fc /a/b/c /a/c/ /a/c/d%20e") {
				all = append(all, httptest.NewRequest(method, "http://"+host+path, nil))
			}
		}
	}
	return all
}

func parse(t *testing.T, text string) *pattern.Pattern {
	t.Helper()
	p, err := pattern.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func matches(p *pattern.Pattern, r *http.Request) bool {
	return p.Match(r.Method, r.Host, r.URL.EscapedPath())
}

func TestMatchAgreesWithServeMux(t *testing.T) {
	for _, text := range texts {
		p := parse(t, text)
		for _, r := range requests() {
			mux, want := http.NewServeMux(), false
			mux.HandleFunc(text, func(_ http.ResponseWriter, r *http.Request) {
				want = true
				for _, name := range p.Names() {
					if got := p.Value(r.URL.EscapedPath(), name); got != r.PathValue(name) {
						t.Errorf("%s in %s is %q under %q, want %q", name, r.URL, got, text, r.PathValue(name))
					}
				}
			})
			if mux.ServeHTTP(httptest.NewRecorder(), r); matches(p, r) != want {
				t.Errorf("%q matching %s %s should be %v", text, r.Method, r.URL, want)
			}
		}
	}
}

func TestCoversAgreesWithMatch(t *testing.T) {
	all := requests()
	for _, first := range texts {
		for _, second := range texts {
			a, b, want := parse(t, first), parse(t, second), true
			for _, r := range all {
				want = want && (matches(a, r) || !matches(b, r))
			}
			if a.Covers(b) != want {
				t.Errorf("%q covering %q should be %v", first, second, want)
			}
		}
	}
}

func TestClimbs(t *testing.T) {
	for path, want := range map[string]bool{
		"/a/../b": true, "/a/./b": true, "/a/%2E%2e": true, `/a\..\b`: true, "/a/..;x/b": true, "/a/..%2Fb": true,
		"/a/b.c": false, "/.well-known/a": false, "/a/...": false,
	} {
		if pattern.Climbs(path) != want {
			t.Errorf("%s climbing should be %v", path, want)
		}
	}
}
