package crawl

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/larder-cache/larder/internal/urllist"
)

const (
	fetched      Outcome = "fetched"
	alreadyFresh Outcome = "already_fresh"
	notCacheable Outcome = "not_cacheable"
	redirected   Outcome = "redirected"
)

// Warm returns the job of getting pages into the gateway's cache.
func (c *Client) Warm(pages []urllist.Page, languages []string) Job {
	return Job{Pages: pages, Languages: languages, Visit: c.warm, Outcomes: []Outcome{fetched, alreadyFresh, notCacheable, redirected}}
}

func (c *Client) warm(ctx context.Context, page urllist.Page, result *Result) error {
	// A browser's codings, so that the one that visitors get is made now.
	response, err := c.Get(ctx, page.Address, http.Header{"Accept-Encoding": {"gzip, deflate, br, zstd"}, "Accept-Language": {result.Language}})
	if err != nil {
		return err
	}
	defer Discard(response)
	err = result.Observe(response)
	switch redirect := result.Status/100 == 3; {
	case result.state == "BYPASS" && result.Status < 300: // whatever its body is, which is not waited for
		result.Outcome, result.Detail = notCacheable, cmp.Or(result.reason, "unknown")
		return nil
	case err != nil || result.Outcome == Stale:
		return err
	case redirect:
		result.Outcome, result.Detail = redirected, urllist.DescribeStatus(response)
	case result.state == "HIT":
		result.Outcome = alreadyFresh
	default:
		result.Outcome = fetched
	}
	// A response is stored only once it is whole.
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return fmt.Errorf("the body broke off: %w", err)
	}
	return nil
}
