package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/larder-cache/larder/internal/crawl"
	"github.com/larder-cache/larder/internal/urllist"
)

// A crawlRun is a list that has been read, and a gateway to ask for it.
type crawlRun struct {
	client *crawl.Client
	pages  []urllist.Page
	json   bool
}

// crawl prepares a run and gives it to work.
func (c *crawlFlags) crawl(r route, header http.Header, work func(context.Context, *crawlRun) error) (err error) {
	if err := c.check(); err != nil {
		return err
	}
	input := urllist.Input{Sources: c.Lists, URLs: c.URL, Stdin: os.Stdin}
	if c.Site != "" {
		if input.Site, err = parseSite("--site", c.Site); err != nil {
			return err
		}
	}
	config := crawl.Config{Own: r.own, Header: header, Concurrency: c.Concurrency}
	if r.own {
		// Not the port that it happens to get, under which nobody would find its entries.
		if config.Usual, err = c.listenAddress(); err != nil {
			return err
		}
	}
	var disconnect func()
	if config.Gateway, disconnect, err = c.connect(r); err != nil {
		return err
	}
	defer disconnect()

	ctx := context.Background()
	if c.Timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("--timeout of %v passed", c.Timeout))
		defer cancel()
	}
	run := &crawlRun{client: crawl.NewClient(config), json: c.JSON}
	defer run.client.Close()
	input.Gateway = func(ctx context.Context, sitemap urllist.Address) (*http.Response, error) {
		return run.client.Get(ctx, sitemap, nil)
	}
	if run.pages, err = urllist.Read(ctx, input); err != nil {
		return err
	}
	return work(ctx, run)
}

// do runs a job and prints its summary. Signals are caught only here: before, there is nothing to clean up or to report.
func (r *crawlRun) do(ctx context.Context, job crawl.Job) (*crawl.Report, error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	advance, finish := showProgress(job.Visits())
	report := r.client.Run(ctx, job, advance)
	finish()

	var err error
	if r.json {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(report)
	} else {
		_, err = fmt.Println(report)
	}
	return report, errors.Join(err, report.Err())
}

// showProgress draws nothing unless standard error is a terminal. A failure to draw is no reason to stop.
func showProgress(total int) (advance, finish func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}, func() {}
	}
	bar := progressbar.NewOptions(total,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionShowCount(),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionThrottle(100*time.Millisecond),
	)
	return func() { _ = bar.Add(1) }, func() { _ = bar.Clear() }
}
