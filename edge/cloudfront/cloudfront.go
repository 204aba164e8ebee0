// Package cloudfront invalidates a CloudFront distribution, by tag or by path. CloudFront bills for each of either.
package cloudfront

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/edge/internal/api"
)

// Config describes one distribution.
type Config struct {
	// Distribution is its id, as in "EDFDVBD6EXAMPLE". It is required.
	Distribution string
	// TagHeader is the HeaderName of its CacheTagConfig. Without one it is purged by path.
	TagHeader string
	// Paths is [edge.CDN.Paths], for a distribution without a TagHeader.
	Paths map[string][]string
	// MaxItemsPerHour bounds the bill: it is the average rate of tags or paths, of which five hours'
	// worth may go at once. Beyond it, one purge of everything stands for many. It defaults to 60.
	MaxItemsPerHour int

	// Credentials must allow cloudfront:CreateInvalidation. If it is nil, the first purge looks in the SDK's usual places.
	Credentials aws.CredentialsProvider
	// Endpoint defaults to https://cloudfront.amazonaws.com, and Transport to http.DefaultTransport.
	Endpoint  string
	Transport http.RoundTripper
}

// New returns the CDN for [edge.New]. It makes no call, and looks for no credentials.
func New(c Config) (edge.CDN, error) {
	var pathsErr, spendingErr error
	if c.TagHeader != "" && len(c.Paths) > 0 {
		pathsErr = errors.New("paths are for a distribution without a tag_header; give one or the other")
	}
	if c.MaxItemsPerHour < 0 || c.MaxItemsPerHour > 400_000_000 {
		spendingErr = errors.New("max_items_per_hour must be from 1 to 400 million")
	}
	err := api.Check("cloudfront", api.ID("distribution", &c.Distribution), api.Word("tag_header", c.TagHeader), pathsErr, spendingErr,
		api.Endpoint(&c.Endpoint, "https://cloudfront.amazonaws.com"))
	if err != nil {
		return edge.CDN{}, err
	}
	cdn := edge.CDN{Name: "cloudfront " + c.Distribution, Headers: edge.Headers{IgnoresAge: api.AgeUndocumented}, Purge: newPurger(c).purge}
	// With the burst, no second has more than the quota of 150.
	quota := edge.Rate{N: 100, Per: time.Second, Burst: 50}
	if c.TagHeader != "" {
		cdn.Headers.Tags, cdn.Headers.Separator, cdn.Headers.MaxTags = c.TagHeader, ",", 50
	} else {
		// Any path may be or become a wildcard, of which the quota is one a second.
		quota = edge.Rate{N: 1, Per: 1250 * time.Millisecond, Burst: 1}
		cdn.Paths = map[string][]string{}
		maps.Copy(cdn.Paths, c.Paths)
	}
	perHour := cmp.Or(c.MaxItemsPerHour, 60)
	cdn.Limits = edge.Limits{Batch: quota.Burst, Items: []edge.Rate{quota, {N: perHour, Per: time.Hour, Burst: 5 * perHour}}, Gather: api.Gather}
	return cdn, nil
}
