//go:build linux

package main

import (
	"net/http"
	"slices"
	"time"

	"github.com/larder-cache/larder"
)

const connections = 64

// A scenario is one kind of traffic: requests for its URLs in turn, without end.
type scenario struct {
	name        string
	group       string // selects it together with others
	title       string
	servers     []string
	family      family
	urls        int // or, with visit, different answers
	headers     []header
	newEvery    int  // every so many requests go to a URL never used before; 0 for none
	conditional bool // send each URL's ETag and expect 304
	http2       bool

	rules ruleSet
	visit func(scenario, visit) request // makes the requests, if they differ in more than their URL

	graphql *operation // POSTed in place of the family's URLs, with as many sets of variables

	setPolicy  bool // the middleware's handler calls larder.SetPolicy
	shortLived bool // nothing gives a lifetime, so the middleware applies larder.Short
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

// refreshes is the most requests that may reach the origin in a round because answers have aged.
func (sc scenario) refreshes(elapsed time.Duration) int64 {
	if !sc.shortLived {
		return 0
	}
	return int64(sc.urls) * int64(elapsed/larder.Short.MaxAge+1)
}

// clients is how many connections the load generator opens.
func (sc scenario) clients() int {
	if sc.graphql != nil && sc.newEvery > 0 {
		// Few of these fit in a round, and the work on those that its end cuts off would count against the rest.
		return 4
	}
	return connections
}

// A request is a GET or a GraphQL POST, and the answer it must get.
type request struct {
	resource   resource
	query      string
	headers    []header
	wantStatus int
	wantGzip   bool

	// posted, if it is set, is sent to the GraphQL endpoint, whose origin answers with answered.
	posted, answered []byte
}

func (r request) method() string {
	if r.posted != nil {
		return http.MethodPost
	}
	return http.MethodGet
}

func (r request) wantBody() []byte {
	if r.posted != nil {
		return r.answered
	}
	return r.resource.body()
}

func (r request) target() string {
	if r.posted != nil {
		return graphqlPath
	}
	if r.query == "" {
		return r.resource.path()
	}
	return r.resource.path() + "?" + r.query
}

func (sc scenario) request(id int, headers []header) request {
	return request{
		resource: sc.family.member(id), headers: headers, wantStatus: http.StatusOK,
		wantGzip: sc.family.kind.isText() && slices.Contains(headers, acceptGzip[0]),
	}
}

// requests are unconditional: ETags are known only once a server has answered.
func (sc scenario) requests() []request {
	var requests []request
	if sc.visit == nil {
		for id := range sc.urls {
			requests = append(requests, sc.request(id, sc.headers))
		}
		return requests
	}
	for i := range 2 * sc.urls {
		requests = append(requests, sc.visit(sc, visit{answer: i % sc.urls, again: i >= sc.urls}))
	}
	return requests
}

// countEntries is how many responses a cache needs in order to answer the requests.
func countEntries(requests []request) int64 {
	entries := map[resource]bool{}
	for _, r := range requests {
		for _, part := range r.resource.parts() {
			entries[part] = true
		}
	}
	return int64(len(entries))
}
