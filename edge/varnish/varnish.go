// Package varnish purges a Varnish that has the xkey module. The VCL that it needs is larder.vcl, in this directory.
package varnish

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/edge/internal/api"
)

// maxTags and their separators fit in 8 KB, which is Varnish's default limit for one header of a request or a response.
const maxTags = 400

// Config describes one Varnish. Each of several needs a CDN of its own.
type Config struct {
	// URL is where it takes purges, as in "http://127.0.0.1:6081". It is required.
	URL string
	// Method and Header carry a purge. They default to PURGE and xkey.
	Method, Header string
	// SoftHeader carries a soft purge; larder.vcl knows "xkey-softpurge". Without
	// it every purge is hard, since a VCL that does not know it would purge nothing.
	SoftHeader string

	// Transport is nil for http.DefaultTransport.
	Transport http.RoundTripper
}

// New returns the CDN for [edge.New]. It makes no call.
func New(c Config) (edge.CDN, error) {
	u, err := api.URL("url", c.URL)
	err = api.Check("varnish", err, api.Word("method", c.Method), api.Word("header", c.Header), api.Word("soft_header", c.SoftHeader))
	if err != nil {
		return edge.CDN{}, err
	}
	c.URL, c.Method, c.Header = u.String(), cmp.Or(c.Method, "PURGE"), cmp.Or(c.Header, "xkey")
	return edge.CDN{
		Name:    name(u),
		Headers: edge.Headers{Tags: "xkey", Separator: " ", MaxTags: maxTags},
		Limits:  edge.Limits{Batch: maxTags, Echo: api.Echo},
		Purge:   c.purge,
	}, nil
}

// name tells apart the Varnishes of machines that each have their own.
// Under one name a single node would purge, and reach only the one beside it.
func name(u *url.URL) string {
	name := "varnish " + u.Host
	if api.IsLoopback(u) {
		machine, _ := os.Hostname()
		name += " on " + cmp.Or(machine, "this machine")
	}
	return name
}

func (c Config) purge(ctx context.Context, tags []string, soft bool) error {
	carrier := c.Header
	if soft {
		carrier = cmp.Or(c.SoftHeader, c.Header)
	}
	header := http.Header{}
	header.Set(carrier, strings.Join(tags, " "))
	answer, err := api.Client{Transport: c.Transport}.Call(ctx, c.Method, c.URL, header, nil)
	// What Varnish answers itself has X-Varnish and no Age. A backend's answer has both if it was passed, and neither if piped.
	if err == nil && (answer.Header.Get("X-Varnish") == "" || answer.Header.Get("Age") != "") {
		return answer.Refusal("the purge was answered by a backend, not by Varnish; include larder.vcl in its VCL")
	}
	return err
}
