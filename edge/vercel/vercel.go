// Package vercel purges a Vercel project's CDN by tag.
package vercel

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/edge/internal/api"
)

// Config describes one project.
type Config struct {
	// Project is the project's id or name, and Token an access token for it. Both are required.
	Project, Token string
	// Team is the id of the team that owns the project, if one does.
	Team string
	// Target, if it is set, confines purges to "production" or "preview".
	Target string

	// Endpoint defaults to https://api.vercel.com, and Transport to http.DefaultTransport.
	Endpoint  string
	Transport http.RoundTripper
}

// New returns the CDN for [edge.New]. It makes no call.
func New(c Config) (edge.CDN, error) {
	var teamErr, targetErr error
	if c.Team != "" {
		teamErr = api.ID("team", &c.Team)
	}
	if c.Target != "" && c.Target != "production" && c.Target != "preview" {
		targetErr = errors.New("target must be production or preview")
	}
	err := api.Check("vercel", api.ID("project", &c.Project), api.Token(&c.Token), teamErr, targetErr,
		api.Endpoint(&c.Endpoint, "https://api.vercel.com"))
	if err != nil {
		return edge.CDN{}, err
	}
	return edge.CDN{
		Name:    strings.Join(strings.Fields("vercel "+c.Team+" "+c.Project+" "+c.Target), " "),
		Headers: edge.Headers{Tags: "Vercel-Cache-Tag", Separator: ",", MaxTags: 128, Control: "Vercel-CDN-Cache-Control", IgnoresAge: api.AgeUndocumented},
		// No rate is known for these calls, so they are taken to be scarce.
		Limits: edge.Limits{Batch: 16, Calls: []edge.Rate{{N: 1, Per: time.Second, Burst: 20}}, Gather: api.Gather},
		Purge:  c.purge,
	}, nil
}

func (c Config) purge(ctx context.Context, tags []string, soft bool) error {
	action := "dangerously-delete-by-tags"
	if soft {
		action = "invalidate-by-tags"
	}
	query, body := url.Values{"projectIdOrName": {c.Project}}, map[string]any{"tags": tags}
	if c.Team != "" {
		query.Set("teamId", c.Team)
	}
	if c.Target != "" {
		body["target"] = c.Target
	}
	answer, err := api.Client{Transport: c.Transport, Secret: c.Token}.Call(ctx, http.MethodPost, c.Endpoint+"/v1/edge-cache/"+action+"?"+query.Encode(),
		http.Header{"Authorization": {"Bearer " + c.Token}}, body)
	var envelope struct{ Error any }
	_ = json.Unmarshal(answer.Body, &envelope) // a success has no documented body
	if err == nil && (envelope.Error != nil || answer.IsPage()) {
		return answer.Refusal("the purge did not succeed")
	}
	return err
}
