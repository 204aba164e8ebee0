// Package cloudflare purges a Cloudflare zone by tag.
package cloudflare

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/edge/internal/api"
)

// Config describes one zone.
type Config struct {
	// Zone is the zone's id, and Token an API token with the Cache Purge permission for it. Both are required.
	Zone, Token string
	// Plan sets the rate of calls: "free", which is the default, "pro", "business" or "enterprise".
	// The rate is the whole account's, so lower [edge.CDN.Limits] if anything else purges.
	Plan string

	// Endpoint defaults to https://api.cloudflare.com/client/v4, and Transport to http.DefaultTransport.
	Endpoint  string
	Transport http.RoundTripper
}

// The bursts are a fifth below Cloudflare's, since calls do not arrive as evenly as they are sent.
var plans = map[string]edge.Rate{
	"free":       {N: 5, Per: time.Minute, Burst: 20},
	"pro":        {N: 5, Per: time.Second, Burst: 20},
	"business":   {N: 10, Per: time.Second, Burst: 40},
	"enterprise": {N: 50, Per: time.Second, Burst: 400},
}

// New returns the CDN for [edge.New]. It makes no call.
func New(c Config) (edge.CDN, error) {
	var planErr error
	calls, known := plans[cmp.Or(strings.ToLower(strings.TrimSpace(c.Plan)), "free")]
	if !known {
		planErr = errors.New("plan must be free, pro, business or enterprise")
	}
	err := api.Check("cloudflare", api.ID("zone", &c.Zone), api.Token(&c.Token), planErr,
		api.Endpoint(&c.Endpoint, "https://api.cloudflare.com/client/v4"))
	if err != nil {
		return edge.CDN{}, err
	}
	return edge.CDN{
		Name: "cloudflare " + c.Zone,
		// In Cache-Control, s-maxage and must-revalidate would each turn the stale windows off.
		Headers: edge.Headers{Tags: "Cache-Tag", Separator: ",", MaxTags: api.TagsIn16KB, Control: "Cloudflare-CDN-Cache-Control", IgnoresAge: api.AgeUndocumented},
		Limits:  edge.Limits{Batch: 100, Calls: []edge.Rate{calls}, Gather: api.Gather},
		Purge:   c.purge,
	}, nil
}

type problem struct{ Code int }

// throttled is the purge limit's own error.
var throttled = problem{Code: 1134}

func (c Config) purge(ctx context.Context, tags []string, soft bool) error {
	action := "/purge_cache"
	if soft {
		action = "/invalidate_cache"
	}
	answer, err := api.Client{Transport: c.Transport, Secret: c.Token}.Call(ctx, http.MethodPost, c.Endpoint+"/zones/"+c.Zone+action,
		http.Header{"Authorization": {"Bearer " + c.Token}}, map[string]any{"tags": tags})
	var envelope struct {
		Success bool
		Errors  []problem
	}
	_ = json.Unmarshal(answer.Body, &envelope) // what is not the envelope is no success
	if err == nil && !envelope.Success {
		err = answer.Refusal("the purge did not succeed")
	}
	if err != nil && slices.Contains(envelope.Errors, throttled) && !errors.Is(err, larder.ErrRateLimited) {
		return api.Limited(answer.Header, err)
	}
	return err
}
