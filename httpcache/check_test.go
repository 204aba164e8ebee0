package httpcache_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

func TestCheck(t *testing.T) {
	const public = httpcache.ScopePublic
	type vary = httpcache.Vary
	for _, c := range []struct {
		rule rule
		want string
	}{
		{rule{Path: "/p/{id}", Policy: anHour, Scope: public, EdgeMaxAge: time.Minute, Tags: []string{"p:{id}"}}, ""},
		{rule{}, "error: a rule needs a path"},
		{rule{Path: "products"}, "error: the path is not a pattern"},
		{rule{Path: "/a//b"}, "error: the path is not a pattern"},
		{rule{Path: "/a?b=1"}, "error: a path cannot match a query"},
		{rule{Host: "a.test:80"}, "error: the host"},
		{rule{Host: "a.test", Path: "b.test/"}, "error: the path names another host"},
		{rule{Path: "/docs/*"}, `warning: "*" and ":"`},
		{rule{Path: "GET /first/{id}"}, "warning: the rule is unreachable: /first/"},
		{rule{Path: "/p/{id}", Tags: []string{"p:{sku}"}}, "error: the tag"},
		{rule{Path: "/", Scope: "everyone"}, "error: the scope"},
		{rule{Path: "/", Scope: public, Policy: larder.Policy{Private: true}}, "error: private contradicts"},
		{rule{Path: "/", Policy: larder.Policy{Private: true}, EdgeMaxAge: time.Second}, "error: a private response cannot have an edge_max_age"},
		{rule{Path: "/", Policy: larder.NoStore, Refresh: true}, "error: no_store"},
		{rule{Path: "/", Policy: larder.Policy{NoStore: true, MaxAge: 1}}, "error: NoStore"},
		{rule{Path: "/", Policy: anHour, Scope: public, EdgeMaxAge: 2 * time.Hour}, "warning: edge_max_age (2h0m0s) is longer"},
		{rule{Path: "/", Policy: anHour, EdgeMaxAge: time.Second}, "warning: edge_max_age has no effect"},
		{rule{Path: "/", Scope: public, EdgeMaxAge: time.Second, Vary: vary{Cookies: []string{"c"}}}, "warning: edge_max_age has no effect"},
		{rule{Path: "/", Scope: public, EdgeMaxAge: time.Second, Key: (*http.Request).UserAgent}, "warning: edge_max_age has no effect"},
		{rule{Path: "/", Vary: vary{Headers: []string{"Range"}}}, "error: vary.headers has Range"},
		{rule{Path: "/", Vary: vary{Cookies: []string{"a, b"}}}, "error: vary.cookies"},
		{rule{Path: "/", Vary: vary{Query: []string{"refresh"}}, Refresh: true}, "error: vary.query has the refresh parameter"},
		{rule{Path: "/", ExactQuery: true, IgnoreQuery: []string{"a"}}, "error: exact_query"},
		{rule{Path: "/", Languages: []string{"english"}}, "error: languages"},
		{rule{Path: "/", OriginHeaders: map[string]string{"Authorization": "secret\n"}}, "error: the value of Authorization"},
		{rule{Path: "/", OriginHeaders: map[string]string{"host": "a.test"}}, "error: origin_headers cannot set Host"},
	} {
		application.sub(t, c.want, func(r *rig) {
			config, got := httpcache.Config{Rules: []rule{{Path: "/first/"}, c.rule}}, ""
			for _, p := range config.Check() {
				got += fmt.Sprintf("%s: %s (rule %d)\n", map[bool]string{true: "error", false: "warning"}[p.Fatal], p.Text, p.Rule)
			}
			if !strings.HasPrefix(got, c.want) || strings.Count(got, "(rule 1)\n") != min(len(c.want), 1) || strings.Contains(got, "secret") {
				r.Errorf("the problems are %q, want one: %q", got, c.want)
			}
			_, err := httpcache.New(r.cache, config)
			if (err != nil) != strings.HasPrefix(c.want, "error") || strings.Contains(r.logged(), "Rules[1]") != strings.HasPrefix(c.want, "warning") {
				r.Errorf("New returned %v and logged %q", err, r.logged())
			}
		})
	}
}
