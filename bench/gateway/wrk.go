//go:build linux

package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

//go:embed wrk.lua
var wrkScript []byte

// maxRequestsPerRound bounds a round in count as well as in time. One core does
// not reach it in the longest round allowed.
const maxRequestsPerRound = 100_000_000

// newnessSlot is what wrk.lua replaces in a body to make it new, with a text of the same length.
const newnessSlot = "00000-0000000000"

func runWrk(ctx context.Context, l load) (loadResult, error) {
	script, requests := filepath.Join(l.site.dir, "wrk.lua"), filepath.Join(l.site.dir, "requests")
	err := errors.Join(os.WriteFile(script, wrkScript, 0o644), os.WriteFile(requests, wireFormat(l), 0o644))
	if err != nil {
		return loadResult{}, err
	}
	l.site.rig.loads++
	out, err := l.generate(ctx, wrkProgram,
		"--threads", "1",
		"--connections", strconv.Itoa(l.site.scenario.clients()),
		"--duration", strconv.Itoa(int(l.duration.Seconds())),
		// wrk leaves slower answers out of its percentiles.
		"--timeout", "10",
		"--script", script,
		"http://"+l.site.addr,
		"--", requests, strconv.Itoa(l.site.scenario.newEvery), fmt.Sprintf("%05d", l.site.rig.loads), strconv.Itoa(maxRequestsPerRound))
	if err != nil {
		return loadResult{}, err
	}
	return parseWrk(out)
}

func wireFormat(l load) []byte {
	var wire []byte
	for _, r := range l.requests {
		wire = fmt.Appendf(wire, "%s %s HTTP/1.1\r\nHost: %s\r\n", r.method(), r.target(), l.site.addr)
		for _, h := range r.headers {
			wire = fmt.Appendf(wire, "%s: %s\r\n", h.name, h.value)
		}
		if r.posted != nil {
			wire = fmt.Appendf(wire, "Content-Length: %d\r\n", len(r.posted))
		}
		wire = fmt.Appendf(wire, "\r\n%s\x00", r.posted)
	}
	return wire
}

// parseWrk reads the line that wrk.lua prints.
func parseWrk(out string) (loadResult, error) {
	var (
		result                                loadResult
		elapsed, p99                          int64
		connect, read, write, timeout, status int64
	)
	_, totals, _ := strings.Cut(out, "\ntotals ")
	_, err := fmt.Sscanf(totals, "requests=%d bytes=%d elapsed_us=%d p99_us=%d connect=%d read=%d write=%d timeout=%d status=%d",
		&result.requests, &result.bytes, &elapsed, &p99, &connect, &read, &write, &timeout, &status)
	switch {
	case err != nil:
		return loadResult{}, fmt.Errorf("no totals in wrk's output: %w\n%s", err, out)
	case connect+read+write+timeout > 0:
		return loadResult{}, fmt.Errorf("socket errors: connect %d, read %d, write %d, timeout %d", connect, read, write, timeout)
	case status > 0:
		return loadResult{}, fmt.Errorf("%d of %d responses had an error status", status, result.requests)
	case result.requests == 0:
		return loadResult{}, errors.New("no request was answered")
	case result.requests >= maxRequestsPerRound-connections:
		return loadResult{}, errors.New("the round reached its limit of requests; use a shorter -duration")
	}
	result.elapsed = time.Duration(elapsed) * time.Microsecond
	result.p99 = time.Duration(p99) * time.Microsecond
	return result, nil
}
