package testcdn

import (
	"net/http"
	"strconv"
	"time"
)

// Cloudflare serves a zone on the plan "free", "pro", "business" or "enterprise".
func Cloudflare(plan string) *Server {
	return &Server{vendor: &cloudflare{calls: map[string]bucket{
		"free":       {size: 25, n: 5, per: time.Minute},
		"pro":        {size: 25, n: 5, per: time.Second},
		"business":   {size: 50, n: 10, per: time.Second},
		"enterprise": {size: 500, n: 50, per: time.Second},
	}[plan]}}
}

type cloudflare struct{ calls bucket }

func (c *cloudflare) serve(w http.ResponseWriter, r *http.Request) (Purge, *refusal) {
	var body struct{ Tags []string }
	soft := r.URL.Path == "/zones/"+ID+"/invalidate_cache"
	switch {
	case r.Header.Get("Authorization") != "Bearer "+Token:
		return Purge{}, &refusal{http.StatusUnauthorized, "10000", "Authentication error"}
	case r.Method != http.MethodPost || (!soft && r.URL.Path != "/zones/"+ID+"/purge_cache"):
		return Purge{}, &refusal{http.StatusNotFound, "7003", "Could not route to " + r.URL.Path}
	case !readJSON(r, &body) || !validTags(body.Tags, 100, 1024):
		return Purge{}, &refusal{http.StatusBadRequest, "1012", "Request must contain from 1 to 100 valid tags"}
	case !c.calls.take(1):
		return Purge{}, c.throttled()
	}
	writeJSON(w, http.StatusOK, map[string]any{"success": true, "errors": []any{}, "messages": []any{}, "result": map[string]any{"id": ID}})
	return Purge{Items: body.Tags, Soft: soft}, nil
}

func (*cloudflare) throttled() *refusal {
	return &refusal{http.StatusTooManyRequests, "1134", "Unable to purge, rate limit reached"}
}

func (*cloudflare) refuse(w http.ResponseWriter, r *refusal) {
	code, _ := strconv.Atoi(r.code)
	writeJSON(w, r.status, map[string]any{
		"success": false, "errors": []any{map[string]any{"code": code, "message": r.message}}, "messages": []any{}, "result": nil,
	})
}
