package gateway_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/gateway"
	"github.com/larder-cache/larder/internal/yamlfile"
)

const withOrigin = "origin: http://shop.test\n"

// read returns the settings of a file that has no error.
func read(t *testing.T, content string, flags ...string) *gateway.Config {
	t.Helper()
	config, err := configure(append(flags, configFlag(t, content))...)
	must(t, err)
	if problems := config.Check(); problems.Fatal() {
		t.Fatal(problems)
	}
	return &config
}

func same(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestShopFileIsReadHoweverItWasSaved(t *testing.T) {
	t.Setenv("GIT_SHA", "0012e45")
	content, err := os.ReadFile("testdata/shop.yaml")
	must(t, err)
	plain := string(content)
	windows := "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n")
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	must(t, err)
	for form, content := range map[string]string{
		"plain": plain, "CRLF and a BOM": windows, "UTF-16": string(wide), "no last newline": strings.TrimSpace(plain),
		"blank lines and comments": "---\n" + strings.ReplaceAll(plain, "\n", "  \n\n# ${NOT_SET}\n") + "---\n",
	} {
		c := read(t, content)
		same(t, form, []any{c.Origin, c.Store, c.Name, c.Deploy, c.Memory, c.Limits}, []any{
			"https://api.example.com", "redis://localhost:6379", "shop", "0012e45", gateway.Size(256 << 20),
			gateway.Limits{BudgetRequests: 150, BudgetPer: 30 * time.Second, BudgetConcurrency: 20},
		})
		same(t, form, c.Caching().Rules, []httpcache.Rule{
			{
				Path: "/products/{id}", Policy: larder.Policy{MaxAge: time.Hour, StaleWhileRevalidate: time.Hour, StaleIfError: 24 * time.Hour},
				EdgeMaxAge: time.Minute, Scope: httpcache.ScopePublic, Tags: []string{"product:{id}"},
			},
			{
				Path: "/prices", Policy: larder.Policy{MaxAge: 5 * time.Minute}, Scope: httpcache.ScopePublic,
				Vary: httpcache.Vary{Headers: []string{"X-Store"}, Cookies: []string{"currency"}},
			},
			{Path: "/page", ESI: true},
			{Path: "/me", Scope: httpcache.ScopeUser, Policy: larder.Policy{MaxAge: 2 * time.Minute}, Refresh: true},
		})
	}
}

func TestEveryKindOfSettingIsRead(t *testing.T) {
	t.Setenv("PROXIES", "10.0.0.0/8, 192.0.2.7")
	t.Setenv("TRICKY", "a\nstore: x # ${PROXIES}")
	c := read(t, withOrigin+`
log_level: debug
preserve_host: yes
stale_if_unreachable: 7d
idle_timeout: 90
max_object: 1.5 MB
trusted_proxies: ${PROXIES}
deploy: ${TRICKY}
name: $${A}-${NOT_SET:-b}-$c
memory: ${NOT_SET:-}
budget: {per_credential: true, shared: true}
bypass_cookies: cart
refresh: {parameter: again, header: X-Again, interval: 1m}
edge_obeys_vary: true
x-shared: &shared {max_age: 1h, scope: public, tags: all}
rules:
  - {<<: [{scope: auto}, *shared], path: /a, max_age: 2h, jitter: 10%, not_found_max_age: 30, no_store: false, vary: {query: []}}
  - {host: docs.test, policy: long, browser_max_age: 1m, ignore_query: ref, languages: [en, no], across_deploys: true}
  - {path: /c, policy: "max-age=5m, private", exact_query: true, bypass_cookies: [a, b], origin_headers: {X-Version: 1.10}}
  - {path: /d, no_store: true}
  - {path: /e, max_age: 0, stale_if_error: 1h, private: true}
`)
	same(t, "the settings",
		[]any{c.LogLevel, c.PreserveHost, c.StaleIfUnreachable, c.IdleTimeout, c.MaxObject, fmt.Sprint(c.TrustedProxies), c.Memory, c.Limits},
		[]any{
			slog.LevelDebug, true, 7 * 24 * time.Hour, 90 * time.Second, gateway.Size(1.5e6), "[10.0.0.0/8 192.0.2.7/32]", gateway.Size(256 << 20),
			gateway.Limits{BudgetPerCredential: true, BudgetShared: true},
		})
	same(t, "the texts", []string{c.Deploy, c.Store, c.Name}, []string{"a\nstore: x # ${PROXIES}", "", "${A}-b-$c"})
	caching := c.Caching()
	same(t, "the sections", []any{caching.BypassCookies, caching.Refresh, caching.EdgeObeysVary},
		[]any{[]string{"cart"}, httpcache.Refresh{Parameter: "again", Header: "X-Again", Interval: time.Minute}, true})
	same(t, "the rules", caching.Rules, []httpcache.Rule{
		{
			Path: "/a", Policy: larder.Policy{MaxAge: 2 * time.Hour, Jitter: 0.1, NotFoundMaxAge: 30 * time.Second},
			Scope: httpcache.ScopeAuto, Tags: []string{"all"}, Vary: httpcache.Vary{Query: []string{}},
		},
		{Host: "docs.test", Policy: larder.Long, BrowserMaxAge: time.Minute, IgnoreQuery: []string{"ref"}, Languages: []string{"en", "no"}, AcrossDeploys: true},
		{
			Path: "/c", Policy: larder.Policy{MaxAge: 5 * time.Minute, Private: true}, ExactQuery: true,
			BypassCookies: []string{"a", "b"}, OriginHeaders: map[string]string{"X-Version": "1.10"},
		},
		{Path: "/d", Policy: larder.NoStore},
		{Path: "/e", Policy: larder.Policy{StaleIfError: time.Hour, Private: true}},
	})
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	t.Parallel()
	flag := configFlag(t, withOrigin+"tls_cert: tls/cert.pem\ntls_key: key.pem\nstore: sqlite:data/cache.db?max_size=1GiB")
	c, err := configure(flag, "--tls-key=from-flag.pem")
	must(t, err)
	folder := filepath.Dir(c.File)
	same(t, "the paths", []string{c.TLSCert, c.TLSKey, c.Store},
		[]string{filepath.Join(folder, "tls", "cert.pem"), "from-flag.pem", "sqlite:" + filepath.Join(folder, "data", "cache.db") + "?max_size=1GiB"})
	for _, store := range []string{"sqlite:~/cache.db", "sqlite:" + filepath.Join(folder, "cache.db")} {
		equal(t, "the store", read(t, withOrigin+"store: "+store).Store, store)
	}
}

func TestRefusalNamesItsLineAndCauseAndNoSecret(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	t.Setenv("EMPTY", "")
	t.Setenv("PART", "live")
	t.Setenv("WHOLE", "live_hunter2")
	const hook = withOrigin + "webhooks: [{path: /h, kind: github, secret: hunter2, events: {a: b}, "
	laughs := "x-0: &a0 [a, a, a, a, a, a, a, a]\n"
	for i := range 12 {
		laughs += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	const rule = withOrigin + "rules:\n  - path: /a\n    " // what follows is on line 4
	const section = withOrigin + "graphql:\n  verbatim: false\n  "
	for content, want := range map[string]string{
		"":                                     "1: error: the file is empty",
		"# nothing\n---\n":                     "1: error: the file is empty",
		"name: shop":                           "1: error: origin is missing",
		"name:\u00a0a\n" + withOrigin:          "1: error: a no-break space",
		"- a":                                  "1: error: the file must be a mapping",
		strings.Repeat("#", 1<<20+1):           " error: the file is larger than 1 MiB",
		withOrigin + laughs:                    "too many values once its aliases are expanded",
		withOrigin + "x-a: &a {<<: *a}":        "2: error: this alias is inside its own anchor",
		withOrigin + "---\nname: a":            "2: error: a second document",
		withOrigin + "name: caf\xe9\n\n":       "2: error: invalid trailing UTF-8 octet",
		withOrigin + "rules:\n\t- path: /a":    "3: error: a tab is used to indent",
		rule + "esi: true\n\tscope: user":      "5: error: a tab is used to indent",
		withOrigin + "rules: [{path: /{id}}]":  `2: error: did not find expected ',' or '}'; close each { and [, and inside them put a value with braces in quotes`,
		withOrigin + "name: \"a\nstore: b":     "2: error: found unexpected end of stream in the quoted value",
		withOrigin + "admin_token:hunter2\n":   "2: error: could not find expected ':'",
		withOrigin + "admin_token: *hunter2":   "2: error: this alias has no anchor",
		withOrigin + "admin_token: !hunter2":   "2: error: admin_token starts with !",
		withOrigin + "admin_token: [hunter2]":  "2: error: admin_token must be a single value, not a list",
		withOrigin + "name: a\nname: b":        "3: error: name is given twice; the first is on line 2",
		withOrigin + "name:":                   "2: error: name has no value",
		withOrigin + "log-level: info":         `2: error: unknown key "log-level"; the nearest valid one is "log_level"`,
		withOrigin + "budget_per: 1s":          `the nearest valid one is "budget: {per}"`,
		withOrigin + "budget: {per:hunter2}":   `2: error: unknown key "per..."`,
		withOrigin + "config: other.yaml":      `2: error: unknown key "config"`,
		withOrigin + "deploy: ${NOT_SET}":      "2: error: deploy needs the variable NOT_SET",
		withOrigin + "deploy: ${EMPTY}":        "2: error: deploy needs the variable EMPTY",
		withOrigin + "admin_token: ${hunter2":  "2: error: admin_token has a ${ that is neither",
		withOrigin + "memory: 1,5GB":           `2: error: memory: "1,5GB" is not a size`,
		withOrigin + "memory: ${SECRET}":       "2: error: memory is not valid with the value of SECRET",
		withOrigin + "memory: 256":             "2: error: memory is 256 B; it must be at least 1MiB",
		withOrigin + "idle_timeout: ${SECRET}": "2: error: idle_timeout must be a duration",
		withOrigin + "leaseless: maybe":        "2: error: leaseless must be true or false",
		withOrigin + "budget: {requests: 1}":   "2: error: budget.requests and budget.per must be given together",
		withOrigin + "budget: 150":             "2: error: budget must be a mapping",
		withOrigin + "store: x://a:hunter2@b":  "2: error: store: unknown kind of store x://",
		withOrigin + "store: ${SECRET}://":     "2: error: store: unknown kind of store ${SECRET}://",
		withOrigin + "tls_cert: cert.pem":      "2: error: tls_cert and tls_key must be given together",
		withOrigin + "trusted_proxies: [x]":    `2: error: an item of trusted_proxies: "x" is not an IP address`,
		withOrigin + "refresh: {interval: 0}":  "2: error: interval must be positive",
		withOrigin + "rules: {path: /a}":       "2: error: rules must be a list",
		"origin: http://a:hunter2@b":           "1: error: origin must not hold a user name or password",

		withOrigin + "budget: {requests: 1.5, per: 1s}": "2: error: requests must be a whole number",
		rule + "maxage: 1h":                             `4: error: unknown key "maxage"; the nearest valid one is "max_age"`,
		rule + "cookies: a":                             `the nearest valid one is "vary: {cookies}"`,
		rule + "max_age: 0":                             "4: error: the rule's policy: it allows no time at all; write no_store: true",
		rule + "max_age: 1 hour":                        "4: error: max_age must be a duration",
		rule + "max_age: 1h\n    no_store: true":        "4: error: the rule's policy: no_store keeps nothing, so it contradicts max_age",
		rule + "max_age: 1h\n    policy: long":          "5: error: give either policy or keys such as max_age",
		rule + "policy: longer":                         `4: error: policy: "longer": "longer" is not a directive`,
		rule + "policy: max-age=${SECRET}":              "4: error: policy is not valid with the value of SECRET",
		rule + "jitter: 0,1":                            "4: error: jitter must be a fraction",
		rule + "tags: a, b":                             "4: error: tags holds a comma",
		rule + "tags: {id}":                             "4: error: tags must be a list, not a mapping",
		rule + "vary: {query: }":                        "4: error: query has no value; write []",
		rule + "origin_headers: Bearer hunter2":         "4: error: origin_headers must be a mapping",
		rule + "origin_headers: {hunter2}":              "4: error: an entry of origin_headers has no value",
		rule + "origin_headers: {A hunter2: b}":         "4: error: origin_headers has a key that is not a header's name",
		rule + "origin: http://b?key=hunter2":           "4: error: origin must not have a query",
		rule + "budget: {concurrency: 1}":               "4: error: budget is for a rule with its own origin",

		section + "paths: /q":                                              `4: error: unknown key "paths"; the nearest valid one is "path"`,
		section + "path: q":                                                `4: error: the path "q" is not a plain one`,
		section + "path: ''":                                               "4: error: path is empty",
		section + "schema: none.graphql":                                   "none.graphql cannot be read",
		section + "max_depth: 5000":                                        "4: error: max_depth must be at most 1000",
		section + "max_body_size: big":                                     `4: error: max_body_size: "big" is not a size`,
		section + "id_fields: [a.b.c]":                                     `4: error: id_fields has "a.b.c"`,
		section + "vary: {headers: [a b]}":                                 `4: error: vary.headers has "a b"`,
		section + "origin: http://b?hunter2":                               "4: error: origin must not have a query",
		section + "origin_headers: {Host: hunter2}":                        "4: error: origin_headers cannot set Host",
		section + "budget: {concurrency: 1}":                               "4: error: budget is for a rule with its own origin, or a graphql section",
		section + "rules:\n  - {max_age: 1h}":                              "5: error: a rule needs one of operation, field and type",
		section + "rules:\n  - {field: [a]}":                               "5: error: field must be a single value",
		section + "rules:\n  - {type: A, max_age: 0}":                      "5: error: the rule's policy: it allows no time at all",
		section + "rules:\n  - field: a-${SECRET}":                         `5: error: "a-${SECRET}" is not a name`,
		withOrigin + "graphql: true":                                       "2: error: graphql must be a mapping",
		withOrigin + "graphql:\nrules:\n  - {path: /graphql, max_age: 1h}": "4: warning: the graphql section takes every request for /graphql",
		withOrigin + "graphql:\nrules:\n  - {host: b, origin: 'http://b'}": "4: warning: the graphql section takes /graphql for every host",

		section + "max_body_size: 0": "4: error: max_body_size must be positive",
		section + "max_depth: 0":     "4: error: max_depth must be positive",
		section + "max_tokens: 0":    "4: error: max_tokens must be positive",
		section + "id_fields: []":    "4: error: id_fields is empty",
		hook + "tolerance: 0}]":      "2: error: tolerance must be positive",
		hook + "timeout: 0}]":        "2: error: timeout must be positive",
		hook + "max_body_size: 0}]":  "2: error: max_body_size must be positive",

		withOrigin + "access_log: absent/log":                                     "2: warning: access_log is not in a folder that exists",
		withOrigin + "deploy: ${PART}\ngraphql: {rules: [{field: 'a-${WHOLE}'}]}": `3: error: "a-${WHOLE}" is not a name`,

		rule + "origin: http://b\n    budget: {per: 1s}":                  "5: error: budget.requests and budget.per must be given together",
		rule + "origin: http://SHOP.test:80/\n    budget: {shared: true}": "5: error: an origin has one budget",
	} {
		config, err := configure(configFlag(t, content))
		problems, unread := errors.AsType[yamlfile.Problems](err)
		if !unread {
			must(t, err)
			problems = config.Check()
		}
		if content == "- a" {
			problems = problems[1:] // the origin is missing too
		}
		if len(problems) != 1 || !strings.HasPrefix(problems.Error(), config.File+":") ||
			!strings.Contains(problems.Error(), want) || strings.Contains(problems.Error(), "hunter2") {
			t.Errorf("%.120q:\n got %v\nwant %s", content, problems, want)
		}
	}
}

func TestAnyCommandThatEmbedsTheSettingsReadsTheFile(t *testing.T) {
	t.Parallel()
	var commands struct {
		Warm struct {
			gateway.Config `embed:""`
			Concurrency    int
		} `cmd:""`
	}
	_, err := kong.Must(&commands).Parse([]string{"warm", configFlag(t, withOrigin)})
	must(t, err)
	equal(t, "the origin", commands.Warm.Origin, "http://shop.test")
	_, err = kong.Must(&commands).Parse([]string{"warm", configFlag(t, withOrigin+"concurrency: 1")})
	if err == nil || !strings.Contains(err.Error(), `unknown key "concurrency"`) {
		t.Errorf("a flag of the command alone, in the file: got %v", err)
	}
}

func TestNoRuleMayNameTheGatewayItself(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{"--listen=:8080": "the gateway's own address", "--admin=127.0.0.1:8080": "the admin API's address"} {
		config, err := configure(flag, configFlag(t, withOrigin+"rules:\n  - {path: /a, origin: 'http://localhost:8080'}"))
		must(t, err)
		if got := config.Check().Error(); !strings.Contains(got, ":3: error: origin is "+want) {
			t.Errorf("%s: got %q", flag, got)
		}
	}
}

func TestCacheKnowsEveryOrigin(t *testing.T) {
	t.Parallel()
	names := map[string]bool{}
	for _, origins := range [][2]string{{"a", "b"}, {"b", "a"}, {"a", "a"}, {"a", "b/v2"}, {"a", "shop.test"}, {"shop.test", "a"}} {
		caching := read(t, withOrigin+fmt.Sprintf("rules: [{path: /1, origin: 'http://%s'}, {path: /2, origin: 'http://%s'}]", origins[0], origins[1])).Caching()
		name := fmt.Sprint(caching.OriginURL, caching.Rules[0].OriginURL, caching.Rules[1].OriginURL)
		equal(t, "that "+name+" is taken", names[name], false)
		names[name] = true
		equal(t, "the main origin", caching.OriginURL, "http://shop.test")
	}
}

func TestListenersMayNotShareAPort(t *testing.T) {
	t.Parallel()
	for listen, refused := range map[string]bool{"127.0.0.1:8081": true, ":8081": true, "[::]:8081": true, "127.0.0.2:8081": false, ":8080": false} {
		config, err := configure("--origin=http://shop.test", "--listen="+listen, "--admin=127.0.0.1:8081")
		must(t, err)
		equal(t, "that "+listen+" is refused", strings.Contains(config.Check().Error(), "--listen and --admin both take port 8081"), refused)
	}
}
