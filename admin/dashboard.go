package admin

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/reasons"
)

//go:embed dashboard/index.html
var pageTemplate []byte

//go:embed dashboard/assets/*.js dashboard/assets/*.css dashboard/assets/*.svg
//go:embed dashboard/assets/uplot/*.js dashboard/assets/uplot/*.css dashboard/assets/uplot/LICENSE
var assets embed.FS

// contentPolicy lets the page load only its own files and call only its own site. With Trusted
// Types required and no policy to make one, the browser refuses any string that is used as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes are not left to package mime, which asks the system: Windows may call a script text/plain, which no browser runs.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
	"":      "text/plain; charset=utf-8",
}

// withDashboard adds the page and its files, which need no token: they hold nothing of the cache's.
func withDashboard(mux *http.ServeMux) http.Handler {
	mux.HandleFunc("GET /{$}", servePage)
	mux.HandleFunc("GET /assets/{file...}", func(w http.ResponseWriter, r *http.Request) {
		name := "dashboard/assets/" + r.PathValue("file")
		if content, err := assets.ReadFile(name); err == nil {
			serveFile(w, r, name, content)
		} else {
			http.NotFound(w, r)
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// http.StripPrefix may have taken the first slash too. The mux would then redirect to outside the prefix.
		if !strings.HasPrefix(r.URL.Path, "/") {
			r = r.Clone(r.Context())
			r.URL.Path = "/" + r.URL.Path
		}
		mux.ServeHTTP(w, r)
	})
}

func servePage(w http.ResponseWriter, r *http.Request) {
	// The page's addresses are relative, so its own must end in a slash. The redirect is relative
	// too: a proxy may have removed more of the prefix, and no path can make it name another host.
	if asked, err := url.ParseRequestURI(r.RequestURI); err == nil {
		if _, last := path.Split(asked.EscapedPath()); last != "" {
			w.Header().Set("Location", "./"+last+"/")
			w.WriteHeader(http.StatusTemporaryRedirect)
			return
		}
	}
	serveFile(w, r, "index.html", bytes.Replace(pageTemplate, []byte(`"FACTS"`), facts(), 1))
}

// facts returns what the page would otherwise have to repeat. It is safe in a script element, since json escapes "<".
func facts() []byte {
	meanings := make(map[string]any)
	for _, code := range reasons.All() {
		sentence, fix := reasons.Of(code)
		meanings[code] = map[string]string{"sentence": sentence, "fix": fix}
	}
	text, _ := json.Marshal(map[string]any{"bounds_ns": larder.HistogramBounds(), "reasons": meanings}) // strings and numbers cannot fail
	return text
}

func serveFile(w http.ResponseWriter, r *http.Request, name string, content []byte) {
	h := w.Header()
	h.Set("Content-Type", contentTypes[path.Ext(name)])
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	// Checked each time, so that after an upgrade no browser mixes old files with new.
	h.Set("Cache-Control", "private, no-cache")
	h.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
