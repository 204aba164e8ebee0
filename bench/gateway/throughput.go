//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"
	"time"
)

func (sc scenario) warmUp() time.Duration {
	if sc.graphql != nil {
		return 5 * time.Second // Node compiles its hot code as it runs.
	}
	return time.Second
}

func (r *rig) requestsOf(ctx context.Context, sc scenario) ([]request, error) {
	if sc.graphql != nil {
		return sc.graphql.requests(ctx, r.graphqlOrigin, sc.urls)
	}
	return sc.requests(), nil
}

// A round is one measurement of one server.
type round struct {
	loadResult
	cpu time.Duration
}

func (r round) rate() float64      { return float64(r.requests) / r.elapsed.Seconds() }
func (r round) p99Millis() float64 { return r.p99.Seconds() * 1e3 }
func (r round) cpuMicros() float64 { return r.cpu.Seconds() * 1e6 / float64(r.requests) }
func (r round) busy() float64      { return r.cpu.Seconds() / r.elapsed.Seconds() }

// A contender is a server running for one scenario.
type contender struct {
	*process
	site     site
	requests []request
	meanBody float64 // bytes
	rounds   []round
}

// origin is the process that makes the contender's answers: an application makes its own.
func (c *contender) origin() *process {
	if slices.Contains(middlewarePeers, c.name) || c.name == yogaName || c.name == bareYogaName {
		return c.process
	}
	return c.site.origin()
}

// runScenario starts every server afresh, so that no scenario inherits another's cache.
func runScenario(ctx context.Context, r *rig, sc scenario) (_ []*contender, err error) {
	var contenders []*contender
	defer func() {
		for _, c := range contenders {
			c.stop()
			err = errors.Join(err, os.RemoveAll(c.site.dir))
		}
	}()
	requests, err := r.requestsOf(ctx, sc)
	if err != nil {
		return nil, err
	}
	for _, s := range r.serversFor(sc) {
		at, err := newSite(r, sc)
		if err != nil {
			return nil, err
		}
		p, err := s.startPinned(ctx, at)
		if err != nil {
			return nil, err
		}
		c := &contender{process: p, site: at, requests: slices.Clone(requests)}
		contenders = append(contenders, c)
		if err := c.warm(ctx); err != nil {
			return nil, c.explain(err)
		}
	}

	for n := range r.rounds {
		for turn := range contenders {
			c := contenders[(n+turn)%len(contenders)]
			if err := awaitQuiet(ctx, contenders); err != nil {
				return nil, err
			}
			measured, err := c.measure(ctx)
			if err != nil {
				return nil, c.explain(err)
			}
			c.rounds = append(c.rounds, measured)
			log.Printf("%s, round %d of %d: %s %.0f requests/s", sc.name, n+1, r.rounds, c.name, measured.rate())
		}
	}
	return contenders, nil
}

// warm fills the cache, lets the server grow its threads and buffers under
// load, and then checks the answers that the measured rounds will get.
func (c *contender) warm(ctx context.Context) error {
	client := newClient(c.site.scenario.http2)
	defer client.CloseIdleConnections()

	distinct := c.requests
	if c.name == socketName {
		distinct = distinct[:1] // It has one answer.
	}
	before, err := originCount(ctx, c.origin())
	if err != nil {
		return err
	}
	if err := c.fill(ctx, client, distinct); err != nil {
		return err
	}
	if err := c.checkSharing(ctx, before); err != nil {
		return err
	}
	if _, err := (load{c.site, c.requests, c.site.scenario.warmUp()}).run(ctx); err != nil {
		return err
	}
	// The warm-up of the miss scenario may have evicted these; then they are
	// checked as misses, which is what that scenario measures.
	for _, r := range distinct {
		got, err := fetch(ctx, client, c.addr, r)
		if err != nil {
			return err
		}
		c.meanBody += float64(got.bodyBytes) / float64(len(distinct))
	}
	return nil
}

// fill fetches each request once and, if the scenario is conditional, makes it
// so with the ETag that this server gave.
func (c *contender) fill(ctx context.Context, client *http.Client, requests []request) error {
	for i, r := range requests {
		if c.site.scenario.conditional && c.name == socketName {
			r.wantStatus = http.StatusNotModified
		}
		r.wantGzip = false // A miss may stream as it came from the origin.
		got, err := fetch(ctx, client, c.addr, r)
		if err != nil {
			return err
		}
		if c.site.scenario.conditional {
			requests[i].headers = slices.Concat(r.headers, []header{{"If-None-Match", got.header.Get("ETag")}})
			requests[i].wantStatus = http.StatusNotModified
		}
	}
	return nil
}

// checkSharing fails a server whose rules store an answer once for each way of asking for it.
func (c *contender) checkSharing(ctx context.Context, beforeFill int64) error {
	if c.site.scenario.visit == nil {
		return nil
	}
	after, err := originCount(ctx, c.origin())
	if want := countEntries(c.requests); err == nil && after-beforeFill > want {
		return fmt.Errorf("filling the cache took %d requests to the origin, want %d", after-beforeFill, want)
	}
	return err
}

func (c *contender) measure(ctx context.Context) (round, error) {
	r := c.site.rig
	originBefore, originErr := originCount(ctx, c.origin())
	cpuBefore, cpuErr := cpuTime(c.pid)
	if err := errors.Join(originErr, cpuErr); err != nil {
		return round{}, err
	}
	result, err := load{c.site, c.requests, r.duration}.run(ctx)
	if err != nil {
		return round{}, err
	}
	cpuAfter, cpuErr := cpuTime(c.pid)
	originAfter, originErr := originCount(ctx, c.origin())
	if err := errors.Join(originErr, cpuErr); err != nil {
		return round{}, err
	}
	asked := max(0, originAfter-originBefore-c.site.scenario.refreshes(result.elapsed))
	return round{result, cpuAfter - cpuBefore}, errors.Join(
		checkHitRatio(c.site.scenario.originShare(), result.requests, asked),
		checkResponseSize(c.meanBody, result))
}

// awaitQuiet lets work left over from a round (fetches in flight, evictions,
// garbage collection) finish, so that it does not slow the next server down.
func awaitQuiet(ctx context.Context, contenders []*contender) error {
	const (
		interval = 100 * time.Millisecond
		patience = 10 * time.Second
	)
	previous := time.Duration(-1)
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		var total time.Duration
		for _, c := range contenders {
			cpu, err := cpuTime(c.pid)
			if err != nil {
				return c.explain(err)
			}
			total += cpu
		}
		if total == previous {
			return nil
		}
		previous = total
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}
	}
	log.Printf("warning: a server is still busy %v after its round", patience)
	return nil
}
