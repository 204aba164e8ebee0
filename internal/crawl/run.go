package crawl

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/larder-cache/larder/internal/parallel"
	"github.com/larder-cache/larder/internal/urllist"
)

// A Job is something to do with each of some pages.
type Job struct {
	Pages []urllist.Page
	// Languages, if there are any, has each page visited once for each.
	Languages []string
	// Outcomes are those that Visit gives besides Stale and Failed, in the order of the summary.
	Outcomes []Outcome
	// Visit fills in the result. If it returns an error, the page has failed.
	Visit func(ctx context.Context, page urllist.Page, result *Result) error
}

// Visits returns how many there are to make.
func (j *Job) Visits() int { return len(j.Pages) * max(1, len(j.Languages)) }

// Run does a job until it is done, ctx is, or the gateway cannot be reached. It calls progress after each visit.
func (c *Client) Run(ctx context.Context, job Job, progress func()) *Report {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	report := newReport(job)
	var mu sync.Mutex
	listed := map[int]Result{}
	parallel.Each(report.Total, c.config.Concurrency, func(i int) {
		if ctx.Err() != nil {
			return
		}
		page := job.Pages[i%len(job.Pages)]
		result := Result{URL: page.String(), Source: page.Source()}
		if len(job.Languages) > 0 {
			result.Language = job.Languages[i/len(job.Pages)]
		}
		if err := job.Visit(ctx, page, &result); err != nil {
			if errors.Is(err, ErrNoGateway) {
				stop(err)
			}
			if ctx.Err() != nil {
				return // no fault of the page's
			}
			result.Outcome, result.Detail = Failed, err.Error()
		}
		mu.Lock()
		defer mu.Unlock()
		report.Counts[result.Outcome]++
		report.Unfinished--
		if result.Detail != "" {
			listed[i] = result
		}
		progress()
	})
	for _, i := range slices.Sorted(maps.Keys(listed)) {
		report.Pages = append(report.Pages, listed[i])
	}
	if report.Unfinished > 0 {
		report.Stopped = context.Cause(ctx).Error() + c.pause.describe()
	}
	return report
}
