// Package admin is the HTTP API through which operators inspect and invalidate a cache.
//
//	GET  /               the dashboard, which asks for the token itself
//	GET  /healthz        200 while the process serves; needs no token
//	GET  /readyz         200 while it should be sent requests; needs no token
//	GET  /metrics        Config.Metrics
//	GET  /v1/stats       larder.Stats as JSON
//	GET  /v1/survey      larder.Survey as JSON
//	POST /v1/invalidate  {"tags": [], "urls": [], "users": [], "queries": [], "all": false}
//	POST /v1/expire      the same, as a soft invalidation
//	POST /v1/rebuild     {"query": "", "keys": []} or {"urls": []}
//	POST /v1/explain     {"url": "", "method": "GET", "headers": {}, "body": ""}
package admin

import (
	"context"
	"net/http"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/respond"
	"github.com/larder-cache/larder/internal/selection"
	"github.com/larder-cache/larder/internal/urltag"
)

// Config configures the API.
type Config struct {
	// Token is the bearer token that requests must have. Without one, only
	// requests from this machine to a loopback name are answered.
	Token string

	// URLTags returns the tags that cover a URL. Set it to the method of that name of an
	// httpcache.Middleware whose rules remove query parameters.
	URLTags func(rawURL string) ([]string, error)

	// Site is the application's whole handler, with all its middleware. A URL that is to be
	// rebuilt, and that memory does not hold, is asked of it as by a visitor who names nobody.
	Site http.Handler

	// Metrics, such as telemetry.Handler(cache), is served at /metrics, under the token.
	Metrics http.Handler

	// Ready says whether the application should be sent requests. Without it, /readyz says so until the cache is closed.
	Ready func() bool

	// Explain says what a request would get, and why. Set it to the method of that name of a Middleware.
	Explain func(*http.Request) Explanation
}

// Handler returns the API for a cache. It refuses what a browser sends for another site.
//
// From this call on, shared entries remember their key or request, so that they can be rebuilt.
func Handler(cache *larder.Cache, config Config) http.Handler {
	if config.URLTags == nil {
		config.URLTags = urltag.Plain
	}
	engine.Of(cache).KeepRecipes()
	api := http.NewServeMux()
	api.HandleFunc("GET /v1/stats", func(w http.ResponseWriter, _ *http.Request) {
		respond.JSON(w, http.StatusOK, cache.Stats())
	})
	api.HandleFunc("GET /v1/survey", func(w http.ResponseWriter, r *http.Request) {
		respond.JSON(w, http.StatusOK, cache.Survey(r.Context()))
	})
	api.Handle("POST /v1/invalidate", marker{cache.Invalidate, config.URLTags})
	api.Handle("POST /v1/expire", marker{cache.Expire, config.URLTags})
	api.Handle("POST /v1/rebuild", rebuilder{engine.Of(cache), config})
	api.Handle("POST /v1/explain", explainer(config.Explain))

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		respond.JSON(w, http.StatusOK, map[string]string{"status": "ok"})
	})
	handleMonitors(mux, cache, config)
	mux.Handle("/v1/", guard(config.Token, api))
	return withDashboard(mux)
}

func refuse(w http.ResponseWriter, status int, reason string) {
	respond.JSON(w, status, map[string]string{"error": reason})
}

// A marker serves Cache.Invalidate or Cache.Expire.
type marker struct {
	mark    func(context.Context, ...string) error
	urlTags func(string) ([]string, error)
}

func (m marker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var s selection.Selection
	body := fields{"tags": &s.Tags, "urls": &s.URLs, "users": &s.Users, "queries": &s.Queries, "all": &s.All}
	if !body.read(w, r, `{"tags": ["a"], "urls": ["/b"], "all": false}`) {
		return
	}
	tags, err := s.AllTags(m.urlTags)
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	if err := m.mark(r.Context(), tags...); err != nil {
		refuse(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	respond.JSON(w, http.StatusOK, s.Counts())
}
