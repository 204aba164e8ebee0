package pattern_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/pattern"
)

func FuzzMatchesAsServeMux(f *testing.F) {
	f.Add("GET /a/{id}/{rest...}", "/%61/b%2Fc/d/e")
	f.Add("shop.example/a/{$}", "/a/")
	f.Add("/a%20b/", "/a%20b")
	f.Fuzz(func(t *testing.T, text, target string) {
		p, err := pattern.Parse(text)
		u, malformed := url.ParseRequestURI(target)
		// A ServeMux redirects a path that is not clean, minds the case of a host, and takes a segment of %2F for a final slash.
		if err != nil || malformed != nil || u.EscapedPath() != target || path.Clean(target+"x") != target+"x" || pattern.Climbs(target) ||
			p.Host != strings.ToLower(p.Host) || strings.Contains(strings.ToUpper(text+"/"+target+"/"), "/%2F/") || target[0] != '/' {
			return
		}
		matches, served := p.Match(http.MethodHead, "shop.example", target), false
		mux := http.NewServeMux()
		mux.HandleFunc(text, func(_ http.ResponseWriter, r *http.Request) {
			served = true
			for _, name := range p.Names() {
				if matches && p.Value(target, name) != r.PathValue(name) {
					t.Errorf("%q in %q: %s is %q; want %q", text, target, name, p.Value(target, name), r.PathValue(name))
				}
			}
		})
		mux.ServeHTTP(httptest.NewRecorder(), &http.Request{Method: http.MethodHead, Host: "shop.example", URL: u})
		if matches != served || !p.Covers(p) {
			t.Fatalf("%q in %q: matches is %t, and a ServeMux says %t", text, target, matches, served)
		}
	})
}
