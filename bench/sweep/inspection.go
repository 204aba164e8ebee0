//go:build linux

package main

import (
	"bytes"
	"fmt"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/telemetry"
)

// visit asks for a page under each of the rules that sections returns.
func (t *trial) visit(ask front, routes int) {
	for _, path := range numbered("/section%d/1", routes) {
		t.want("X-Cache", ask(get(path)).header.Get("X-Cache"), "MISS")
	}
}

func (t *trial) routed(n int) (*larder.Cache, *httpcache.Middleware) {
	cache := t.cache()
	pages := must(httpcache.New(cache, httpcache.Config{Rules: sections(n)}))
	t.visit(handlerFront(pages.Handler(withBody(1))), n)
	return cache, pages
}

func stats(t *trial, n int) func() {
	cache, _ := t.routed(n)
	return func() { t.want("the number of misses", cache.Stats().Misses, int64(n)) }
}

func statsAmong(t *trial, n int) func() {
	cache := t.cache()
	t.orders(1, 2).holding(cache, n)
	return func() { t.want("the number of entries", cache.Stats().Entries, int64(n)) }
}

func metrics(t *trial, n int) func() {
	cache, _ := t.routed(n)
	ask, last := handlerFront(telemetry.Handler(cache)), fmt.Appendf(nil, "/section%d/", n-1)
	return func() {
		t.want("whether the last route is there", bytes.Contains(ask(get("/metrics")).body.Bytes(), last), true)
	}
}

// survey needs a new cache each time, since one keeps its answer for ten seconds.
func survey(t *trial, n int) func() {
	return func() {
		var cache *larder.Cache
		t.untimed(func() {
			cache = t.open()
			t.eachTagged(cache, n, func() {})
		})
		tags := cache.Survey(ctx).Tags
		t.want("whether the count of tags is about right", tags > int64(n)/2 && tags <= 2*int64(n), true)
		t.untimed(func() { t.check(cache.Close()) })
	}
}

func explain(t *trial, n int) func() {
	_, pages := t.routed(n)
	r := get(fmt.Sprintf("/section%d/1", n-1))
	return func() { t.want("the status", pages.Explain(r).Status, "HIT") }
}
