package httpcache_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/hit"
)

// rawRequest is a request as the gateway's listener makes it, without a URL.
func rawRequest(method, target string, header ...string) *http.Request {
	q := &http.Request{Method: method, RequestURI: target, Host: "example.com", Header: http.Header{}}
	addLines(q.Header, header)
	return q
}

var hitRequests = [][]string{
	nil,
	{"Accept-Encoding: gzip, deflate, br;q=0.9, zstd;q=0.5"},
	{"Accept-Language: en-US,en;q=0.9", "Cache-Control: Max-Age=0", "Connection: keep-alive"},
	{"Cookie: _ga=1; session=2", "X-Forwarded-For: 192.0.2.1"},
	{"Forwarded: for=192.0.2.1;proto=https", "X-Forwarded-Host: site.test"},
	{`If-None-Match: "1"`},
	{`If-None-Match: "0", "1~larder-gzip"`, "Accept-Encoding: gzip"},
	{"If-Modified-Since: " + date(0)},
	{"Range: bytes=10-19", `If-Range: "1"`},
	{"Range: bytes=9999-"},
}

var hitResponse = lines(shared, plainText, `Etag: "1"`, "Last-Modified: "+date(-time.Hour), "Vary: Accept-Language", "Link: </a>", "Link: </b>")

func TestRawHitEqualsTheHandlersHit(t *testing.T) {
	for _, header := range hitRequests {
		for _, method := range []string{"GET", "HEAD"} {
			usual.sub(t, fmt.Sprint(method, header), func(r *rig) {
				r.answer(200, page, hitResponse...)
				r.get("/a?b", header...)
				want := r.do(method, "/a?b", header...).has("X-Cache: HIT")
				q := rawRequest(method, "/a?b", header...)
				raw, ok := hit.Of(r.middleware)(q, nil)
				if !ok {
					r.Fatal("it is not a hit")
				}
				got, err := http.ReadResponse(bufio.NewReader(io.MultiReader(bytes.NewReader(raw.Head), bytes.NewReader(raw.Body))), q)
				if err != nil {
					r.Fatal(err)
				}
				if got.StatusCode != want.status || !reflect.DeepEqual(got.Header, want.header) || !bytes.Equal(raw.Body, want.body) {
					r.Errorf("got %s%s\nwant %d %v %s", raw.Head, brief(raw.Body), want.status, want.header, brief(want.body))
				}
			})
		}
	}
}

func TestRawHitIsOnlyEverFresh(t *testing.T) {
	usual.run(t, func(r *rig) {
		hits := func(want bool, method, target string, header ...string) {
			r.Helper()
			if _, ok := hit.Of(r.middleware)(rawRequest(method, target, header...), nil); ok != want {
				r.Errorf("%s %s %v: hit is %v", method, target, header, ok)
			}
		}
		for _, target := range []string{"/", "/hard", "/soft"} {
			r.store(target, "v1", revalidating)
			hits(true, "GET", target)
		}
		r.invalidate(r.urlTag("/hard"))
		r.expire(r.urlTag("/soft"))
		hits(false, "GET", "/hard")
		hits(false, "GET", "/soft")
		hits(false, "GET", "/absent")
		hits(false, "POST", "/")
		hits(false, "GET", "/", "Cookie: session=1")
		hits(false, "GET", "/", "Upgrade: websocket")
		advance(time.Minute)
		hits(false, "GET", "/")
		if stats := r.cache.Stats(); stats.Hits != 3 || stats.Misses != 3 {
			r.Errorf("the counts are %+v, want 3 hits and 3 misses", stats.Counts)
		}
	})
}

func TestRawHitKeepsALargeBodyCountedUntilDone(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", large, minute, tagged)
		raw, _ := hit.Of(r.middleware)(rawRequest("GET", "/"), nil)
		r.invalidate("t")
		r.store("/", "v2", minute)
		if n := r.cache.Stats().InFlightBytes; n < int64(len(large)) {
			r.Errorf("%d bytes are in flight", n)
		}
		raw.Done()
	})
}

func TestRawHitDoesNotAllocate(t *testing.T) {
	for _, header := range hitRequests {
		usual.sub(t, fmt.Sprint(header), func(r *rig) {
			r.answer(200, page, hitResponse...)
			r.get("/a?b", header...)
			answer, q, buffer := hit.Of(r.middleware), rawRequest("GET", "/a?b", header...), make([]byte, 0, 4096)
			// The average is rounded down, which leaves out the memory's occasional housekeeping.
			allocations := testing.AllocsPerRun(200, func() {
				if _, ok := answer(q, buffer); !ok {
					r.Fatal("it is not a hit")
				}
			})
			if allocations != 0 {
				r.Errorf("a hit allocates %v times", allocations)
			}
		})
	}
}
