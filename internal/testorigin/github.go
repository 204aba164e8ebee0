package testorigin

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// GitHub is an origin that follows GitHub's documented limits. Each token is a
// user of that name, with data, ETags and quotas of its own. Every path has a
// JSON object whose "login" is the caller, "name" the path and "description"
// "version N". Set its fields before the first call.
type GitHub struct {
	// Limit calls are allowed to each token for each resource in a Window: by default, 5,000 in an hour.
	Limit  int
	Window time.Duration
	// MaxAge goes into Cache-Control, and is a minute by default.
	MaxAge time.Duration
	// The secondary limits count all of a token's resources together. Concurrency is 100
	// by default, and PointsPerMinute 900, where a read is one point and a write five.
	Concurrency, PointsPerMinute int
	// RetryAfter adds that header to a secondary limit's refusals, which GitHub does only sometimes.
	RetryAfter bool
	// Latency is how long an answer takes, once the call has been counted.
	Latency time.Duration

	tally
	users    map[string]*user
	versions map[string]int
}

type user struct {
	quotas   map[string]*window
	points   window
	inFlight int
}

// Change gives a path a new version, as a write to it does.
func (g *GitHub) Change(path string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.change(path)
}

func (g *GitHub) change(path string) {
	if g.versions == nil {
		g.versions = map[string]int{}
	}
	g.versions[path]++
}

// Used returns how much of a resource's quota, such as "core", a token has spent in this window.
func (g *GitHub) Used(token, resource string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if q := g.user(token).quotas[resource]; q != nil && time.Now().Before(q.ends) {
		return q.used
	}
	return 0
}

func (g *GitHub) user(token string) *user {
	if g.users == nil {
		g.users = map[string]*user{}
	}
	if g.users[token] == nil {
		g.users[token] = &user{quotas: map[string]*window{}}
	}
	return g.users[token]
}

func (g *GitHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	status, body := g.answer(w.Header(), r, token)
	defer func() {
		g.leave()
		g.mu.Lock()
		defer g.mu.Unlock()
		g.user(token).inFlight--
	}()
	pause(r, g.Latency)
	w.WriteHeader(status)
	if body != nil {
		_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
	}
}

type object = map[string]any

func (g *GitHub) answer(h http.Header, r *http.Request, token string) (status int, body object) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, u, limit := time.Now(), g.user(token), cmp.Or(g.Limit, 5000)
	path := strings.TrimPrefix(r.URL.Path, "/api/v3")
	resource := resourceOf(path)
	writes := r.Method != http.MethodGet && r.Method != http.MethodHead && resource != "graphql"
	if u.quotas[resource] == nil {
		u.quotas[resource] = &window{}
	}
	quota := u.quotas[resource]
	// The reset is given in whole seconds, so windows end on one.
	quota.roll(now.Truncate(time.Second), cmp.Or(g.Window, time.Hour))
	u.inFlight++

	h.Set("Content-Type", "application/json; charset=utf-8")
	h.Set("X-GitHub-Request-Id", fmt.Sprintf("0400:%04X", g.counts.Calls))
	defer func() {
		setNumber(h, "X-RateLimit-Limit", limit)
		setNumber(h, "X-RateLimit-Remaining", limit-quota.used)
		setNumber(h, "X-RateLimit-Used", quota.used)
		setNumber(h, "X-RateLimit-Reset", quota.ends.Add(time.Second-1).Unix())
		h.Set("X-RateLimit-Resource", resource)
	}()

	if wait := g.secondaryWait(u, now, writes); wait > 0 {
		g.enter(&g.counts.Refused)
		if g.RetryAfter {
			setNumber(h, "Retry-After", roundUp(wait, time.Second))
		}
		return http.StatusForbidden, object{
			"message":           "You have exceeded a secondary rate limit. Please wait a few minutes before you try again.",
			"documentation_url": "https://docs.github.com/rest/overview/rate-limits-for-the-rest-api#about-secondary-rate-limits",
		}
	}
	if quota.used >= limit {
		g.enter(&g.counts.Refused)
		const message = "API rate limit exceeded"
		if resource == "graphql" {
			return http.StatusOK, object{"errors": []object{{"type": "RATE_LIMITED", "message": message}}}
		}
		return http.StatusForbidden, object{"message": message}
	}

	if writes {
		g.change(path)
	}
	version := g.versions[path] + 1
	body = object{"login": token, "name": path, "description": fmt.Sprint("version ", version)}
	if resource == "graphql" {
		body = object{"data": object{"viewer": body}}
	} else if !writes && g.validate(h, r, token, version) {
		if token == "" {
			quota.used++
		}
		g.enter(&g.counts.NotModified)
		return http.StatusNotModified, nil
	}
	quota.used++
	g.enter(&g.counts.Served)
	return http.StatusOK, body
}

// secondaryWait counts a call, and returns zero if the secondary limits allow it.
func (g *GitHub) secondaryWait(u *user, now time.Time, writes bool) time.Duration {
	points := 1
	if writes {
		points = 5
	}
	u.points.roll(now, time.Minute)
	switch {
	case u.inFlight > cmp.Or(g.Concurrency, 100):
		return time.Minute
	case u.points.used+points > cmp.Or(g.PointsPerMinute, 900):
		return u.points.ends.Sub(now)
	}
	u.points.used += points
	return 0
}

// validate sets the caching headers, and reports whether the caller already has this version.
func (g *GitHub) validate(h http.Header, r *http.Request, token string, version int) bool {
	audience := "private"
	if token == "" {
		audience = "public"
	}
	h.Set("Cache-Control", fmt.Sprintf("%s, max-age=%d, s-maxage=%[2]d", audience, cmp.Or(g.MaxAge, time.Minute)/time.Second))
	h.Set("Vary", "Accept, Authorization, Cookie, X-GitHub-OTP, Accept-Encoding, X-Requested-With")
	tag := fmt.Sprintf(`"%x"`, sha256.Sum256(fmt.Appendln(nil, token, r.URL.RequestURI(), version)))
	h.Set("ETag", "W/"+tag)
	return strings.Contains(r.Header.Get("If-None-Match"), tag)
}

func resourceOf(path string) string {
	switch {
	case path == "/graphql" || path == "/api/graphql":
		return "graphql"
	case path == "/search/code":
		return "code_search"
	case strings.HasPrefix(path, "/search/"):
		return "search"
	}
	return "core"
}
