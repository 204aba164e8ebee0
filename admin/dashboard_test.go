package admin_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/larder-cache/larder/admin"
)

func TestDashboardFilesNeedNoTokenAndAreLockedDown(t *testing.T) {
	api := admin.Handler(newCache(t), admin.Config{Token: "s3cret"})
	for path, contentType := range map[string]string{
		"/": "text/html", "/assets/main.js": "text/javascript", "/assets/theme.css": "text/css", "/assets/icon.svg": "image/svg+xml",
		"/assets/uplot/uPlot.esm.js": "text/javascript", "/assets/uplot/LICENSE": "text/plain",
	} {
		w := call(api, "GET "+path, "")
		h := w.Header()
		if w.Code != 200 || !strings.HasPrefix(h.Get("Content-Type"), contentType) || strings.Contains(w.Body.String(), "s3cret") {
			t.Errorf("%s: %d, %s", path, w.Code, h.Get("Content-Type"))
		}
		policy := h.Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
		if again := call(api, "GET "+path, "", "If-None-Match: "+h.Get("ETag")); again.Code != 304 {
			t.Errorf("%s, asked for again: %d", path, again.Code)
		}
	}
	for _, path := range []string{
		"/other", "/assets/", "/assets/uplot", "/assets/types.d.ts", "/package.json", "/assets/..%2Fpackage.json", "/assets/..%2Findex.html",
	} {
		if w := call(api, "GET "+path, ""); w.Code != 404 {
			t.Errorf("%s: %d", path, w.Code)
		}
	}
}

func TestMountingUnderAPrefix(t *testing.T) {
	api := admin.Handler(newCache(t), admin.Config{Token: "a"})
	for _, c := range []struct {
		prefix, path string
		status       int
		location     string
	}{
		{"/ops/cache", "/ops/cache/", 200, ""},
		{"/ops/cache", "/ops/cache", 307, "./cache/"},
		{"/ops/cache", "/ops/cache?next=/", 307, "./cache/"},
		{"/ops/cache/", "/ops/cache/", 200, ""},
		{"/ops/cache/", "/ops/cache/assets/main.js", 200, ""},
		{"/ops/cache/", "/ops/cache/v1/stats", 401, ""},
		{"/a:b c", "/a:b%20c", 307, "./a:b%20c/"},
	} {
		handler := http.StripPrefix(c.prefix, api)
		if w := call(handler, "GET "+c.path, ""); w.Code != c.status || w.Header().Get("Location") != c.location {
			t.Errorf("%s under %s: %d to %q", c.path, c.prefix, w.Code, w.Header().Get("Location"))
		}
	}
}
