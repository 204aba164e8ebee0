package httpcache

import (
	"net/http"
	"strings"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
)

// This file holds the helpers for handlers.

// SetCacheControl writes the Cache-Control that a policy means, for browsers and every other cache.
// It needs no Middleware. No invalidation reaches a browser: to have only Larder keep a page, use larder.SetPolicy.
func SetCacheControl(h http.Header, policy larder.Policy) {
	if policy.NoStore || policy.Check() != nil {
		setControl(h, keepNowhere)
		return
	}
	policy, scope := policy.WithDefaults(), "public"
	if policy.Private {
		// The next person to sign in on the same browser must not be shown it.
		scope, h["Vary"] = "private", []string{varyWith(h["Vary"], userHeaders[:])}
	}
	setControl(h, scope+", "+lifetimeControl(policy.MaxAge, policy.StaleWhileRevalidate, policy.StaleIfError))
}

// SetStatus writes the X-Cache, Age and Cache-Status of a response that is made of one query's
// result. It is for a handler with no Middleware around it. A fallback is STALE, and a read that failed is a MISS.
func SetStatus[V any](h http.Header, result larder.Result[V]) {
	o := outcome{status: engine.Status(result.Status), ofValue: true}
	switch result.Status {
	case larder.Hit:
	case larder.Stale, larder.Fallback:
		// A loader's error does not say whether the origin was reached.
		if o.status, o.detail = engine.Stale, staleDetail(result.Cause); o.detail == detailUnreachable {
			o.detail = detailOriginError
		}
		if result.Status == larder.Fallback {
			o.forward = forwardURIMiss
		}
	case larder.Bypass:
		o.forward = forwardBypass
	default:
		o.status, o.forward = engine.Miss, forwardURIMiss
	}
	h.Set("Age", wholeSeconds(result.Age))
	o.stamp(h)
}

func lifetimeControl(maxAge, staleWhileRevalidate, staleIfError time.Duration) string {
	control := "max-age=" + wholeSeconds(maxAge)
	if staleWhileRevalidate > 0 {
		control += ", stale-while-revalidate=" + wholeSeconds(staleWhileRevalidate)
	}
	if staleIfError > 0 {
		control += ", stale-if-error=" + wholeSeconds(staleIfError)
	}
	return control
}

// NotModified gives a page an ETag made from its version, such as a row's time of change. If
// whoever asks has that version, it answers 304 and returns true, and the handler should return:
//
//	if httpcache.NotModified(w, r, product.UpdatedAt.String()) {
//		return
//	}
//
// It works without a Middleware. Behind one it is the cache that asks, when its copy has gone stale.
// The version must change whenever the page does; a new build of the program changes the ETag by itself.
func NotModified(w http.ResponseWriter, r *http.Request, version string) bool {
	// Weak, because a version does not promise the same bytes.
	etag := `W/"` + keys.Hash(thisBuild()+"\n"+version) + `"`
	w.Header().Set("ETag", etag)
	lines := r.Header["If-None-Match"]
	if !isRead(r.Method) || (first(lines) != "*" && (&object{etag: etag}).listedIn(strings.Join(lines, ",")) == 0) {
		return false
	}
	w.WriteHeader(http.StatusNotModified)
	return true
}
