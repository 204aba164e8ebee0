package gateway_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/internal/testcdn"
	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/internal/yamlfile"
)

func TestEdgeSectionIsRead(t *testing.T) {
	t.Parallel()
	c := read(t, withOrigin+`edge:
  - {kind: varnish, url: "http://127.0.0.1:6081"}
  - kind: cloudflare
    limits: {batch: 30, gather: 2s, echo: 5s, calls: [{count: 2, per: 1m, burst: 3}], items: [{count: 9, per: 1h, burst: 4}]}
    zone: z
    token: t
  - kind: cloudfront
    distribution: d
    max_items_per_hour: 10
    paths:
      - {tag: "product:{id}", purge: ["/products/{id}*", /]}
`)
	cdns := c.CDNs()
	read(t, withOrigin+"edge: [{kind: cloudflare, zone: z, token: t}, {kind: cloudfront, distribution: d, tag_header: Cache-Tag}]")
	same(t, "Varnish's header", cdns[0].Headers.Tags, "xkey")
	same(t, "the limits", cdns[1].Limits, edge.Limits{
		Batch: 30, Gather: 2 * time.Second, Echo: 5 * time.Second,
		Calls: []edge.Rate{{N: 2, Per: time.Minute, Burst: 3}}, Items: []edge.Rate{{N: 9, Per: time.Hour, Burst: 4}},
	})
	same(t, "the paths", cdns[2].Paths, map[string][]string{"product:{id}": {"/products/{id}*", "/"}})
	same(t, "the spending", cdns[2].Limits.Items[1], edge.Rate{N: 10, Per: time.Hour, Burst: 50})
	c.SpareEdge()
	equal(t, "the CDNs of a gateway that shares nothing with them", len(c.CDNs()), 0)
}

func TestProblemsOfTheEdgeHaveTheirLines(t *testing.T) {
	t.Parallel()
	const fastly, cloudFront = "- kind: fastly\n  service: s\n  token: hunter2\n  ", "- kind: cloudfront\n  distribution: d\n  "
	for section, want := range map[string]string{
		"  kind: fastly":                 "2: error: edge must be a list",
		"- fastly":                       "3: error: an item of edge must be a mapping with a kind",
		"- kind: akamai":                 "3: error: kind must be one of cloudflare, cloudfront, fastly, varnish, vercel",
		"- kind: varnish":                "3: error: varnish: url is missing",
		"- kind: fastly\n  service: s":   "3: error: fastly: token is missing",
		"- kind: vercel\n  token: abc":   "3: error: vercel: project is missing",
		fastly + "zone: z":               `6: error: unknown key "zone"`,
		fastly + "endpoint: http://a.b":  "6: error: fastly: endpoint must be https://",
		fastly + "limits: {batch: 0}":    "6: error: batch must be positive",
		fastly + "limits: {batch: 300}":  "6: warning: batch is above the default",
		fastly + "limits: {gather: x}":   "6: error: gather must be a duration",
		fastly + "limits: {items: }":     "6: error: give at least one rate",
		fastly + "limits: {calls: [{}]}": "6: error: a rate needs all of count, per and burst",

		cloudFront + "tag_header: surrogate-key\n" + fastly:      "6: error: fastly s reads Surrogate-Key with another separator",
		fastly + "\n" + cloudFront + "tag_header: surrogate-key": "9: error: cloudfront d reads surrogate-key with another separator",

		fastly + "\n" + fastly:                                           "7: error: fastly s is given twice",
		"- kind: fastly\n  service: s\n  token: ${NOT_SET}":              "5: error: token needs the variable NOT_SET",
		"- kind: fastly\n  service: s\n  token: Bearer hunter2":          "5: error: fastly: token must be",
		"- kind: varnish\n  url: http://a:hunter2@b":                     "4: error: varnish: url must have no user",
		"- kind: varnish\n  url: http://b\n  soft_header: a b":           "5: error: varnish: soft_header must be one word",
		"- kind: cloudflare\n  zone: z\n  token: t\n  plan: gold":        "6: error: cloudflare: plan must be",
		"- kind: vercel\n  project: p\n  token: t\n  target: staging":    "6: error: vercel: target must be",
		cloudFront + "max_items_per_hour: 0":                             "5: error: max_items_per_hour must be positive",
		cloudFront + "paths: [{tag: a, purge: b}]":                       `5: error: edge: cloudfront d: paths: "b" must start with a slash`,
		cloudFront + "paths: [{tag: a}]":                                 "5: error: edge: cloudfront d: paths:",
		cloudFront + "tag_header: X-Tags\n  paths: [{tag: a, purge: /}]": "6: error: cloudfront: paths are for a distribution without",
	} {
		config, err := configure(configFlag(t, withOrigin+"edge:\n"+section))
		problems, unread := errors.AsType[yamlfile.Problems](err)
		if !unread {
			must(t, err)
			problems = config.Check()
		}
		if len(problems) != 1 || !strings.Contains(problems.Error(), ":"+want) || strings.Contains(problems.Error(), "hunter2") {
			t.Errorf("%q:\n got %v\nwant %s", section, problems, want)
		}
	}
}

func TestEveryHostedCDNIsPurgedOfTheTagsThatItWasGiven(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": testcdn.AWSKeys.AccessKeyID, "AWS_SECRET_ACCESS_KEY": testcdn.Token, "AWS_SESSION_TOKEN": testcdn.AWSKeys.SessionToken,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_PROFILE": "", "AWS_DEFAULT_PROFILE": "", "AWS_WEB_IDENTITY_TOKEN_FILE": "", "ID": testcdn.ID, "TOKEN": testcdn.Token,
	} {
		t.Setenv(name, value)
	}
	cdns := []struct {
		*testcdn.Server
		settings, tags, control string
	}{
		{testcdn.Cloudflare("pro"), `kind: cloudflare, zone: "${ID}", token: "${TOKEN}", plan: pro, limits: {gather: 0}`, "Cache-Tag", "Cloudflare-CDN-Cache-Control"},
		{testcdn.CloudFront(true), `kind: cloudfront, distribution: "${ID}", tag_header: X-Tags, limits: {gather: 0}`, "X-Tags", "Cache-Control"},
		{testcdn.Fastly(), `kind: fastly, service: "${ID}", token: "${TOKEN}"`, "Surrogate-Key", "Surrogate-Control"},
		{testcdn.Vercel("a"), `kind: vercel, project: "${ID}", team: a, token: "${TOKEN}", limits: {gather: 0}`, "Vercel-Cache-Tag", "Vercel-CDN-Cache-Control"},
	}
	var file strings.Builder
	file.WriteString("rules: [{path: /page, max_age: 1h, edge_max_age: 1m, scope: public, tags: [page]}]\n" +
		strings.Replace(shopSection, "scope: public", "scope: public, edge_max_age: 1m, tags: [query]", 1) + "edge:\n")
	for _, cdn := range cdns {
		server := httptest.NewServer(cdn)
		t.Cleanup(server.Close)
		fmt.Fprintf(&file, "  - {%s, endpoint: %q}\n", cdn.settings, server.URL)
	}
	g := startGateway(t, http1, serveOrigin(t, http1, shop("shop")).URL, withSchema(t, shopSchema, file.String()))

	for _, c := range [][2]string{{"page", "/page"}, {"query", "/graphql?query=" + url.QueryEscape(productQuery)}} {
		g.get(c[1])
		given, other := g.get(c[1]).Header, g.get("/page?other="+c[0]).Header
		equal(t, "the invalidation", g.do(g.request("POST", g.AdminURL()+"/v1/invalidate", strings.NewReader(`{"tags":["`+c[0]+`"]}`), jsonType)).StatusCode, 200)
		for _, cdn := range cdns {
			equal(t, "that "+cdn.control+" has windows", strings.Contains(given.Get(cdn.control), "stale-while-revalidate="), true)
			// Not by a tag that every response has, which the gateway purged when it started.
			tags := slices.DeleteFunc(tagsIn(given, cdn.tags), func(tag string) bool { return slices.Contains(tagsIn(other, cdn.tags)[:2], tag) })
			testserver.Await(t, "a purge of "+cdn.tags, func() error {
				for _, purge := range cdn.Purges() {
					if slices.ContainsFunc(purge.Items, func(item string) bool { return slices.Contains(tags, item) }) {
						return nil
					}
				}
				return fmt.Errorf("none of %q is in %v; refused %+v\n%s", tags, cdn.Purges(), cdn.Refusals(), g.log.String())
			})
		}
	}
}

// tagsIn returns a response's tags, of which the first two stand for its deploy and for everything.
func tagsIn(h http.Header, name string) []string {
	return strings.FieldsFunc(h.Get(name), func(r rune) bool { return r == ',' || r == ' ' })
}
