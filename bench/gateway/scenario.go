//go:build linux

package main

import "net/http"

const connections = 64

// A scenario is one kind of traffic: requests for its URLs in turn, without end.
type scenario struct {
	name        string
	title       string
	family      family
	urls        int
	headers     []header
	newEvery    int  // every so many requests go to a URL never used before; 0 for none
	conditional bool // send each URL's ETag and expect 304
	http2       bool
}

type header struct{ name, value string }

var (
	smallBodies = family{binaryKind, 1 * kib, 2 * kib}
	jsonBodies  = family{jsonKind, jsonSize, jsonSize}
	acceptGzip  = []header{{"Accept-Encoding", "gzip"}}
)

// browserHeaders are those of a desktop Chrome following a link on a site with analytics.
var browserHeaders = []header{
	{"Connection", "keep-alive"},
	{"sec-ch-ua", `"Google Chrome";v="131", "Chromium";v="131", "Not_A Brand";v="24"`},
	{"sec-ch-ua-mobile", "?0"},
	{"sec-ch-ua-platform", `"Windows"`},
	{"Upgrade-Insecure-Requests", "1"},
	{"User-Agent", "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36"},
	{"Accept", "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,image/apng,*/*;q=0.8,application/signed-exchange;v=b3;q=0.7"},
	{"Sec-Fetch-Site", "same-origin"},
	{"Sec-Fetch-Mode", "navigate"},
	{"Sec-Fetch-User", "?1"},
	{"Sec-Fetch-Dest", "document"},
	{"Referer", "https://shop.example.com/collections/new-arrivals"},
	{"Accept-Encoding", "gzip, deflate, br, zstd"},
	{"Accept-Language", "en-US,en;q=0.9"},
	{"Cookie", "_ga=GA1.1.1234567890.1700000000; _gid=GA1.2.987654321.1700000000"},
}

func allScenarios(budget int64) []scenario {
	const urls = 1000
	// A quarter of the cache, so that no server's overhead causes an eviction.
	largeURLs := int(min(urls, budget/4/mib))
	return []scenario{
		{name: "hit", title: "hits, 1 to 2 KB", family: smallBodies, urls: urls},
		{name: "browser", title: "hits, browser headers", family: smallBodies, urls: urls, headers: browserHeaders},
		{name: "16k", title: "hits, 16 KB", family: family{binaryKind, 16 * kib, 16 * kib}, urls: urls},
		{name: "1m", title: "hits, 1 MB", family: family{binaryKind, mib, mib}, urls: largeURLs},
		{name: "gzip", title: "hits, 16 KB of JSON as gzip", family: jsonBodies, urls: urls, headers: acceptGzip},
		{name: "304", title: "hits, 304", family: smallBodies, urls: urls, conditional: true},
		{name: "h2", title: "hits, HTTP/2", family: smallBodies, urls: urls, http2: true},
		{name: "mix", title: "90% hits", family: smallBodies, urls: urls, newEvery: 10},
		{name: "miss", title: "misses", family: smallBodies, urls: urls, newEvery: 1},
		{name: "pass", title: "no-store", family: family{noStoreKind, 1 * kib, 2 * kib}, urls: urls},
	}
}

// originShare is the fraction of requests that should reach the origin.
func (sc scenario) originShare() float64 {
	switch {
	case sc.family.kind == noStoreKind:
		return 1
	case sc.newEvery > 0:
		return 1 / float64(sc.newEvery)
	default:
		return 0
	}
}

// A request is a GET and the answer it must get.
type request struct {
	resource   resource
	headers    []header
	wantStatus int
	wantGzip   bool
}

// requests are unconditional: ETags are known only once a server has answered.
func (sc scenario) requests() []request {
	requests := make([]request, sc.urls)
	for id := range requests {
		requests[id] = request{sc.family.member(id), sc.headers, http.StatusOK, sc.family.kind == jsonKind}
	}
	return requests
}
