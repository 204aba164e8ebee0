package gateway_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/larder-cache/larder/internal/yamlfile"
)

func (g *rig) deliver(path, secret, event, body string) answer {
	g.t.Helper()
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return g.do(g.request("POST", path, strings.NewReader(body), "X-GitHub-Event: "+event, fmt.Sprintf("X-Hub-Signature-256: sha256=%x", mac.Sum(nil))))
}

func TestWebhookSampleOfTheDesign(t *testing.T) {
	t.Setenv("GITHUB_WEBHOOK_SECRET", "hunter2\n")
	flag := configFlag(t, `
rules: [{path: "/repos/{owner}/{name}", max_age: 1h, scope: public, tags: ["repo:{owner}/{name}"]}]
webhooks:
  - path: /hooks/github
    kind: github
    secret: ${GITHUB_WEBHOOK_SECRET}
    events: {push: ["repo:{repository.full_name}"]}
`)
	for _, p := range []protocol{http1, http2TLS} {
		origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasPrefix(r.URL.Path, "/repos/") {
				t.Errorf("the origin got %s %s", r.Method, r.URL)
			}
			io.WriteString(w, "repo")
		})
		g := startGateway(t, p, origin.URL, flag, "--max-request-body=10")
		g.get("/repos/a/b").is("MISS", "repo")
		g.get("/repos/a/c").is("MISS", "repo")
		const push = `{"repository":{"full_name":"a/b"}}`
		equal(t, "a wrong secret's status", g.deliver("/hooks/github", "wrong", "push", push).StatusCode, 401)
		equal(t, "a GET's status", g.get("/hooks/github").StatusCode, 405)
		for _, path := range []string{"/hooks/github", "/Hooks//github/?from=github"} {
			g.get("/repos/a/b").is("HIT", "repo")
			g.deliver(path, "hunter2", "push", push).is("", `{"event":"push","matched":true,"tags":1}`+"\n")
			g.get("/repos/a/b").is("MISS", "repo")
			g.get("/repos/a/c").is("HIT", "repo")
		}
	}
}

func TestWebhookLongForm(t *testing.T) {
	t.Parallel()
	var version atomic.Int64
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, version.Load()) })
	g := startGateway(t, http1, origin.URL, configFlag(t, `
rules: [{path: /, max_age: 1h, stale_while_revalidate: 1h, scope: public, ignore_query: [ref], tags: [pages]}]
webhooks:
  - path: /hook
    kind: github
    secrets: [new, "${NOT_SET:-}", old]
    max_body_size: 100
    timeout: 9s
    events:
      issues.*: {urls: ["/issues/{n}?ref=hook"], users: ["{user?}"], soft: true, fallback: [pages]}
      star: stars
`))
	g.get("/issues/1").is("MISS", "0")
	g.get("/issues/2").is("MISS", "0")
	version.Add(1)
	equal(t, "the status", g.deliver("/hook", "old", "issues", `{"action":"edited","n":1}`).StatusCode, 200)
	g.get("/issues/1").is("STALE", "0")
	g.get("/issues/2").is("HIT", "0")
	equal(t, "the status", g.deliver("/hook", "new", "issues", `{"action":"edited"}`).StatusCode, 200)
	g.get("/issues/2").is("STALE", "0")
	equal(t, "a large body's status", g.deliver("/hook", "new", "star", strings.Repeat(" ", 101)).StatusCode, 413)
}

func TestWebhookPathIsNeverAHit(t *testing.T) {
	t.Parallel()
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		cacheable(map[string]string{"/page": `<esi:include src="/hook"/>`, "/hook": "included"}[r.URL.Path])(w, r)
	})
	g := startGateway(t, http1, origin.URL, configFlag(t, `
rules: [{path: /page, esi: true}, {path: /hook, max_age: 1h, scope: public}]
webhooks: [{path: /hook, kind: github, secret: a, events: {push: a}}]`))
	equal(t, "the page", g.get("/page").text, "included")
	equal(t, "the status", g.get("/hook").StatusCode, 405)
}

func TestWebhookProblemsHaveTheirLines(t *testing.T) {
	t.Setenv("SECRET", "hunter2!")
	const hook = withOrigin + "webhooks:\n  - path: /hook\n    " // what follows is on line 4
	const github = hook + "kind: github\n    secret: hunter2\n    "
	const events = github + "events:\n      " // line 7
	const rest = "kind: github, secret: a, events: {push: a}}"
	for content, want := range map[string]string{
		hook + "kind: gitlab\n    secret: a\n    events: {a: b}":                               "4: error: kind must be",
		hook + "kind: github\n    events: {a: b}":                                              "3: error: a secret is needed",
		hook + "kind: github\n    secret: ${NOT_SET}\n    events: {a: b}":                      "5: error: secret needs the variable NOT_SET",
		hook + "kind: github\n    secret: ${NOT_SET:-}\n    events: {a: b}":                    "5: error: a secret is needed",
		hook + "kind: standard\n    secrets:\n    - YQ==\n    - ${SECRET}\n    events: {a: b}": "7: error: secret number 2 is not a key",
		github + "secret_header: X-A\n    events: {a: b}":                                      "6: error: a secret header is for",
		github + "timeout: 1s":                       "3: error: there are no events",
		github + "events: [push]":                    "6: error: events must be a mapping",
		events + "push:":                             "7: error: push has no value",
		events + "'*.a': [b]":                        `7: error: event "*.a": a name is`,
		events + "push: 'a{'":                        `7: error: event "push": the template "a{": a { is not closed`,
		events + "push:\n      - a\n      - b:{c d}": `9: error: event "push": the template "b:{c d}"`,
		events + "push:\n        soft: true\n        urls: ['{a}', b]":   `9: error: event "push": the template "b": a URL must start`,
		events + "push: {tag: a}":                                        `7: error: unknown key "tag"; the nearest valid one is "tags"`,
		events + "push: a\n  - {path: /Hook/, " + rest:                   "8: error: the path is already that of another webhook",
		withOrigin + "graphql:\nwebhooks:\n  - {path: /graphql, " + rest: "4: error: the path is already that of the graphql section",
		withOrigin + "webhooks:\n  - {" + rest:                           "3: error: a webhook needs a plain path",
		withOrigin + "webhooks:\n  - {path: /, " + rest:                  "3: error: a webhook needs a plain path",
		withOrigin + "webhooks:\n  - {path: '/hooks/{id}', " + rest:      "3: error: a webhook needs a plain path",
		withOrigin + "webhooks: {path: /hook}":                           "2: error: webhooks must be a list",
	} {
		config, err := configure(configFlag(t, content))
		problems, unread := errors.AsType[yamlfile.Problems](err)
		if !unread {
			must(t, err)
			problems = config.Check()
		}
		if len(problems) != 1 || !strings.Contains(problems.Error(), config.File+":"+want) || strings.Contains(problems.Error(), "hunter2") {
			t.Errorf("%q:\n got %v\nwant %s", content, problems, want)
		}
	}
}

func TestWebhookReloadsAPageWithNoReader(t *testing.T) {
	t.Parallel()
	var version atomic.Int64
	asked := make(chan struct{}, 10)
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, version.Add(1))
		asked <- struct{}{}
	})
	g := startGateway(t, http1, origin.URL, configFlag(t, `
rules: [{path: "/p/{id}", max_age: 1h, scope: public, tags: ["p:{id}"]}]
webhooks: [{path: /hook, kind: github, secret: a, events: {push: {tags: ["p:{id}"], reload: true}}}]`))
	g.get("/p/1").is("MISS", "1")
	receive(t, asked)
	equal(t, "the status", g.deliver("/hook", "a", "push", `{"id":1}`).StatusCode, 200)
	receive(t, asked)
	equal(t, "the page", g.get("/p/1").text, "2")
	equal(t, "the origin's requests", version.Load(), 2)
}
