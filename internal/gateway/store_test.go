package gateway_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/internal/upstashfront"
)

// unhurried keeps a busy machine from being taken for a slow store.
const unhurried = "--store-timeout=10s"

// atShop asks as a load balancer would, with one host name for every gateway.
func (g *rig) atShop(method, target string) answer {
	g.t.Helper()
	r := g.request(method, target, nil)
	r.Host = "shop.test"
	return g.do(r)
}

func TestTwoGatewaysOnEachStore(t *testing.T) {
	url, token := upstashfront.Start(t, testserver.StartRedis(t).Addr)
	t.Setenv("UPSTASH_REDIS_REST_URL", url)
	t.Setenv("UPSTASH_REDIS_REST_TOKEN", token)
	for name, storeURL := range map[string]string{
		"Redis":    testserver.StartRedis(t).URL,
		"Postgres": testserver.StartPostgres(t).Database(t),
		"SQLite":   "sqlite:" + filepath.Join(t.TempDir(), "cache.db"),
		"Upstash":  "upstash://",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var version atomic.Int64
			document := func() string {
				return fmt.Sprintf(`{"version": %d, "items": [%s0]}`, version.Load(), strings.Repeat(`{"name": "é <b>"}, `, 6250))
			}
			origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPut {
					version.Add(1)
				}
				w.Header().Set("Cache-Tag", "catalog")
				cacheable(document())(w, r)
			}).URL
			join := func() *rig { return startGateway(t, http1, origin, "--store="+storeURL, unhurried) }
			a, b := join(), join()

			a.atShop("GET", "/catalog").is("MISS", document())
			b.atShop("GET", "/catalog").is("HIT", document())
			b.atShop("GET", "/catalog").is("HIT", document())

			version.Add(1)
			invalidation := a.request("POST", a.AdminURL()+"/v1/invalidate", strings.NewReader(`{"tags": ["catalog"]}`))
			equal(t, "the invalidation's status", a.do(invalidation).StatusCode, 200)
			b.atShop("GET", "/catalog").is("MISS", document())
			a.atShop("GET", "/catalog").is("HIT", document())

			b.atShop("PUT", "/catalog")
			a.atShop("GET", "/catalog").is("MISS", document())

			for _, g := range []*rig{a, b} {
				g.drain()
				<-g.stopped
			}
			join().atShop("GET", "/catalog").is("HIT", document())
			elsewhere := startGateway(t, http1, serveOrigin(t, http1, cacheable("another site")).URL, "--store="+storeURL, unhurried)
			elsewhere.atShop("GET", "/catalog").is("MISS", "another site")
		})
	}
}

func TestGatewayStartsWithoutItsStore(t *testing.T) {
	t.Parallel()
	redis := testserver.StartRedis(t)
	proxy := testserver.StartProxy(t, redis.Addr)
	proxy.Blackhole(testserver.Both)
	g := startGateway(t, http1, serveOrigin(t, http1, cacheable("page")).URL, "--store="+proxy.URL(redis.URL))
	g.get("/").is("MISS", "page")
	unconfirmed := g.get("/")
	unconfirmed.is("STALE", "page")
	equal(t, "it says why", strings.HasSuffix(unconfirmed.Header.Get("Cache-Status"), "detail=unconfirmed"), true)
	invalidation := g.request("POST", g.AdminURL()+"/v1/invalidate", strings.NewReader(`{"all": true}`))
	equal(t, "the invalidation's status", g.do(invalidation).StatusCode, 503)

	proxy.Heal()
	testserver.Await(t, "a confirmed hit", func() error {
		if outcome := g.get("/").Header.Get("X-Cache"); outcome != "HIT" {
			return fmt.Errorf("it is a %s", outcome)
		}
		return nil
	})
}
