//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"
)

// loadGrace is how long a load generator may overrun before it is killed.
const loadGrace = 30 * time.Second

// A load is one run of a load generator.
type load struct {
	site     site
	requests []request
	duration time.Duration
}

// A loadResult is what the load generator saw.
type loadResult struct {
	requests int64
	bytes    int64 // received, with headers
	elapsed  time.Duration
	p99      time.Duration
}

func (l load) run(ctx context.Context) (loadResult, error) {
	ctx, cancel := context.WithTimeout(ctx, l.duration+loadGrace)
	defer cancel()
	if l.site.scenario.http2 {
		return runH2load(ctx, l)
	}
	return runWrk(ctx, l)
}

func (l load) generate(ctx context.Context, generator program, args ...string) (string, error) {
	argv := append([]string{generator.path()}, args...)
	out, err := command(ctx, pinned(l.site.rig.loadCore, argv...)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", generator.name, errors.Join(err, ctx.Err()), out)
	}
	return string(out), nil
}

// checkHitRatio trusts the origin's count, not what a server says of itself.
func checkHitRatio(share float64, requests, originRequests int64) error {
	want := share * float64(requests)
	slack := 0.0
	if share > 0 {
		// The origin also sees the requests that were in flight when time ran out,
		// and a full cache may now and then evict a popular URL.
		slack = connections + want/100
	}
	if math.Abs(float64(originRequests)-want) > slack {
		return fmt.Errorf("%d of %d requests reached the origin, want %.0f", originRequests, requests, want)
	}
	return nil
}

// checkResponseSize catches what wrk's error count cannot: a 200 for a 304, a
// redirect, or a body that is no longer compressed. Having wrk look at each
// response would make it the bottleneck.
func checkResponseSize(meanBody float64, result loadResult) error {
	const maxHeaderBytes = 768
	got := float64(result.bytes) / float64(result.requests)
	// Responses cut short by the end of the round add bytes but no requests.
	unfinished := meanBody * connections / float64(result.requests)
	if got < 0.98*meanBody || got > 1.02*meanBody+maxHeaderBytes+unfinished {
		return fmt.Errorf("responses average %.0f bytes, want a body of %.0f and its headers", got, meanBody)
	}
	return nil
}
