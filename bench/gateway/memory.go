//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"sync"
	"time"
)

const (
	memoryScenario = "memory"
	budgetsPushed  = 10
	pushTimeout    = 30 * time.Minute
)

type bodyMix struct {
	title   string
	family  family
	headers []header
}

var bodyMixes = []bodyMix{
	{title: "1 to 2 KB", family: smallBodies},
	{title: "64 KB", family: family{binaryKind, 64 * kib, 64 * kib}},
	{title: "1 to 8 MB", family: family{binaryKind, mib, 8 * mib}},
	{title: "1 KB to 2 MB, chunked", family: family{chunkedKind, kib, 2 * mib}},
	{title: "16 KB of JSON, as gzip", family: jsonBodies, headers: acceptGzip},
}

func (m bodyMix) request(id int) request {
	return request{resource: m.family.member(id), headers: m.headers, wantStatus: http.StatusOK}
}

type memoryResult struct {
	bodies  int
	peakRSS int64
}

func rssLimit(budget int64) int64 { return budget*3/2 + 40*mib }

func runMemory(ctx context.Context, r *rig) error {
	if err := emit(memoryHeader(r.budget)); err != nil {
		return err
	}
	var overLimit error
	for _, mix := range bodyMixes {
		log.Printf("memory: pushing %d MiB in bodies of %s", budgetsPushed*r.budget/mib, mix.title)
		result, err := measureMemory(ctx, r, mix)
		if err != nil {
			return fmt.Errorf("memory, %s: %w", mix.title, err)
		}
		if err := emit(memoryRow(mix, result, r.budget)); err != nil {
			return err
		}
		if result.peakRSS > rssLimit(r.budget) {
			overLimit = errors.New("peak RSS went over the limit")
		}
	}
	return overLimit
}

// measureMemory uses a fresh process because a peak never comes down, and does
// not pin it because a deployed gateway allocates on all its cores at once.
func measureMemory(ctx context.Context, r *rig, mix bodyMix) (memoryResult, error) {
	at, err := newSite(r, scenario{})
	if err != nil {
		return memoryResult{}, err
	}
	argv, err := prepareLarder(at)
	if err != nil {
		return memoryResult{}, err
	}
	larder, err := startProcess(ctx, larderName, at.addr, at.dir, argv)
	if err != nil {
		return memoryResult{}, err
	}
	defer larder.stop()
	client := newClient(false)
	defer client.CloseIdleConnections()

	if err := requireStored(ctx, client, at.addr, mix.request(0)); err != nil {
		return memoryResult{}, larder.explain(err)
	}
	before, err := originCount(ctx, r.origin)
	if err != nil {
		return memoryResult{}, err
	}
	bodies, err := push(ctx, client, at.addr, mix, budgetsPushed*r.budget)
	if err != nil {
		return memoryResult{}, larder.explain(err)
	}
	after, err := originCount(ctx, r.origin)
	if err != nil {
		return memoryResult{}, err
	}
	if err := checkHitRatio(1, int64(bodies), after-before); err != nil {
		return memoryResult{}, err
	}
	peak, err := peakRSS(larder.pid)
	return memoryResult{bodies, peak}, err
}

// requireStored rules out meeting the limit by caching nothing.
func requireStored(ctx context.Context, client *http.Client, addr string, r request) error {
	return awaitHit(r, func() (http.Header, error) {
		got, err := fetch(ctx, client, addr, r)
		return got.header, err
	})
}

// push fetches distinct URLs until their bodies add up to total bytes, and returns how many.
func push(ctx context.Context, client *http.Client, addr string, mix bodyMix, total int64) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	requests := make(chan request)
	var workers sync.WaitGroup
	for range connections {
		workers.Go(func() {
			for r := range requests {
				if _, err := fetch(ctx, client, addr, r); err != nil {
					fail(err)
				}
			}
		})
	}
	bodies := 0
	for pushed := int64(0); pushed < total && ctx.Err() == nil; {
		bodies++
		r := mix.request(bodies)
		requests <- r
		pushed += int64(len(r.resource.body()))
	}
	close(requests)
	workers.Wait()
	return bodies, context.Cause(ctx)
}
