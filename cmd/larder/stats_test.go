package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/reasons"
)

func TestAccessLogOnStandardOutputSurvivesItsReader(t *testing.T) {
	t.Parallel()
	s := &server{t: t, Cmd: command(t, "serve --access-log - --origin "+serveOrigin(t, func(http.ResponseWriter, *http.Request) {}))}
	stdout, err := s.StdoutPipe()
	must(t, err)
	stderr, err := s.StderrPipe()
	must(t, err)
	must(t, s.Start())
	t.Cleanup(func() { _ = s.Wait() })
	s.log = bufio.NewScanner(stderr)
	url := s.awaitLog(`msg=serving url=(\S+)`)[1]

	get(t, url+"/first", "")
	var line struct{ Path string }
	if err := json.NewDecoder(stdout).Decode(&line); err != nil || line.Path != "/first" {
		t.Fatalf("the line has %+v, %v", line, err)
	}
	must(t, stdout.Close())
	get(t, url, "")
	s.awaitLog("lines of the access log were dropped")
	if response := get(t, url, ""); response.StatusCode != 200 {
		t.Errorf("the status is %d", response.StatusCode)
	}
}

func TestSummary(t *testing.T) {
	products := larder.Counts{
		Hits: 9500, MemoryHits: 9400, StoreHits: 100, Misses: 480, Stale: 20, Loads: 500, LoadErrors: 2, LoadTime: 40 * time.Second,
		Reasons: map[string]int64{"cold": 480, "new-code": 20}, Entries: 480, Bytes: 3 << 20,
	}
	got := summarise(&larder.Stats{
		Counts: products, Uptime: time.Hour + time.Millisecond, MemoryBudget: 256 << 20, Invalidations: 3,
		Queries:    map[string]larder.Counts{"http": products, "unused": {}},
		Routes:     map[string]larder.Counts{"/products/{id}": products, "/unused": {}},
		Operations: map[string]larder.Counts{"\x1b[2JTea\t": {Hits: 1}},
		Ledger:     larder.LedgerStats{State: "leased"},
		Budgets:    []larder.BudgetStats{{Name: "api.test", Limit: 5000, Left: 12, Running: 1}},
		Edges:      []larder.EdgeStats{{Name: "varnish", Pending: 4, Lag: 1500 * time.Millisecond, Calls: 9}},
		Advice:     []larder.Advice{{Subject: "/products/{id}", Text: "Do less."}},
	})
	cold, _ := reasons.Of("cold")
	want := `Uptime         1h0m0s
Reads          10,000, 95.0% of them hits
Hits           9,400 from memory, 100 from the store
Others         480 missed, 20 stale, 0 bypassed, 0 fell back, 0 failed
Loads          500 made, 2 failed, mean time 80ms
Memory         3.0 MiB of 256 MiB, entries: 480
Invalidations  3 hard, 0 soft
Store          leased, 0 errors, 0 tags unsent

ROUTE           READS   HIT%   MISS  STALE  BYPASS  TOP REASON  LOADS  FAILED  MEAN  ENTRIES  SIZE
/products/{id}  10,000  95.0%  480   20     0       cold        500    2       80ms  480      3.0 MiB

OPERATION  READS  HIT%    MISS  STALE  BYPASS  TOP REASON
�[2JTea�   1      100.0%  0     0      0       -

NOT A HIT  READS  WHY
cold       480    ` + cold + `
new-code   20     -

BUDGET    LEFT         RUNNING  WAITING  PAUSED
api.test  12 of 5,000  1        0        -

CDN      PENDING  LAG   CALLS  FAILED  ERROR
varnish  4        1.5s  9      0       -

ADVICE
- /products/{id}: Do less.`
	if got != want {
		t.Errorf("the summary is\n%s\nwant\n%s", got, want)
	}

	many := map[string]larder.Counts{}
	for i := range maxRows + 3 {
		many[fmt.Sprint("q", i)] = larder.Counts{Hits: int64(i + 1)}
	}
	if got := summarise(&larder.Stats{Queries: many}); !strings.HasSuffix(got, "and 3 more, which --json has") || strings.Contains(got, "q2 ") {
		t.Errorf("the summary of many is\n%s", got)
	}
}
