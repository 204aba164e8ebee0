package main

import (
	"context"
	"fmt"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder/internal/crawl"
	"github.com/larder-cache/larder/internal/export"
)

type exportCommand struct {
	Out         string `required:"" placeholder:"DIR" help:"Folder to write to."`
	ByHost      bool   `help:"Give each host a folder of its own."`
	FailOnStale bool   `help:"Exit with status 1 if any response was stale."`
	crawlFlags  `embed:""`
}

func (c *exportCommand) Run(parsed *kong.Context) error {
	if c.Out == "" {
		return usagef("--out must name a folder")
	}
	header, err := c.header()
	if err != nil {
		return err
	}
	own, err := c.ownGateway(parsed)
	if err != nil {
		return err
	}
	// Trusted, or the origin would not learn that the links in its pages are to be https.
	return c.crawl(route{own: own, trusted: true}, header, func(ctx context.Context, r *crawlRun) error {
		files, err := export.Open(r.client, r.pages, c.Out, c.ByHost)
		if err != nil {
			return err
		}
		defer files.Close()
		report, err := r.do(ctx, files.Job())
		if stale := report.Counts[crawl.Stale]; err == nil && c.FailOnStale && stale > 0 {
			return fmt.Errorf("%d of %d stale", stale, report.Total)
		}
		return err
	})
}
