//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
)

const (
	requestEvery    = 10 * time.Millisecond
	invalidateEvery = 200 * time.Millisecond
	sampleEvery     = time.Second
	// maxUnderWay bounds the load on a machine that cannot keep up.
	maxUnderWay = 256
	// patience ends only what has failed.
	patience = time.Minute
)

type settings struct {
	duration, reloadEvery time.Duration
	seed                  uint64
	memory                string
	out                   io.Writer
}

// A run is what the clients, the operator and the origin share.
type run struct {
	settings
	*tally
	catalog  catalog
	gateways [2]*gateway
	// clients speak HTTP/1.1 and HTTP/2.
	clients [2]*http.Client
}

// soak returns all that went wrong. It goes on past its duration, for a while, if some kind of event has yet to happen.
func soak(t testserver.T, s settings) error {
	r := &run{settings: s, tally: newTally()}
	r.start(t)

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var work sync.WaitGroup
	underWay := make(chan struct{}, maxUnderWay)
	work.Go(func() {
		r.every(ctx, requestEvery, func(turn int, random *rand.Rand) {
			select {
			case underWay <- struct{}{}:
				work.Go(func() { r.visit(turn, random); <-underWay })
			default:
				r.count("request skipped")
			}
		})
	})
	work.Go(func() { r.every(ctx, invalidateEvery, r.invalidate) })
	work.Go(func() { r.every(ctx, s.reloadEvery, r.reload) })
	work.Go(func() { r.every(ctx, sampleEvery, r.sample) })

	start := time.Now()
	for !r.hasFailed() && time.Since(start) < s.duration+patience && (time.Since(start) < s.duration || r.missing() != nil) {
		time.Sleep(100 * time.Millisecond)
	}
	stop()
	work.Wait()
	for _, client := range r.clients {
		client.CloseIdleConnections()
	}

	fmt.Fprintln(s.out, "ran for", time.Since(start).Round(time.Second))
	problems := []error{r.report(s.out)}
	for _, g := range r.gateways {
		if time.Since(start) >= shortestTrend {
			problems = append(problems, judgeGrowth(s.out, g.name, g.samples))
		}
		problems = append(problems, g.stop())
	}
	return errors.Join(problems...)
}

func (r *run) start(t testserver.T) {
	dir, err := os.MkdirTemp("", "larder-soak-")
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	binary := build(t, dir)

	// Entries have a lifetime and the ledger has none, so only entries are evicted.
	redis := testserver.StartRedis(t, "--maxmemory", "64mb", "--maxmemory-policy", "volatile-lru")
	origin, cdn := httptest.NewServer(newOrigin(&r.catalog, r.tally)), httptest.NewServer(newCDN(r.tally))
	t.Cleanup(origin.Close)
	t.Cleanup(cdn.Close)
	for i := range r.gateways {
		r.gateways[i] = startGateway(t, binary, dir, fmt.Sprint("gateway-", i+1),
			"ORIGIN_URL="+origin.URL, "CDN_URL="+cdn.URL, "STORE_URL="+redis.URL+"?max_marks=5000", "MEMORY="+r.memory)
	}
	for i := range r.clients {
		transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true, MaxIdleConnsPerHost: 8}
		transport.Protocols.SetHTTP1(i == 0)
		transport.Protocols.SetUnencryptedHTTP2(i == 1)
		// With the default window, the client would take in a whole body however slowly it was read.
		transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}
		r.clients[i] = &http.Client{Transport: transport, Timeout: patience}
	}
}

// every gives each turn a generator of its own, so that its choices do not depend on how turns interleave.
func (r *run) every(ctx context.Context, period time.Duration, do func(turn int, random *rand.Rand)) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for turn := 0; ctx.Err() == nil; turn++ {
		do(turn, rand.New(rand.NewPCG(r.seed+uint64(period), uint64(turn))))
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}
