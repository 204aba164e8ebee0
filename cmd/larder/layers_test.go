package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/parallel"
	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store/storeurl"
)

var changes = flag.Int("changes", 20, "how many products TestAWebhookReachesEveryLayer changes")

const layersFile = `
origin: %s
store: %s
origin_timeout: 10s
rules:
  - {path: "/products/{id}", scope: public, max_age: 24h, edge_max_age: 24h}
webhooks:
  - {path: /hooks/shop, kind: shopify, secret: hush, events: {products/update: ["product:{id}"]}}
edge:
  - {kind: varnish, url: %q}
`

// slowest bounds each of a loader's delay, a page's pause halfway, and a response's way from a gateway to Varnish.
const slowest = 100 * time.Millisecond

func dawdle() { time.Sleep(rand.N(slowest)) }

// layers are Varnish in front of two gateways in front of an application, on one Redis.
type layers struct {
	t           *testing.T
	client      *http.Client
	varnish     string
	gateways    [2]*server
	application string
	// prices are the database.
	prices []atomic.Int64
	// purgesFail has Varnish seem to answer purges with a 503.
	purgesFail atomic.Bool
}

func startLayers(t *testing.T, products int) *layers {
	l := &layers{t: t, prices: make([]atomic.Int64, products), client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	t.Cleanup(l.client.CloseIdleConnections)
	redis := testserver.StartRedis(t)
	l.startApplication(redis.URL)

	var links []string
	var addresses [2]atomic.Value
	for i := range l.gateways {
		links = append(links, l.relay(func() string { return addresses[i].Load().(string) }, func(r *http.Response) error {
			if r.Request.Method == http.MethodGet {
				dawdle() // the gateway has granted it by now, so a purge can overtake it
			}
			return nil
		}))
	}
	l.varnish = testserver.Varnish(t, links...).URL
	purges := l.relay(func() string {
		if l.purgesFail.Load() {
			return ""
		}
		return l.varnish
	}, nil)

	file := filepath.Join(t.TempDir(), "larder.yaml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, layersFile, l.application, redis.URL, purges), 0o600))
	for i := range l.gateways {
		g := serve(t, "--config "+file)
		l.gateways[i] = g
		addresses[i].Store(g.url)
		go func() {
			for g.log.Scan() { // or it would block on its log
			}
		}()
	}
	// The first purge is of everything, and a new ledger's first invalidation waits two seconds.
	must(t, l.change(0))
	testserver.Await(t, "the first purges", func() error {
		if _, stats := l.purger(); stats.Calls < 3 || stats.Pending > 0 {
			return fmt.Errorf("%+v", stats)
		}
		return nil
	})
	return l
}

func (l *layers) startApplication(storeURL string) {
	t := l.t
	shared, err := storeurl.Open(t.Context(), storeURL)
	must(t, err)
	cache, err := larder.New(larder.Config{Store: shared, Deploy: "test", Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(cache.Close(), shared.Close())) })
	day := larder.Policy{MaxAge: 24 * time.Hour}
	price := larder.Define(cache, "price", day, func(ctx context.Context, id int) (int64, error) {
		larder.Tag(ctx, "product:"+strconv.Itoa(id))
		defer dawdle() // after the read, so that what it returns may be old
		return l.prices[id].Load(), nil
	})
	mux := http.NewServeMux()
	mux.HandleFunc("/products/{id}", func(w http.ResponseWriter, r *http.Request) {
		id, _ := strconv.Atoi(r.PathValue("id"))
		result, err := price.Get(r.Context(), id)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		larder.SetPolicy(r.Context(), day)
		dawdle()
		fmt.Fprint(w, result.Value)
	})
	pages, err := httpcache.New(cache, httpcache.Config{})
	must(t, err)
	l.application = serveOrigin(t, pages.Handler(mux).ServeHTTP)
}

// relay starts a proxy to an address, which answers 503 while that is empty.
func (l *layers) relay(address func() string, hold func(*http.Response) error) string {
	proxy := &httputil.ReverseProxy{
		Transport: l.client.Transport, ModifyResponse: hold,
		Rewrite: func(r *httputil.ProxyRequest) {
			to, _ := url.Parse(address())
			r.Out.URL.Scheme, r.Out.URL.Host = to.Scheme, to.Host
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusServiceUnavailable) },
	}
	relay := httptest.NewServer(proxy)
	l.t.Cleanup(relay.Close)
	return relay.URL
}

// read returns a product's price at one layer. If Varnish had it, object says which of its copies that was.
func (l *layers) read(layer string, id int) (price int64, object string, err error) {
	request, _ := http.NewRequest(http.MethodGet, layer+"/products/"+strconv.Itoa(id), nil)
	request.Host = "shop.example"
	response, err := l.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	_, object, _ = strings.Cut(response.Header.Get("X-Varnish"), " ")
	if layer == l.varnish && response.Header.Get("Xkey") != "" {
		return 0, "", errors.New("the tags reached a browser")
	}
	price, err = strconv.ParseInt(string(body), 10, 64)
	return price, object, err
}

// held waits until Varnish holds a product at its price, and returns which copy that is.
func (l *layers) held(id int) (object string, err error) {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		var price int64
		if price, object, err = l.read(l.varnish, id); err == nil && object != "" && price == l.prices[id].Load() {
			return object, nil
		}
	}
	return "", fmt.Errorf("Varnish does not come to hold product %d at its price: %w", id, err)
}

// change raises a price and delivers its webhook, through Varnish.
func (l *layers) change(id int) error {
	l.prices[id].Add(1)
	payload := fmt.Sprintf(`{"id": %d}`, id)
	mac := hmac.New(sha256.New, []byte("hush"))
	mac.Write([]byte(payload))
	request, _ := http.NewRequest(http.MethodPost, l.varnish+"/hooks/shop", strings.NewReader(payload))
	request.Header = http.Header{"X-Shopify-Topic": {"products/update"}, "X-Shopify-Hmac-Sha256": {base64.StdEncoding.EncodeToString(mac.Sum(nil))}}
	response, err := l.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		return fmt.Errorf("the webhook got %s: %s", response.Status, body)
	}
	return nil
}

// purger returns the gateway that purges Varnish, if one does.
func (l *layers) purger() (*server, larder.EdgeStats) {
	for _, g := range l.gateways {
		var stats struct{ Edges []larder.EdgeStats }
		must(l.t, json.NewDecoder(get(l.t, g.admin+"/v1/stats", "").Body).Decode(&stats))
		if stats.Edges[0].Purging {
			return g, stats.Edges[0]
		}
	}
	return nil, larder.EdgeStats{}
}

// A trial is one product, whose price changes twice. The second webhook comes while the layers refill after the first.
type trial struct {
	// sent is when the second was sent. shown is when Varnish first gave its price after last giving an older one.
	mu          sync.Mutex
	sent, shown time.Time
	reads       int
	// relapsed is set if Varnish gave an old price after the new one.
	relapsed bool
}

func (l *layers) try(id int, trial *trial) error {
	if _, err := l.held(id); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(l.t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for range 2 {
		readers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				price, _, err := l.read(l.varnish, id)
				if err != nil {
					l.t.Errorf("product %d: %v", id, err)
				}
				trial.saw(price == 2)
			}
		})
	}

	if err := l.change(id); err != nil {
		return err
	}
	time.Sleep(rand.N(3 * slowest))
	trial.sent = time.Now()
	if err := l.change(id); err != nil {
		return err
	}
	for _, layer := range []string{l.gateways[id%2].url, l.gateways[1-id%2].url, l.application} {
		if price, _, err := l.read(layer, id); price != 2 {
			return fmt.Errorf("after its webhook was answered, product %d costs %d at %s: %w", id, price, layer, err)
		}
	}
	_, err := l.held(id)
	time.Sleep(5 * slowest) // for an old response that is still on its way to show itself
	if err == nil {
		_, err = l.held(id)
	}
	return err
}

func (trial *trial) saw(current bool) {
	trial.mu.Lock()
	defer trial.mu.Unlock()
	switch trial.reads++; {
	case !current:
		trial.relapsed, trial.shown = trial.relapsed || !trial.shown.IsZero(), time.Time{}
	case trial.shown.IsZero():
		trial.shown = time.Now()
	}
}

func TestAWebhookReachesEveryLayer(t *testing.T) {
	t.Parallel()
	const unrelated, firstChanged = 1, 2
	l := startLayers(t, firstChanged+*changes)
	before, err := l.held(unrelated)
	must(t, err)

	trials := make([]trial, *changes)
	parallel.Each(len(trials), 10, func(i int) {
		if err := l.try(firstChanged+i, &trials[i]); err != nil {
			t.Error(err)
		}
	})
	var took []time.Duration
	reads, relapses := 0, 0
	for i := range trials {
		if price, _, err := l.read(l.varnish, firstChanged+i); price != 2 {
			t.Errorf("in the end product %d costs %d: %v", firstChanged+i, price, err)
		}
		if reads += trials[i].reads; trials[i].relapsed {
			relapses++
		}
		if trials[i].shown.IsZero() {
			trials[i].shown = time.Now()
		}
		took = append(took, trials[i].shown.Sub(trials[i].sent).Round(time.Millisecond))
	}
	if after, err := l.held(unrelated); after != before {
		t.Errorf("Varnish had the unrelated product as %s, and now as %s: %v", before, after, err)
	}
	slices.Sort(took)
	t.Logf("MEASURED %d changes under %d reads: Varnish shows the price for good after %v, %v at p99, %v at most; %d times an old one came in between",
		len(took), reads, took[len(took)/2], took[len(took)*99/100], took[len(took)-1], relapses)
}

func TestKillingThePurgingGatewayLosesNoPurge(t *testing.T) {
	t.Parallel()
	const unrelated, firstChanged, products = 1, 2, 12
	l := startLayers(t, products)
	copies := make([]string, products)
	parallel.Each(products, products, func(id int) { copies[id], _ = l.held(id) })

	l.purgesFail.Store(true)
	for id := firstChanged; id < products; id++ {
		must(t, l.change(id))
	}
	doomed, _ := l.purger()
	testserver.Await(t, "failed purges", func() error {
		if _, stats := l.purger(); stats.Failures == 0 || stats.Pending < products-firstChanged || !strings.Contains(stats.Error, "503") {
			return fmt.Errorf("%+v", stats)
		}
		return nil
	})
	must(t, doomed.Process.Kill())
	if price, _, err := l.read(l.varnish, firstChanged); price != 0 || err != nil {
		t.Fatalf("before any purge the price is %d: %v", price, err)
	}
	l.purgesFail.Store(false)

	parallel.Each(products-unrelated, products, func(i int) {
		id := unrelated + i
		if object, err := l.held(id); err != nil || (object == copies[id]) != (id == unrelated) {
			t.Errorf("Varnish had product %d as %s, and now as %s: %v", id, copies[id], object, err)
		}
	})
}
