package main

import (
	"encoding/json/v2"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
)

// This file stands in for GitHub, inside the process. Delete it to use only the real one.

const standInAPI = "https://github.invalid"

// A standIn gives every login but "nobody" the same profile.
type standIn struct {
	outage bool
	user   object
	repos  []object
}

type object = map[string]any

func newStandIn(outage bool) *standIn {
	g := &standIn{outage: outage, user: object{"name": "Sample Profile", "bio": "Writes <small> tools & fast caches.", "followers": 128, "public_repos": 9}}
	for i, name := range []string{"notes", "dotfiles", "forked", "tide-tables", "lexer", "kiln", "bloom", "pantry", "teapot"} {
		g.repos = append(g.repos, object{
			"name": name, "description": "A sample called " + name + ".", "language": []any{nil, "Rust", "Go"}[i%3],
			"default_branch": "main", "stargazers_count": 7 * i * i, "fork": name == "forked",
		})
	}
	return g
}

func (g *standIn) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	g.ServeHTTP(w, r)
	response := w.Result()
	response.Request = r
	return response, nil
}

func (g *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, body := g.answer(strings.Split(r.URL.EscapedPath(), "/")[1:])
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body) // fails only if the client has gone
}

func (g *standIn) answer(path []string) (status int, body any) {
	switch {
	case g.outage:
		return http.StatusServiceUnavailable, object{"message": "Service Unavailable"}
	case len(path) < 2 || path[1] == "nobody":
	case path[0] == "users" && len(path) == 2:
		user := object{"login": path[1]}
		maps.Copy(user, g.user)
		return http.StatusOK, user
	case path[0] == "users":
		return http.StatusOK, g.repos
	case path[0] == "repos" && len(path) == 6:
		tree := []object{{"path": ".github/workflows/ci.yml", "type": "blob"}, {"path": "README.md", "type": "blob"}, {"path": "src", "type": "tree"}}
		for i := range 10 * len(path[2]) {
			tree = append(tree, object{"path": fmt.Sprint("src/file", i), "type": "blob"})
		}
		return http.StatusOK, object{"tree": append(tree, object{"path": "tests/all", "type": "blob"}), "truncated": false}
	}
	return http.StatusNotFound, object{"message": "Not Found"}
}
