package demo

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/larder-cache/larder"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs a demo, whose gateway must have nothing to warn of.
func start(t *testing.T, config Config) *Demo {
	var warnings strings.Builder
	d, err := Listen(config, slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn})))
	must(t, err)
	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	done := make(chan error)
	go func() { done <- d.Serve(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-done; err != nil || warnings.Len() > 0 {
			t.Errorf("the demo ended with %v:\n%s", err, &warnings)
		}
	})
	return d
}

// A recorder keeps the X-Cache and the body of the last answer.
type recorder struct {
	http.RoundTripper
	label, body string
}

func (r *recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	r.label, r.body, response.Body = response.Header.Get("X-Cache"), string(body), http.NoBody
	return response, err
}

func (d *Demo) ask(t *testing.T, c call) (label, body string) {
	t.Helper()
	last := &recorder{RoundTripper: d.client.Transport}
	must(t, c.do(t.Context(), &http.Client{Transport: last}))
	return last.label, last.body
}

func TestTrafficHitsEverywhereButTheSplitRoute(t *testing.T) {
	d := start(t, Config{})
	visitors, hits, calls := newTraffic(d.Gateway, d.Shop, 1), map[string]int{}, map[string]int{}
	for range 400 { // which keeps the misses inside one period's budget
		next := visitors.next()
		kind := next.method + " " + strings.Split(next.url, "/")[3]
		calls[kind]++
		if label, _ := d.ask(t, next); label == "HIT" || label == "STALE" {
			hits[kind]++
		}
	}
	for _, kind := range []string{"GET products", "GET stock", "GET cart", "POST graphql"} {
		if hits[kind] <= calls[kind]/2 {
			t.Errorf("%s: %d hits in %d calls", kind, hits[kind], calls[kind])
		}
	}
	if hits["GET offers"] > 0 || calls["GET offers"] == 0 || calls["POST products"] == 0 {
		t.Errorf("hits are %v, of %v", hits, calls)
	}
}

func TestSplitRouteEarnsAdvice(t *testing.T) {
	d := start(t, Config{})
	for visitors, offers := newTraffic(d.Gateway, d.Shop, 1), 0; offers < 100; {
		if next := visitors.next(); strings.HasSuffix(next.url, "/offers") {
			d.ask(t, next)
			offers++
		}
	}
	_, body := d.ask(t, call{method: "GET", url: d.Dashboard + "/v1/stats"})
	var stats larder.Stats
	must(t, json.Unmarshal([]byte(body), &stats))
	if advice := stats.Advice; len(advice) != 1 || advice[0].Kind != "split-key" || !strings.Contains(advice[0].Text, "visit") {
		t.Errorf("the advice is %+v", advice)
	}
}

func TestSeedDecidesTheTraffic(t *testing.T) {
	calls := func(seed uint64) (all []call) {
		for visitors := newTraffic("", "", seed); len(all) < 100; {
			all = append(all, visitors.next())
		}
		return all
	}
	if first := calls(1); !reflect.DeepEqual(first, calls(1)) || reflect.DeepEqual(first, calls(2)) {
		t.Error("the calls do not follow the seed")
	}
}

func TestPriceChangeReachesGraphQLAndCartsStayApart(t *testing.T) {
	d := start(t, Config{})
	expect := func(c call, wantLabel, wantBody string) {
		t.Helper()
		if label, body := d.ask(t, c); label != wantLabel || !strings.Contains(body, wantBody) {
			t.Errorf("%s: got %s %s; want %s %s", c.url, label, body, wantLabel, wantBody)
		}
	}
	query := newTraffic(d.Gateway, d.Shop, 1).query(`{"query": "{ p: product(id: 1) { ...F ... { name } } } fragment F on Product { price }"}`)
	expect(query, "MISS", `{"p":{"name":"Wild plums","price":1100}}`)
	expect(query, "HIT", `"price":1100`)
	expect(call{method: "POST", url: d.Shop + "/products/1/price?price=7"}, "", "delivered")
	expect(query, "MISS", `"price":7`)

	for _, label := range []string{"MISS", "HIT"} {
		for _, name := range shoppers[:2] {
			expect(call{method: "GET", url: d.Gateway + "/cart", header: http.Header{"Authorization": {"Bearer " + name}}}, label, name)
		}
	}
}

func TestShopRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // time stands still, so the limit never refills
		api := newShop(0, nil).handler()
		status := func(request string) int {
			method, target, _ := strings.Cut(request, " ")
			w := httptest.NewRecorder()
			api.ServeHTTP(w, httptest.NewRequest(method, target, strings.NewReader(`{"query": "{ nothing }"}`)))
			return w.Code
		}
		for request, want := range map[string]int{
			"GET /products/1000": 404, "GET /products/07": 404, "GET /cart": 401, "POST /products/1/price?price=-1": 400, "POST /graphql": 400,
		} {
			if got := status(request); got != want {
				t.Errorf("%s: got %d; want %d", request, got, want)
			}
		}
		for range 200 {
			status("GET /offers")
		}
		if got := status("GET /offers"); got != http.StatusTooManyRequests {
			t.Errorf("past the limit, got %d", got)
		}
	})
}

func TestTakenPortIsReplaced(t *testing.T) {
	taken, err := net.Listen("tcp", loopback(0))
	must(t, err)
	defer taken.Close()
	port := uint16(taken.Addr().(*net.TCPAddr).Port)
	if d := start(t, Config{ListenPort: port, AdminPort: port}); d.Gateway == d.Dashboard || d.Gateway == "http://"+loopback(port) {
		t.Errorf("the gateway is at %s, and the dashboard at %s", d.Gateway, d.Dashboard)
	}

	// Linux gives out ports at random, so another process is most unlikely to get this one meanwhile.
	must(t, taken.Close())
	if got := freeAddresses(port, port); got[0] != loopback(port) || got[1] != loopback(0) {
		t.Errorf("a free port, asked for twice, gives %q", got)
	}
}
