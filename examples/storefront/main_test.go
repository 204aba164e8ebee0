package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/examples/storefront/standin"
	"github.com/larder-cache/larder/store/storeurl"
)

func TestMain(m *testing.M) {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// upstream is the stand-in, with its calls counted.
type upstream struct {
	url               string
	commerce, reviews atomic.Int64
	reviewsDown       atomic.Bool
}

func newUpstream(t *testing.T) *upstream {
	u, apis := &upstream{}, standin.New(schema)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/graphql" {
			u.commerce.Add(1)
		} else if u.reviews.Add(1); u.reviewsDown.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		apis.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	u.url = server.URL
	return u
}

func (u *upstream) wantCalls(t *testing.T, commerce, reviews int64) {
	t.Helper()
	if c, r := u.commerce.Load(), u.reviews.Load(); c != commerce || r != reviews {
		t.Fatalf("the APIs had %d and %d calls, want %d and %d", c, r, commerce, reviews)
	}
}

type shop struct {
	url  string
	stop func()
}

func (u *upstream) start(t *testing.T, store, deploy string) shop {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- run(ctx, listener, settings{u.url + "/graphql", u.url + "/reviews", store, deploy}) }()
	s := shop{"http://" + listener.Addr().String(), sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})}
	t.Cleanup(s.stop)
	return s
}

// A visitor has connections and cookies of its own.
type visitor struct {
	t        *testing.T
	client   *http.Client
	language string
}

func (s shop) visitor(t *testing.T, language string) visitor {
	jar, err := cookiejar.New(nil)
	must(t, err)
	// Every deploy has one host name, as behind a load balancer.
	transport := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(s.url, "http://"))
	}}
	t.Cleanup(transport.CloseIdleConnections)
	return visitor{t, &http.Client{Jar: jar, Transport: transport}, language}
}

type page struct {
	*http.Response
	t    *testing.T
	body string
}

func (v visitor) do(method, path, body string, header ...string) page {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, "http://localhost"+path, strings.NewReader(body))
	must(v.t, err)
	request.Header.Set("Accept-Language", v.language)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := v.client.Do(request)
	must(v.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(v.t, err)
	return page{response, v.t, string(text)}
}

func (v visitor) get(path string, header ...string) page { return v.do("GET", path, "", header...) }

func (v visitor) add(product string) page { return v.do("POST", "/cart/products/"+product, "") }

func (v visitor) name(name string) page {
	return v.do("POST", "/cart/name", "name="+url.QueryEscape(name), "Content-Type", "application/x-www-form-urlencoded")
}

// is checks the status, X-Cache unless that is empty, and parts of the body.
func (p page) is(status int, xCache string, parts ...string) page {
	p.t.Helper()
	if p.StatusCode != status || (xCache != "" && p.Header.Get("X-Cache") != xCache) {
		p.t.Fatalf("%s: %s, %s; want %d, %s\n%s", p.Request.URL.Path, p.Status, p.Header.Get("Cache-Status"), status, xCache, p.body)
	}
	for _, part := range parts {
		if !strings.Contains(p.body, part) {
			p.t.Fatalf("%s lacks %q:\n%s", p.Request.URL.Path, part, p.body)
		}
	}
	return p
}

func TestPagesAndCallsAreCachedForEachLanguage(t *testing.T) {
	u := newUpstream(t)
	s := u.start(t, "", "")
	s.visitor(t, "en").get("/products/1").is(200, "MISS", `lang="en"`, "Black tea", "Good with milk", "Cart: empty")
	s.visitor(t, "fr").get("/products/1?utm_source=mail&x=1").is(200, "HIT", "Black tea")
	u.wantCalls(t, 1, 1)

	s.visitor(t, "de").get("/products/1").is(200, "MISS", `lang="de"`, "Schwarztee", "Bewertungen", "Warenkorb: leer")
	german := s.visitor(t, "fr, de-AT;q=0.8, en;q=0.5").get("/products/1").is(200, "HIT", "Schwarztee")
	u.wantCalls(t, 2, 1) // both languages' pages are made of one answer with the reviews
	if vary := german.Header.Get("Vary"); !strings.Contains(vary, "Accept-Language") {
		t.Errorf("Vary is %q", vary)
	}
}

func TestACartChangesOnlyItsFragment(t *testing.T) {
	u := newUpstream(t)
	ann := u.start(t, "", "").visitor(t, "en")
	if cookies := ann.get("/products/1").is(200, "MISS").Cookies(); len(cookies) > 0 {
		t.Fatalf("a page set %v", cookies)
	}
	ann.add("1").is(200, "HIT", "Cart: Black tea<")
	u.wantCalls(t, 3, 1) // the product, the mutation and the cart
	ann.get("/visitor").is(200, "HIT", "Cart: Black tea<")
	ann.add("1").is(200, "HIT", "Cart: Black tea, Black tea<")
	u.wantCalls(t, 5, 1)

	for _, path := range []string{"/products/1", "/visitor"} {
		if control := ann.get(path).Header.Get("Cache-Control"); !strings.Contains(control, "private") {
			t.Errorf("%s has a cart, and Cache-Control: %s", path, control)
		}
	}
}

func TestNoCartOrNameReachesAnotherVisitor(t *testing.T) {
	s := newUpstream(t).start(t, "", "")
	var visits sync.WaitGroup
	for n := range 9 {
		visits.Go(func() {
			t.Run(fmt.Sprint("visitor ", n), func(t *testing.T) {
				v, name, cart := s.visitor(t, "en"), "", "empty"
				if n%3 > 0 { // the rest have no cookie
					name = fmt.Sprint("Hello, Shopper", n, "<")
					v.name(fmt.Sprint("Shopper", n)).is(200, "", name)
				}
				for round := range 4 {
					if name != "" {
						// Each visitor has another sequence of products.
						product := []int{n % 3, n / 3, 0, 1}[round]
						title := []string{"Black tea", "Honey", "Marmalade"}[product]
						cart = strings.TrimPrefix(cart+", "+title, "empty, ")
						v.add(fmt.Sprint(product+1)).is(200, "", name, "Cart: "+cart+"<")
					}
					for _, path := range []string{"/", "/products/1", "/visitor"} {
						body := v.get(path).is(200, "", name, "Cart: "+cart+"<").body
						if strings.Count(body, "Shopper") != min(n%3, 1) || strings.Count(body, "Cart: ") != 1 {
							t.Fatalf("%s has another's part:\n%s", path, body)
						}
					}
				}
			})
		})
	}
	visits.Wait()
}

func TestETagsFollowThePrivateFragment(t *testing.T) {
	s := newUpstream(t).start(t, "", "")
	ann, ben := s.visitor(t, "en"), s.visitor(t, "en")
	anonymous := ben.get("/").Header.Get("ETag")
	ben.get("/", "If-None-Match", anonymous).is(304, "HIT")

	etag := ann.name("Ann").Header.Get("ETag")
	ann.get("/", "If-None-Match", etag).is(304, "HIT")
	ann.get("/", "If-None-Match", anonymous).is(200, "HIT", "Hello, Ann")
	ben.get("/", "If-None-Match", etag).is(200, "HIT", "Your name")
	ann.add("2")
	ann.get("/", "If-None-Match", etag).is(200, "HIT", "Cart: Honey")
}

func TestADeployDropsPagesAndKeepsData(t *testing.T) {
	u, store := newUpstream(t), "sqlite:"+filepath.Join(t.TempDir(), "shop.db")
	var etag string
	for _, step := range []struct{ deploy, xCache string }{{"v1", "MISS"}, {"v1", "HIT"}, {"v2", "MISS"}} {
		s := u.start(t, store, step.deploy)
		v := s.visitor(t, "en")
		if step.deploy == "v1" {
			etag = v.get("/products/1").is(200, step.xCache, "Deploy v1").Header.Get("ETag")
		} else {
			v.get("/products/1", "If-None-Match", etag).is(200, step.xCache, "Deploy v2", "Black tea", "Good with milk")
		}
		u.wantCalls(t, 1, 1)
		s.stop()
	}
}

func TestOneTagDropsAnAnswerAndItsPages(t *testing.T) {
	u, store := newUpstream(t), "sqlite:"+filepath.Join(t.TempDir(), "shop.db")
	v := u.start(t, store, "").visitor(t, "en")
	for _, path := range []string{"/", "/products/1", "/products/2"} {
		v.get(path).is(200, "MISS")
	}
	shared, err := storeurl.Open(t.Context(), store)
	must(t, err)
	defer shared.Close()
	backOffice, err := larder.New(larder.Config{Name: "storefront", Store: shared})
	must(t, err)
	defer backOffice.Close()
	must(t, backOffice.Invalidate(t.Context(), "Product:1"))

	v.get("/").is(200, "MISS")
	v.get("/products/1").is(200, "MISS")
	v.get("/products/2").is(200, "HIT")
	u.wantCalls(t, 3+2, 2)
}

func TestAPageDoesWithoutTheThirdParty(t *testing.T) {
	u := newUpstream(t)
	v := u.start(t, "", "").visitor(t, "en")
	u.reviewsDown.Store(true)
	p := v.get("/products/1").is(200, "MISS", "Black tea")
	if status := p.Header.Get("Cache-Status"); !strings.Contains(status, "degraded") {
		t.Errorf("Cache-Status is %q", status)
	}
	u.reviewsDown.Store(false)
	v.get("/products/1").is(200, "HIT", "Good with milk")
}

func TestTheThirdPartysStarsAreKeptInRange(t *testing.T) {
	reviews := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, `[{"stars": -1}, {"stars": 4}, {"stars": 1000000}]`)
	}))
	defer reviews.Close()
	got, err := api{reviews.Client(), reviews.URL}.reviewsOf(t.Context(), "1")
	must(t, err)
	if want := []review{{Stars: 0}, {Stars: 4}, {Stars: 5}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBadInput(t *testing.T) {
	v := newUpstream(t).start(t, "", "").visitor(t, "en")
	v.get("/products/9").is(404, "")
	v.add("9").is(404, "BYPASS")
	v.name("").is(400, "BYPASS", "1 to 60")
	v.do("POST", "/cart/products/1", "", "Sec-Fetch-Site", "cross-site").is(403, "BYPASS")
	v.get("/", "Cookie", "cart=unknown").is(200, "", "Cart: empty")
	v.name(`<esi:include src="/products/2"/>`).is(200, "", "Hello, &lt;esi:include")
	v.get("/products/1").is(200, "", "&lt;b&gt;this")
}
