package main

import (
	"context"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"golang.org/x/net/http/httpguts"
)

type warmCommand struct {
	crawlFlags `embed:""`
	Language   []string `sep:"none" placeholder:"VALUE" help:"Fetch each page once with this Accept-Language. Repeatable."`
}

func (c *warmCommand) Run(parsed *kong.Context) error {
	var languages []string
	for _, language := range c.Language {
		if !httpguts.ValidHeaderFieldValue(language) {
			return usagef("--language %q is not a value such as de or en-GB,en;q=0.9", language)
		}
		if language = strings.TrimSpace(language); !slices.Contains(languages, language) {
			languages = append(languages, language)
		}
	}
	header, err := c.header()
	if err != nil {
		return err
	}
	if len(languages) > 0 && header["Accept-Language"] != nil {
		return usagef("give either --language or an Accept-Language in --header")
	}
	own, err := c.ownGateway(parsed)
	if err != nil {
		return err
	}
	if own && strings.TrimSpace(c.Store) == "" {
		if isGiven(parsed, "origin") {
			return usagef("--origin without --store would warm nothing, since the cache would end with this command: give --store, or --gateway for a running gateway")
		}
		own = false // these are the settings of a gateway that runs elsewhere
	}
	// The entries must have the keys that the fleet gives its visitors, and it may believe no proxy.
	return c.crawl(route{own: own, trusted: len(c.TrustedProxies) > 0}, header, func(ctx context.Context, r *crawlRun) error {
		_, err := r.do(ctx, r.client.Warm(r.pages, languages))
		return err
	})
}
