package httpcache_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	for range 2 { // the second empties the pools
		runtime.GC()
	}
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestDistinctURLsStayInBudget(t *testing.T) {
	const budget, urls = 1 << 20, 6000
	body := text("a", 1000)
	for name, header := range map[string]func(target string) []string{
		"untagged": func(string) []string { return lines(minute) },
		"tagged":   func(target string) []string { return lines(minute, "Cache-Tag: all, a"+target+", b"+target) },
		"varying":  func(string) []string { return lines(minute, "Vary: Accept") },
		"no-store": func(string) []string { return lines("Cache-Control: no-store") },
	} {
		before := liveHeap()
		setup{memory: budget}.sub(t, name, func(r *rig) {
			handler := r.middleware.Handler(http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
				respond(w, 200, body, header(q.RequestURI)...)
			}))
			c := r.client("GET", "/")
			for i := range urls {
				c.request.URL.Path, c.request.Method = fmt.Sprint("/items/", i), "GET"
				c.request.RequestURI, c.live, c.body = c.request.URL.Path, http.Header{}, c.body[:0]
				handler.ServeHTTP(c, c.request)
				if i%4 == 0 {
					c.request.Method = "PUT"
					handler.ServeHTTP(c, c.request)
				}
			}
			advance(0)
			stats := r.cache.Stats()
			if used := stats.Bytes + stats.OverheadBytes + stats.InFlightBytes; used > budget || (stats.Bytes > budget/2) == (name == "no-store") {
				r.Errorf("%d bytes are counted, %d of them in entries, of a budget of %d", used, stats.Bytes, budget)
			}
			if grown := liveHeap() - before; grown > budget*5/4 {
				r.Errorf("the heap grew by %d bytes with a budget of %d", grown, budget)
			}
		})
	}
}

func TestBodiesInFlightStayInBudget(t *testing.T) {
	const budget = 1 << 20
	body := large[:200<<10]
	for name, header := range map[string][]string{"declared": {minute, length(len(body))}, "undeclared": {minute}} {
		setup{memory: budget}.sub(t, name, func(r *rig) {
			var clients []*client
			var turns []*turn
			for i := range 12 {
				clients = append(clients, r.get(fmt.Sprint("/", i)))
				turns = append(turns, r.turn().head(200, header...))
			}
			for _, o := range turns {
				o.write(body[:len(body)-1])
				if n := r.cache.Stats().InFlightBytes; n > budget/2 {
					r.Fatalf("%d bytes are in flight", n)
				}
			}
			advance(streamDelay)
			for i, o := range turns {
				o.write(body[len(body)-1:]).end()
				if string(clients[i].complete().body) != body {
					r.Errorf("client %d got %s", i, brief(clients[i].body))
				}
			}
			clients[len(clients)-1].says("detail=memory-full")
			r.get("/0").is("HIT", 200, body)
		})
	}
}

func TestBodyHeldByASlowClientStaysCounted(t *testing.T) {
	usual.run(t, func(r *rig) {
		body := large[:200<<10]
		r.store("/", body, minute, tagged)
		slow := r.getStalled("/")
		r.invalidate("t")
		r.store("/", "v2", minute)
		if n := r.cache.Stats().InFlightBytes; n < int64(len(body)) {
			r.Errorf("%d bytes are in flight while a client holds %d", n, len(body))
		}
		slow.resume().is("HIT", 200, body)
	})
}

// A sink is a client that keeps nothing, so that the heap shows only what the cache holds.
type sink struct{ *client }

func (sink) Write(p []byte) (int, error) { return len(p), nil }

func TestStreamsBeyondTheBudgetHoldLittleMemory(t *testing.T) {
	const budget, streams, allowance = 1 << 20, 40, 96 << 10
	setup{memory: budget}.run(t, func(r *rig) {
		before := liveHeap()
		var turns []*turn
		for i := range streams {
			c := r.client("GET", fmt.Sprint("/", i))
			go r.handler.ServeHTTP(sink{c}, c.request)
			turns = append(turns, r.turn().stream("", minute).write(large[:600<<10]))
		}
		if grown := liveHeap() - before; grown > budget+streams*allowance {
			r.Errorf("%d streams hold %d bytes", streams, grown)
		}
		for _, o := range turns {
			o.end()
		}
	})
}

func TestBodyIsCountedOnceHoweverOftenItIsRevalidated(t *testing.T) {
	usual.run(t, func(r *rig) {
		body, header := large[:200<<10], []string{"Cache-Control: no-cache", `Etag: "1"`, tagged}
		r.store("/", body, header...)
		r.answer(304, "", header...)
		var slow []*client
		for range 5 {
			slow = append(slow, r.getStalled("/"))
		}
		r.invalidate("t")
		r.store("/", "v2", minute)
		if n := r.cache.Stats().InFlightBytes; n < int64(len(body)) || n > 2*int64(len(body)) {
			r.Errorf("%d bytes are in flight while five clients hold one body of %d", n, len(body))
		}
		for _, c := range slow {
			c.resume().is("MISS", 200, body)
		}
	})
}

func TestDecodedBodiesHeldBySlowClientsStayInTheBudget(t *testing.T) {
	const budget, clients = 8 << 20, 30
	plain := strings.Repeat("compressible ", 80<<10)
	zipped := encode(t, "gzip", plain)
	setup{memory: budget}.run(t, func(r *rig) {
		r.serve(func(w http.ResponseWriter, q *http.Request) {
			if q.Header.Get("Accept-Encoding") == "" {
				respond(w, 200, plain, minute, plainText, length(len(plain)))
			} else {
				respond(w, 200, zipped, minute, plainText, "Content-Encoding: gzip")
			}
		})
		var slow []*client
		for i := range clients {
			r.get(fmt.Sprint("/", i), "Accept-Encoding: gzip").complete()
			slow = append(slow, r.getStalled(fmt.Sprint("/", i)))
		}
		if held := r.cache.Stats().Hits * int64(len(plain)); held == 0 || held > budget+int64(len(plain)) {
			r.Errorf("slow clients hold %d decoded bytes", held)
		}
		for _, c := range slow[clients/2:] {
			c.resume().is("BYPASS", 200, plain)
		}
		for _, c := range slow[:clients/2] {
			c.resume().complete()
		}
	})
}
