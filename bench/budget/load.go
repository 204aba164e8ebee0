package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/testorigin"
	"github.com/larder-cache/larder/internal/testserver"
)

// A result is what the origin and the readers saw of one fleet.
type result struct {
	calls, served, refused int
	refusedWarming         int
	failed                 int
	ages                   []time.Duration
}

func measure(t testserver.T, f fleet) result {
	origin := &testorigin.BigCommerce{
		Requests: *requests, Per: *per, Latency: *latency, Silent: f.silent,
		MaxAge: time.Second, StaleWhileRevalidate: time.Hour, StaleIfError: time.Hour,
	}
	server := httptest.NewServer(origin)
	t.Cleanup(server.Close)
	addrs := f.start(t, server.Listener.Addr().String())
	client := &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	t.Cleanup(client.CloseIdleConnections)

	warm(t, client, addrs, origin)
	// The origin's period begins with a call. After a pause the first read begins
	// one, so the run spans no more periods than its quota is reckoned for.
	time.Sleep(*per + *latency)

	before := origin.Counts()
	r := demand(client, addrs, origin)
	r.calls, r.served, r.refused = r.calls-before.Calls, r.served-before.Served, r.refused-before.Refused
	r.refusedWarming = before.Refused
	return r
}

// warm gives every page to every node. It pauses for each call that reaches the
// origin, so that even a fleet that knows of no quota stays within it.
func warm(t testserver.T, client *http.Client, addrs []string, origin *testorigin.BigCommerce) {
	gap := *per / time.Duration(*requests) * 11 / 10
	for page := range *pages {
		for _, addr := range addrs {
			calls, began := origin.Counts().Calls, time.Now()
			if _, err := read(client, addr, page); err != nil {
				t.Fatalf("warming: %v", err)
			}
			time.Sleep(time.Until(began.Add(gap * time.Duration(origin.Counts().Calls-calls))))
		}
	}
}

// demand reads on a schedule that slow answers do not hold up. Every fleet gets the same reads.
func demand(client *http.Client, addrs []string, origin *testorigin.BigCommerce) (r result) {
	var mu sync.Mutex
	var readers sync.WaitGroup
	random := rand.New(rand.NewPCG(1, 2))
	began, gap := time.Now(), time.Second/time.Duration(*rate)
	for at := time.Duration(0); at < *duration; at += gap {
		time.Sleep(time.Until(began.Add(at)))
		addr, page := addrs[random.IntN(len(addrs))], random.IntN(*pages)
		readers.Go(func() {
			age, err := read(client, addr, page)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				// Warming takes longer for nodes that share nothing, which is not what is measured.
				r.ages = append(r.ages, min(age, time.Since(began)))
			} else if r.failed++; r.failed == 1 {
				log.Printf("the first failed read: %v", err)
			}
		})
	}
	// Before the last answers, whose refreshes would fall in the next period.
	counts := origin.Counts()
	readers.Wait()
	r.calls, r.served, r.refused = counts.Calls, counts.Served, counts.Refused
	return r
}

// read fails unless it gets the page that it asked for.
func read(client *http.Client, addr string, page int) (age time.Duration, err error) {
	path := fmt.Sprintf("/products/%d", page)
	req, err := http.NewRequest(http.MethodGet, "http://"+addr+path, nil)
	if err != nil {
		return 0, err
	}
	// As behind a load balancer, or each node would have keys of its own.
	req.Host = "shop.example"
	res, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		return 0, err
	}
	var got testorigin.Page
	if res.StatusCode != http.StatusOK || json.Unmarshal(body, &got) != nil || got.Path != path {
		return 0, fmt.Errorf("%s: %s: %.200s", path, res.Status, body)
	}
	return time.Since(got.Made), nil
}
