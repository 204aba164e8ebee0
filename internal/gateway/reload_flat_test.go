//go:build linux

package gateway_test

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/engine"
)

var reloads = flag.Int("reloads", 60, "how many reloads must leave the process as it was")

// Not parallel: it measures the process.
func TestReloadsLeaveNothingBehind(t *testing.T) {
	origin := serveOrigin(t, http1, shop("shop")).URL
	// Enough rules that a middleware which stays in memory is noticed.
	var ballast strings.Builder
	for i := range 10 {
		ballast.WriteString(ruleFor(fmt.Sprint("/ballast/", i), "tags: ["+strings.Repeat("t", 200)+"]"))
	}
	file := func(i int) string {
		return strings.Replace(shopSection, "1h", fmt.Sprint(1000+i, "s"), 1) + "rules:\n" + ballast.String() + ruleFor("/kept/", "") +
			ruleFor(fmt.Sprint("/r", i), fmt.Sprintf("origin: %s/base%d", origin, i))
	}
	g := startReloadable(t, http1, origin, file(0))
	conn, done := g.dial(), 0
	type usage struct{ heap, goroutines, files, spaces, budgets, labels int }
	after := func(n int) (u usage) {
		for range n {
			done++
			g.reload(file(done))
			// Each entry that stays was stored by another middleware.
			for _, path := range []string{fmt.Sprint("/kept/", done), fmt.Sprint("/r", done), "/graphql?query=" + strings.ReplaceAll(productQuery, " ", "+")} {
				equal(t, path, conn.ask(head("GET", path)).Header.Get("X-Cache"), "MISS")
			}
			conn.SetDeadline(time.Now().Add(patience))
		}
		runtime.GC()
		runtime.GC() // for the pools
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		files, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		stats := g.Stats()
		u = usage{heap: int(memory.HeapAlloc) - int(stats.Spaces["http"].Bytes), goroutines: runtime.NumGoroutine(), files: len(files), labels: len(stats.Spaces) + len(stats.Routes) + len(stats.Operations)}
		u.spaces, u.budgets = g.Holdings()
		equal(t, "the misses so far", stats.Spaces["http"].Answers[engine.Miss], int64(3*done))
		return u
	}
	before, now := after(20), after(*reloads)
	t.Logf("before %+v; after %d reloads %+v", before, *reloads, now)
	if now.heap > before.heap+1<<20 || now.goroutines > before.goroutines+8 || now.files > before.files+8 ||
		now.spaces != before.spaces || now.budgets > before.budgets+2 || now.labels != before.labels {
		t.Error("something has grown")
	}
}
