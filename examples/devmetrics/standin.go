package main

import (
	"encoding/json/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// This file stands in for GitHub, inside the process. Delete it to use only the real one.

const standInAPI = "https://github.invalid"

// Each login's token is LOGIN-token. LOGIN-public-token is a second, which sees no private repository.
var standInLogins = []string{"ann", "bob", "cy"}

type standIn struct {
	mu sync.Mutex
	// spent refuses every call, as if something else had used up the quotas.
	spent  bool
	quotas map[[2]string]*quota
	// pushes counts those that each login has made today.
	pushes map[string]int
}

type quota struct {
	used  int
	reset time.Time
}

type object = map[string]any

func newStandIn() *standIn {
	return &standIn{quotas: map[[2]string]*quota{}, pushes: map[string]int{"ann": 2, "bob": 5}}
}

func (g *standIn) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	g.ServeHTTP(w, r)
	response := w.Result()
	response.Request = r
	return response, nil
}

func (g *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	status, body := g.answer(w.Header(), r)
	send(w, status, body)
}

func (g *standIn) answer(h http.Header, r *http.Request) (status int, body any) {
	token := string(bearer(r))
	login, scope, _ := strings.Cut(token, "-")
	id := slices.Index(standInLogins, login) + 1
	member, public := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, "/users/"), "/events/public")
	switch graphql := r.URL.Path == "/graphql"; {
	case !public && (id == 0 || (scope != "token" && scope != "public-token")):
		return http.StatusUnauthorized, object{"message": "Bad credentials"}
	case graphql && !g.spend(h, token, "graphql", 30): // an hour: so few that you can use them up
		return http.StatusOK, object{"errors": []object{{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}}}
	case graphql:
		return g.viewer(r, login, id, scope == "token")
	case !g.spend(h, token, "core", 5000):
		return http.StatusForbidden, object{"message": "API rate limit exceeded"}
	case r.URL.Path == "/user":
		return http.StatusOK, object{"id": id, "login": login}
	case public && slices.Contains(standInLogins, member):
		return http.StatusOK, slices.Repeat([]object{{"type": "PushEvent", "created_at": time.Now()}}, g.pushes[member])
	}
	return http.StatusNotFound, object{"message": "Not Found"}
}

func (g *standIn) spend(h http.Header, token, resource string, limit int) (allowed bool) {
	q := g.quotas[[2]string{token, resource}]
	if q == nil || !time.Now().Before(q.reset) {
		q = &quota{reset: time.Now().Add(time.Hour).Truncate(time.Second)}
		g.quotas[[2]string{token, resource}] = q
	}
	if g.spent {
		q.used = limit
	}
	if allowed = q.used < limit; allowed {
		q.used++
	}
	h.Set("X-GitHub-Request-Id", "0400:0001")
	h.Set("X-RateLimit-Resource", resource)
	h.Set("X-RateLimit-Limit", strconv.Itoa(limit))
	h.Set("X-RateLimit-Used", strconv.Itoa(q.used))
	h.Set("X-RateLimit-Remaining", strconv.Itoa(limit-q.used))
	h.Set("X-RateLimit-Reset", strconv.FormatInt(q.reset.Unix(), 10))
	return allowed
}

// viewer gives every field that any of the queries asks for.
func (g *standIn) viewer(r *http.Request, login string, id int, seesPrivate bool) (status int, body any) {
	var call struct {
		Variables struct {
			From, To time.Time
			Limit    int
		}
	}
	if err := json.UnmarshalRead(r.Body, &call, json.MatchCaseInsensitiveNames(true)); err != nil {
		return http.StatusBadRequest, object{"message": "Problems parsing JSON"}
	}
	var days, pulls []object
	for day, to := call.Variables.From, call.Variables.To; !day.After(to); day = day.AddDate(0, 0, 1) {
		ago := int(to.Sub(day) / (24 * time.Hour))
		count := ago % (4 + id)
		if ago == 0 {
			count = g.pushes[login]
		}
		days = append(days, object{"date": day.Format(time.DateOnly), "contributionCount": count})
	}
	for i := range call.Variables.Limit {
		pulls = append(pulls, object{"state": []string{"OPEN", "MERGED", "MERGED", "CLOSED"}[i%4], "createdAt": time.Now().AddDate(0, 0, -i*id)})
	}
	repository := func(language string, size int) object {
		return object{"languages": object{"edges": []object{{"size": size, "node": object{"name": language}}}}}
	}
	repositories := []object{repository("Go", 1000*id)}
	if seesPrivate {
		repositories = append(repositories, repository("Rust", 500*id))
	}
	return http.StatusOK, object{"data": object{"viewer": object{
		"contributionsCollection": object{
			"contributionCalendar":     object{"weeks": []object{{"contributionDays": days}}},
			"totalCommitContributions": 10*id + g.pushes[login], "totalIssueContributions": id,
			"totalPullRequestContributions": 2 * id, "totalPullRequestReviewContributions": 3 * id,
		},
		"pullRequests": object{"nodes": pulls},
		"repositories": object{"nodes": repositories[:min(len(repositories), call.Variables.Limit)]},
	}}}
}
