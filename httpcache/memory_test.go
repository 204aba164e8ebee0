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
			if held := r.cache.Stats().Hits * int64(len(plain)); held == 0 || held > budget {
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
