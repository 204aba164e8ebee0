package quota_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/pace"
	"github.com/larder-cache/larder/internal/quota"
)

// The origin's clock, in date, is an hour behind ours.
var now = time.Unix(1_800_003_600, 0)

const (
	s          = time.Second
	date       = "Date: Fri, 15 Jan 2027 08:00:00 GMT\n"
	jsonType   = "Content-Type: application/json; charset=utf-8\n"
	gitHub     = date + jsonType + "X-GitHub-Request-Id: 1\nX-RateLimit-Limit: 5000\nX-RateLimit-Reset: 1800000090\n"
	store      = "X-Rate-Limit-Requests-Quota: 150\nX-Rate-Limit-Time-Window-Ms: 30000\nX-Rate-Limit-Time-Reset-Ms: 1500\n"
	shop       = "/admin/api/2026-01/graphql.json"
	secondary  = `"You have exceeded a secondary rate limit."`
	shopBucket = `"throttleStatus":{"maximumAvailable":2000.0,"currentlyAvailable":50,"restoreRate":100.0}`
)

func response(status int, path, head, body string) *http.Response {
	r := &http.Response{
		StatusCode: status, Header: http.Header{}, ContentLength: -1,
		Body: io.NopCloser(strings.NewReader(body)), Request: httptest.NewRequest("GET", "/", nil),
	}
	r.Request.URL.Path = path
	for line := range strings.Lines(head) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		r.Header.Add(name, value)
	}
	return r
}

func left(resource string, n int) string {
	return fmt.Sprintf("%sX-RateLimit-Resource: %s\nX-RateLimit-Remaining: %d\n", gitHub, resource, n)
}

func report(scope pace.Scope, resource string, quotas ...pace.Quota) pace.Report {
	return pace.Report{Scope: scope, Resource: resource, Quotas: quotas}
}

func unstated(quotas ...pace.Quota) pace.Report {
	return report(pace.Unstated, pace.AnyResource, quotas...)
}

func fixed(name string, limit, remaining float64, reset, window time.Duration) pace.Quota {
	return pace.Quota{Name: name, Limit: limit, Remaining: remaining, Reset: reset, Precision: s, Window: window}
}

func ofGitHub(resource string, remaining float64) pace.Report {
	return report(pace.PerCredential, resource, fixed("", 5000, remaining, 90*s, 0))
}

func ofStore(remaining float64) pace.Report {
	return report(pace.Everyone, pace.AnyResource,
		pace.Quota{Limit: 150, Remaining: remaining, Reset: 1500 * time.Millisecond, Precision: time.Millisecond, Window: 30 * s})
}

func ofShop(cost float64) pace.Report {
	return report(pace.PerCredential, "graphql", pace.Quota{Limit: 2000, Remaining: 50, Refill: 100, Cost: cost})
}

func refused(r pace.Report, wait time.Duration) pace.Report {
	r.Refused, r.RetryAfter = true, wait
	return r
}

func refusedAll(r pace.Report, wait time.Duration) pace.Report {
	r.RefusesAll, r.Backoff = true, time.Minute
	return refused(r, wait)
}

var nothing pace.Report

var cases = []struct {
	name             string
	status           int
	path, head, body string
	want             pace.Report
}{
	{"plain 200", 200, "/", jsonType, "{}", nothing},
	{"plain 403", 403, "/", "", "", nothing},
	{"500", 500, "/", "", "", nothing},
	{"502", 502, "/", "", "", pace.Report{Failed: true}},
	{"503", 503, "/", "", "", pace.Report{Failed: true}},
	{"504", 504, "/", "Retry-After: 5", "", pace.Report{Failed: true}},
	{"bare 429", 429, "/", "", "", refused(unstated(), 0)},
	{"seconds", 429, "/", "Retry-After: 7", "", refused(unstated(), 7*s)},
	{"decimal", 503, "/", "Retry-After: 2.5", "", refused(unstated(), 2500*time.Millisecond)},
	{"date", 403, "/", date + "Retry-After: Fri, 15 Jan 2027 08:00:30 GMT", "", refused(unstated(), 30*s)},
	{"date by our clock", 429, "/", "Retry-After: Fri, 15 Jan 2027 09:00:30 GMT", "", refused(unstated(), 30*s)},
	{"negative wait", 429, "/", "Retry-After: -3", "", refused(unstated(), 0)},
	{"endless wait", 429, "/", "Retry-After: " + strings.Repeat("9", 400), "", refused(unstated(), 24*time.Hour)},
	{"NaN", 503, "/", "Retry-After: NaN", "", pace.Report{Failed: true}},
	{"Retry-After on a 202", 202, "/", "Retry-After: 7", "", nothing},

	{"draft 6", 200, "/", "RateLimit-Limit: 200\nRateLimit-Remaining: 9\nRateLimit-Reset: 20\nRateLimit-Policy: 10;w=1, 200;w=60", "",
		unstated(fixed("", 200, 9, 20*s, 60*s))},
	{"draft 7", 200, "/", "RateLimit: limit=200, remaining=9, reset=20\nRateLimit-Policy: 200;w=60", "", unstated(fixed("", 200, 9, 20*s, 60*s))},
	{"draft 8", 200, "/", `RateLimit: "api";r=9;t=20;pk=:YQ==:` + "\n" + `RateLimit-Policy: "api";q=200;w=60`, "",
		unstated(fixed("api", 200, 9, 20*s, 60*s))},
	{"draft 12", 200, "/", `RateLimit: "api";a=9;w=20`, "", unstated(fixed("api", 0, 9, 20*s, 0))},
	{"several policies", 200, "/", `RateLimit: "a";r=1;t=2, "bytes";r=5;t=2` + "\n" + `RateLimit: "b";r=3;t=4` + "\n" +
		`RateLimit-Policy: "b";q=30;w=40;qu="requests", "bytes";q=9;qu="content-bytes", "a";q=10`, "",
		unstated(fixed("a", 10, 1, 2*s, 0), fixed("b", 30, 3, 4*s, 40*s))},
	{"only a window", 200, "/", `RateLimit: "a";r=1` + "\n" + `RateLimit-Policy: "a";q=10;w=5`, "",
		unstated(pace.Quota{Name: "a", Limit: 10, Remaining: 1, Reset: 5 * s, Precision: 5 * s, Window: 5 * s})},
	{"malformed", 200, "/", `RateLimit: "api;r=9;t=20`, "", nothing},
	{"malformed member", 200, "/", `RateLimit: "a";r=-1;t=2, "b";r="x";t=2, (1 2), "c";r=1;t=2`, "", unstated(fixed("c", 0, 1, 2*s, 0))},
	{"from a cache", 200, "/", "Age: 3\n" + `RateLimit: "api";r=0;t=20`, "", nothing},
	{"through a cache", 200, "/", "Age: 0\n" + `RateLimit: "api";r=0;t=20`, "", unstated(fixed("api", 0, 0, 20*s, 0))},

	{"common delay", 200, "/", "X-RateLimit-Limit: 60\nX-RateLimit-Remaining: 99\nX-RateLimit-Reset: 0", "", unstated(fixed("", 60, 60, s, 0))},
	{"common epoch", 200, "/", date + "X-RateLimit-Remaining: -1\nX-RateLimit-Reset: 1800000010", "", unstated(fixed("", 0, 0, 10*s, 0))},
	{"common milliseconds", 200, "/", date + "X-Rate-Limit-Remaining: 5\nX-Rate-Limit-Reset: 1800000010000", "", unstated(fixed("", 0, 5, 10*s, 0))},
	{"common without a reset", 200, "/", "X-RateLimit-Limit: 60\nX-RateLimit-Remaining: 0", "", nothing},
	{"common unlimited", 200, "/", "X-RateLimit-Limit: -1\nX-RateLimit-Remaining: -1\nX-RateLimit-Reset: 5", "", nothing},

	{"GitHub core", 200, "/user", left("core", 7), "{}", ofGitHub("", 7)},
	{"GitHub's last call", 200, "/user", left("scim", 0), "{}", ofGitHub("scim", 0)},
	{"GitHub names no resource", 304, "/api/v3/search/issues", gitHub + "X-RateLimit-Remaining: 7", "", ofGitHub("search", 7)},
	{"GitHub primary", 403, "/user", left("core", 0), `{"message":"API rate limit exceeded"}`, refused(ofGitHub("", 0), 0)},
	{"GitHub primary 429", 429, "/search/code", left("code_search", 0), "", refused(ofGitHub("code_search", 0), 0)},
	{"GitHub forbids", 403, "/user", left("core", 7), `{"message":"Resource not accessible"}`, ofGitHub("", 7)},
	{"GitHub forbids the last call", 403, "/user", left("core", 0), `{"message":"Resource not accessible"}`, ofGitHub("", 0)},
	{"GitHub secondary", 403, "/user", left("core", 7), `{"message":` + secondary + `}`, refusedAll(ofGitHub("", 7), 0)},
	{"GitHub secondary with a wait", 403, "/user", left("core", 7) + "Retry-After: 9", "", refusedAll(ofGitHub("", 7), 9*s)},
	{"GitHub GraphQL", 200, "/graphql", left("graphql", 0), `{"data":{"errors":` + secondary + `}}`, ofGitHub("graphql", 0)},
	{"GitHub GraphQL primary", 200, "/graphql", left("graphql", 0), `{"errors":[{"type":"RATE_LIMITED"}]}`, refused(ofGitHub("graphql", 0), 0)},
	{"GitHub GraphQL code", 200, "/api/graphql", left("graphql", 0), `{"errors":[{"code":"graphql_rate_limit"}]}`, refused(ofGitHub("graphql", 0), 0)},
	{"GitHub GraphQL secondary", 200, "/graphql", left("graphql", 7), `{"errors":[{"message":` + secondary + `}]}`, refusedAll(ofGitHub("graphql", 7), 0)},
	{"GitHub GraphQL quotes a query", 200, "/graphql", left("graphql", 7), `{"errors":[{"type":"NOT_FOUND","message":"No 'secondary rate'"}]}`, ofGitHub("graphql", 7)},

	{"BigCommerce", 200, "/", store + "X-Rate-Limit-Requests-Left: 3", "", ofStore(3)},
	{"BigCommerce refuses", 429, "/", store + "X-Rate-Limit-Requests-Left: 0", "", refused(ofStore(0), 1500*time.Millisecond)},

	{"Shopify REST", 200, "/", "X-Shopify-Shop-Api-Call-Limit: 32/40", "", report(pace.PerCredential, "", pace.Quota{Limit: 40, Remaining: 8, Refill: 2})},
	{"Shopify REST refuses", 429, "/", "X-Shopify-Shop-Api-Call-Limit: 401/400\nRetry-After: 2.0", "",
		refused(report(pace.PerCredential, "", pace.Quota{Limit: 400, Refill: 20}), 2*s)},
	{"Shopify REST malformed", 200, "/", "X-Shopify-Shop-Api-Call-Limit: 32", "", nothing},
	{"Shopify GraphQL", 200, shop, jsonType, `{"data":{"a":"THROTTLED"},"extensions":{"cost":{"requestedQueryCost":12,` + shopBucket + `}}}`, ofShop(12)},
	{"Shopify throttles", 200, shop, jsonType, `{"errors":[{"extensions":{"code":"THROTTLED"}}],"extensions":{"cost":{"requestedQueryCost":350,"actualQueryCost":null,` +
		shopBucket + `}}}`, refused(ofShop(350), 3*s)},
	{"Shopify finds it too costly", 200, shop, jsonType, `{"errors":[{"extensions":{"code":"MAX_COST_EXCEEDED"}}],"extensions":{"cost":{"requestedQueryCost":1500,` +
		shopBucket + `}}}`, ofShop(0)},
	{"Shopify throttles a buyer", 200, shop, jsonType, `{"errors":[{"extensions":{"code":"THROTTLED"}}]}`, refused(unstated(), 0)},
	{"THROTTLED elsewhere", 200, "/logs", jsonType, `{"errors":[{"extensions":{"code":"THROTTLED"}}]}`, nothing},
}

func TestRead(t *testing.T) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if got := quota.Read(response(c.status, c.path, c.head, c.body), now); !reflect.DeepEqual(got, c.want) {
				t.Errorf("\n got %+v\nwant %+v", got, c.want)
			}
		})
	}
}

func TestOrdinaryCallsAllocateNothing(t *testing.T) {
	r := response(200, "/products/1", date+jsonType+"Age: 0\nCache-Control: max-age=60", "{}")
	r.Request.URL.Host, r.Request.URL.RawQuery = "example.com", "page=2"
	if n := testing.AllocsPerRun(100, func() {
		_ = quota.Read(r, now)
		_, _, _ = quota.Resource(r.Request), quota.Site(r.Request), quota.Credential(r.Request)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range cases {
		f.Add(c.status, c.path, c.head, c.body)
	}
	f.Fuzz(func(t *testing.T, status int, path, head, body string) {
		r := response(status, path, head, body)
		got := quota.Read(r, now)
		if after, err := io.ReadAll(r.Body); err != nil || !bytes.Equal(after, []byte(body)) {
			t.Errorf("the body is now %q, %v", after, err)
		}
		waits := []time.Duration{got.RetryAfter, got.Backoff}
		for _, q := range got.Quotas {
			waits = append(waits, q.Reset, q.Precision, q.Window)
			for _, n := range []float64{q.Limit, q.Remaining, q.Cost, q.Refill} {
				if sane := n >= 0 && n <= 1e15; !sane {
					t.Errorf("an absurd number in %+v", q)
				}
			}
			if (q.Refill > 0) == (q.Reset > 0) {
				t.Errorf("%+v must come back in exactly one way", q)
			}
		}
		for _, wait := range waits {
			if wait < 0 || wait > 24*time.Hour {
				t.Errorf("an absurd wait in %+v", got)
			}
		}
	})
}
