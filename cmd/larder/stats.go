package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder"
)

type statsCommand struct {
	adminFlags `embed:""`
}

func (c *statsCommand) Run(parsed *kong.Context) error {
	if isGiven(parsed, "store") || c.Admin == "off" {
		return usagef("only a running gateway or application has statistics; give the address of its admin API as --admin")
	}
	// Kept as it came, so that --json has the fields of a newer server too.
	var answer json.RawMessage
	timedOut := false
	err := c.within(func(ctx context.Context) error {
		defer func() { timedOut = ctx.Err() != nil }()
		return c.call(ctx, http.MethodGet, "stats", nil, &answer)
	})
	if err != nil && timedOut { // within speaks of an effect, and this has none
		return fmt.Errorf("there was no answer within the --timeout of %v", c.Timeout)
	} else if err != nil {
		return err
	}
	var stats larder.Stats
	if err := json.Unmarshal(answer, &stats); err != nil {
		return fmt.Errorf("the statistics could not be read: %w", err)
	}
	return c.print(answer, summarise(&stats))
}
