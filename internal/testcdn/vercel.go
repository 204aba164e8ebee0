package testcdn

import (
	"net/http"
	"strconv"
	"time"
)

// Vercel serves a project, which a team owns unless that is empty. It has no rate, since none is documented.
func Vercel(team string) *Server { return &Server{vendor: vercel{team}} }

type vercel struct{ team string }

func (v vercel) serve(w http.ResponseWriter, r *http.Request) (Purge, *refusal) {
	var body struct {
		Tags   []string
		Target *string
	}
	soft, query := r.URL.Path == "/v1/edge-cache/invalidate-by-tags", r.URL.Query()
	switch {
	case r.Header.Get("Authorization") != "Bearer "+Token:
		return Purge{}, &refusal{http.StatusForbidden, "forbidden", "Not authorized"}
	case r.Method != http.MethodPost || (!soft && r.URL.Path != "/v1/edge-cache/dangerously-delete-by-tags"):
		return Purge{}, &refusal{http.StatusNotFound, "not_found", "The requested API endpoint was not found"}
	case query.Get("projectIdOrName") != ID || query.Get("teamId") != v.team:
		return Purge{}, &refusal{http.StatusNotFound, "not_found", "Project not found"}
	case !readJSON(r, &body) || !validTags(body.Tags, 16, 256) || (body.Target != nil && *body.Target != "production" && *body.Target != "preview"):
		return Purge{}, &refusal{http.StatusBadRequest, "bad_request", "One of the provided values in the request body is invalid"}
	}
	w.WriteHeader(http.StatusOK)
	return Purge{Items: body.Tags, Soft: soft}, nil
}

func (vercel) throttled() *refusal {
	return &refusal{http.StatusTooManyRequests, "rate_limited", "Rate limit exceeded"}
}

func (vercel) refuse(w http.ResponseWriter, r *refusal) {
	if r.status == http.StatusTooManyRequests {
		w.Header().Set("X-RateLimit-Remaining", "0")
		w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(time.Now().Add(30*time.Second).Unix(), 10))
	}
	writeJSON(w, r.status, map[string]any{"error": map[string]string{"code": r.code, "message": r.message}})
}
