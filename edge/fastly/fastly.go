// Package fastly purges a Fastly service by surrogate key.
package fastly

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/edge/internal/api"
)

// Config describes one service.
type Config struct {
	// Service is the service's id, and Token an API token with the purge_select scope for it. Both are required.
	Service, Token string

	// Endpoint defaults to https://api.fastly.com, and Transport to http.DefaultTransport.
	Endpoint  string
	Transport http.RoundTripper
}

// New returns the CDN for [edge.New]. It makes no call.
func New(c Config) (edge.CDN, error) {
	err := api.Check("fastly", api.ID("service", &c.Service), api.Token(&c.Token), api.Endpoint(&c.Endpoint, "https://api.fastly.com"))
	if err != nil {
		return edge.CDN{}, err
	}
	return edge.CDN{
		Name:    "fastly " + c.Service,
		Headers: edge.Headers{Tags: "Surrogate-Key", Separator: " ", MaxTags: api.TagsIn16KB, Control: "Surrogate-Control"},
		// With the burst, no hour has more than Fastly's 100,000.
		Limits: edge.Limits{Batch: 256, Items: []edge.Rate{{N: 90_000, Per: time.Hour, Burst: 10_000}}, Echo: api.Echo},
		Purge:  c.purge,
	}, nil
}

func (c Config) purge(ctx context.Context, tags []string, soft bool) error {
	header := http.Header{"Fastly-Key": {c.Token}, "Accept": {"application/json"}}
	if soft {
		header.Set("Fastly-Soft-Purge", "1")
	}
	answer, err := api.Client{Transport: c.Transport, Secret: c.Token}.Call(ctx, http.MethodPost, c.Endpoint+"/service/"+c.Service+"/purge",
		header, map[string]any{"surrogate_keys": tags})
	if err != nil {
		return err
	}
	var ids map[string]any
	_ = json.Unmarshal(answer.Body, &ids) // what is not a map has no id
	if slices.ContainsFunc(tags, func(tag string) bool { return ids[tag] == nil }) {
		return answer.Refusal("the answer does not have a purge id for every key")
	}
	return nil
}
