package webhook_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/webhook"
)

func TestEveryMatchingRuleApplies(t *testing.T) {
	g := startGitHub(t, events{
		"issues": {Tags: []string{"topic"}}, "issues.opened": {Tags: []string{"action"}, Soft: true},
		"issue*": {Tags: []string{"prefix"}}, "*": {Tags: []string{"any"}}, "issues.closed": {},
	})
	for _, c := range [][3]string{
		{"issues", `{"action":"opened"}`, "topic ~action prefix any"},
		{"issues", `{"action":"closed"}`, "topic prefix any"},
		{"issue_comment", `{"action":"opened"}`, "prefix any"},
		{"push", `{"action":{"a":1}}`, "any"},
		{"ping", `{"zen":"Design for failure."}`, ""},
	} {
		equal(t, "the effect of "+c[0]+c[1], g.effect(200, github(c[0], "1", c[1]), "topic", "action", "prefix", "any"), c[2])
	}
	contains(t, g.expect(200, github("ping", "1", "{}")), `"matched":false`)
}

func TestUnfilledTemplateFallsBack(t *testing.T) {
	tags := []string{"repo:{repo.name}", "n:{n}"}
	g := startGitHub(t, events{
		"default": {Tags: tags}, "soft": {Tags: tags, Soft: true}, "narrow": {Tags: tags, Fallback: []string{"repos"}},
		"none": {Tags: tags, Fallback: []string{}}, "optional": {Tags: []string{"repo:{repo.name?}", "n:{n}"}},
		"url": {URLs: []string{"{n}"}, Fallback: []string{"repos"}},
	})
	for _, body := range []string{`{"n":1}`, `{"n":1,"repo":null}`, `{"n":1,"repo":{"name":""}}`} {
		for event, want := range map[string]string{
			"default": "n:1 repos repo:", "soft": "~n:1 ~repos ~repo:", "narrow": "n:1 repos", "none": "n:1", "optional": "n:1", "url": "repos",
		} {
			equal(t, "the effect of "+event+body, g.effect(200, github(event, "1", body), "n:1", "repos", "repo:"), want)
		}
	}
	contains(t, g.expect(200, github("none", "1", `{"n":1}`)), `"unfilled":["repo:{repo.name}: repo.name is missing"]`)
	contains(t, g.log.String(), `event=none delivery=1 template=repo:{repo.name} error="repo.name is null"`)
}

func TestPayloadCannotSpellLardersOwnTags(t *testing.T) {
	g := startGitHub(t, events{"label": {Tags: []string{"{labels[]}"}}, "flush": {Tags: []string{larder.Everything}}})
	equal(t, "the effect", g.effect(200, github("label", "1", `{"labels":["`+larder.Everything+`","a"]}`), "a", "b"), "a")
	contains(t, g.log.String(), "Larder's own tags")
	equal(t, "the effect of a rule that spells one", g.effect(200, github("flush", "1", `{}`), "a", "b"), "a b")
}

func TestUsersAreCleared(t *testing.T) {
	g := startGitHub(t, events{"member": {Users: []string{"{member.login}"}}})
	inbox := larder.Define(g.cache, "inbox", larder.Policy{MaxAge: larder.Long.MaxAge, Private: true}, func(context.Context, int) (int, error) { return 1, nil })
	status := func(user string) larder.Status {
		result, err := inbox.Get(larder.WithUser(t.Context(), user), 1)
		must(t, err)
		return result.Status
	}
	status("hunter2")
	status("bob")
	g.expect(200, github("member", "1", `{"member":{"login":"hunter2"}}`))
	equal(t, "the member's status", status("hunter2"), larder.Miss)
	equal(t, "another's", status("bob"), larder.Hit)
}

func TestURLsAreInvalidated(t *testing.T) {
	g := startGitHub(t, anyEvent)
	middleware, err := httpcache.New(g.cache, httpcache.Config{Rules: []httpcache.Rule{{Path: "/", Policy: larder.Long, IgnoreQuery: []string{"ref"}}}})
	must(t, err)
	g.handler, err = webhook.New(g.cache, webhook.Config{Kind: webhook.GitHub, Secrets: []string{secret}, URLTags: middleware.URLTags, Events: events{
		"push": {URLs: []string{"/r/{repo}/{file}", "/search?q={file}&ref=x", "{page}"}},
	}})
	must(t, err)
	site := middleware.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte("page")) }))
	outcome := func(target string) string {
		w := httptest.NewRecorder()
		site.ServeHTTP(w, httptest.NewRequest("GET", target, nil))
		return w.Header().Get("X-Cache")
	}
	want := map[string]string{
		"/r/o/n/a%20b%3Fc%23d%25&e": "MISS", "/search?q=a%20b%3Fc%23d%25%26e": "MISS", "/a%20b?c=d": "MISS", "/r/o/n/a%20b": "HIT", "/search?q=a": "HIT",
	}
	for target := range want {
		outcome(target)
	}
	g.expect(200, github("push", "1", `{"repo":"o/n","file":"a b?c#d%&e","page":"https://shop.test/a%20b?c=d"}`))
	for target, want := range want {
		equal(t, target, outcome(target), want)
	}
}
