package vendortest

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/edge/cloudflare"
	"github.com/larder-cache/larder/edge/cloudfront"
	"github.com/larder-cache/larder/edge/fastly"
	"github.com/larder-cache/larder/edge/vercel"
	"github.com/larder-cache/larder/internal/testcdn"
)

func TestMain(m *testing.M) {
	os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	m.Run()
}

// settings are those that every vendor has.
type settings struct {
	id, token, endpoint string
	transport           http.RoundTripper
}

type vendor struct {
	name  string
	serve func() *testcdn.Server
	new   func(settings) (edge.CDN, error)
}

var vendors = []vendor{
	cloudflareOn(""), cloudflareOn("pro"), cloudflareOn("business"), cloudflareOn("enterprise"), cloudFrontByTag, cloudFrontByPath,
	{"fastly", testcdn.Fastly, func(s settings) (edge.CDN, error) {
		return fastly.New(fastly.Config{Service: s.id, Token: s.token, Endpoint: s.endpoint, Transport: s.transport})
	}},
	{"vercel", func() *testcdn.Server { return testcdn.Vercel("team_1") }, func(s settings) (edge.CDN, error) {
		return vercel.New(vercel.Config{Project: s.id, Team: "team_1", Target: "production", Token: s.token, Endpoint: s.endpoint, Transport: s.transport})
	}},
}

var cloudFrontByTag, cloudFrontByPath = cloudFront("tags", "X-Tags", nil), cloudFront("paths", "", map[string][]string{"product:{id}": {"/products/{id}/*"}})

func cloudflareOn(plan string) vendor {
	serve := func() *testcdn.Server { return testcdn.Cloudflare(cmp.Or(plan, "free")) }
	return vendor{"cloudflare " + cmp.Or(plan, "free"), serve, func(s settings) (edge.CDN, error) {
		return cloudflare.New(cloudflare.Config{Zone: s.id, Token: s.token, Plan: plan, Endpoint: s.endpoint, Transport: s.transport})
	}}
}

func cloudFront(by, header string, paths map[string][]string) vendor {
	return vendor{"cloudfront by " + by, func() *testcdn.Server { return testcdn.CloudFront(header != "") }, func(s settings) (edge.CDN, error) {
		return cloudfront.New(cloudfront.Config{
			Distribution: s.id, TagHeader: header, Paths: paths, Endpoint: s.endpoint, Transport: s.transport,
			Credentials: credentials.NewStaticCredentialsProvider(testcdn.AWSKeys.AccessKeyID, s.token, testcdn.AWSKeys.SessionToken),
		})
	}}
}

func (v vendor) isCloudFront() bool { return strings.HasPrefix(v.name, "cloudfront") }

// open fills in the settings that are left empty.
func (v vendor) open(t *testing.T, s settings) edge.CDN {
	t.Helper()
	cdn, err := v.new(settings{cmp.Or(s.id, testcdn.ID), cmp.Or(s.token, testcdn.Token), cmp.Or(s.endpoint, testcdn.Endpoint), s.transport})
	must(t, err)
	return cdn
}

func (v vendor) start(t *testing.T) (edge.CDN, *testcdn.Server) {
	t.Helper()
	server := v.serve()
	return v.open(t, settings{transport: server}), server
}

// each runs a test for every vendor, on a clock of its own.
func each(t *testing.T, test func(*testing.T, vendor)) {
	for _, v := range vendors {
		t.Run(v.name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { test(t, v) })
		})
	}
}

// items returns n of the kind that a CDN takes, in order.
func items(cdn edge.CDN, n int) (made []string) {
	for i := range n {
		item := fmt.Sprintf("%0*x", edge.TagLength, i)
		if cdn.Paths != nil {
			item = "/" + item + "*"
		}
		made = append(made, item)
	}
	return made
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// answering takes header fields as "Name: value".
func answering(status int, body io.Reader, fields ...string) transport {
	return func(*http.Request) (*http.Response, error) {
		header := http.Header{}
		for _, field := range fields {
			name, value, _ := strings.Cut(field, ": ")
			header.Set(name, value)
		}
		return &http.Response{StatusCode: status, Status: fmt.Sprint(status, " ", http.StatusText(status)), Header: header, Body: io.NopCloser(body)}, nil
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// says checks that an error has a text, fits a line of a log, and has no secret.
func says(t *testing.T, err error, want string) {
	t.Helper()
	text := fmt.Sprint(err)
	if err == nil || !strings.Contains(text, want) || len(text) > 500 || strings.Contains(text, "\n") {
		t.Errorf("got %.600q, want a short line with %q", text, want)
	}
	for _, secret := range []string{testcdn.Token, testcdn.AWSKeys.SessionToken, "hunter2"} {
		if strings.Contains(text, secret) {
			t.Errorf("%q has a secret", text)
		}
	}
}
