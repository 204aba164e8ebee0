package httpcache_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/store"
)

// A deafStore keeps one node from hearing of marks until it renews its lease.
type deafStore struct{ *fleetStore }

func (deafStore) Listen(ctx context.Context, _ string, _ func(store.Update)) error {
	<-ctx.Done()
	return ctx.Err()
}

// A hop is a gateway in front of an application whose pages show a cached price.
type hop struct {
	gateway, app *rig
	appStore     *fleetStore
	price        string
}

func acrossAHop(t *testing.T, name string, gateway setup, test func(h *hop)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			shared := memstore.New(1000)
			h := &hop{appStore: &fleetStore{Store: shared}, price: "1"}
			h.gateway, h.app = newNode(t, gateway, shared), newNode(t, application, deafStore{h.appStore})
			h.gateway.serve(func(w http.ResponseWriter, q *http.Request) {
				// No context crosses a network.
				h.app.handler.ServeHTTP(struct{ http.ResponseWriter }{w}, q.WithContext(t.Context()))
			})
			price := larder.Define(h.app.cache, "price", larder.Long, func(ctx context.Context, _ string) (string, error) {
				larder.Tag(ctx, "price of a, b%")
				return h.price, nil
			})
			h.app.serve(func(w http.ResponseWriter, q *http.Request) {
				if q.URL.Path == "/page" {
					larder.SetPolicy(q.Context(), larder.Long)
				} else {
					w.Header().Set("Cache-Control", "private")
				}
				if io.WriteString(w, "costs "); q.URL.Path == "/flushed" {
					w.(http.Flusher).Flush()
				}
				res, _ := price.Get(q.Context(), "")
				io.WriteString(w, res.Value)
			})
			advance(3 * time.Second)
			test(h)
		})
	})
}

// changePrice lets the invalidation get as far as it can, and returns a function that waits for its end.
func (h *hop) changePrice(to string) (wait func()) {
	h.price = to
	var invalidation sync.WaitGroup
	invalidation.Go(func() { h.gateway.invalidate("price of a, b%") })
	synctest.Wait()
	return invalidation.Wait
}

func TestAcrossAHop(t *testing.T) {
	acrossAHop(t, "the gateway gets a page's policy and tags, and its client does not", usual, func(h *hop) {
		for _, label := range []string{"MISS", "HIT"} {
			cookie := map[string][]string{"HIT": {"Cookie: s=1"}}[label]
			h.gateway.get("/page", cookie...).is(label, 200, "costs 1").says("ttl=3600").
				has("Larder-Hop:", "Larder-Tags:", "Larder-Cache-Control:", "Cache-Control: public, max-age=0, must-revalidate")
		}
		h.changePrice("2")()
		h.gateway.get("/page").is("MISS", 200, "costs 2")
	})
	acrossAHop(t, "it does not get the policy of a page that outer middleware guards", usual, func(h *hop) {
		cached := h.app.handler
		h.app.handler = http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
			if q.Header.Get("Cookie") == "" {
				respond(w, 401, "sign in")
				return
			}
			cached.ServeHTTP(w, q)
		})
		h.gateway.get("/page", "Cookie: staff=1").is("MISS", 200, "costs 1")
		h.gateway.get("/page").is("BYPASS", 401, "sign in")
	})
	acrossAHop(t, "a client of the application gets no tags, whatever it sends", usual, func(h *hop) {
		name := h.app.get("/page", "Larder-Hop: guess").has("Larder-Tags:").header.Get("Larder-Hop")
		h.app.get("/page", "Larder-Hop: "+name).has("Larder-Tags:")
		h.app.originSaw("Larder-Hop:")
	})
	acrossAHop(t, "an old page from an application that is behind is not stamped as new", usual, func(h *hop) {
		h.app.get("/page")
		wait := h.changePrice("2")
		h.gateway.get("/page").is("BYPASS", 200, "costs 1").says("detail=origin-behind")
		wait()
		h.gateway.get("/page").is("MISS", 200, "costs 2")
	})
	perUser := ruled(rule{Path: "/", Scope: httpcache.ScopeUser, Policy: anHour})
	acrossAHop(t, "a page that only the gateway stores has the tags of reads after its header", perUser, func(h *hop) {
		h.gateway.get("/me", "Cookie: s=1").is("MISS", 200, "costs 1")
		h.gateway.get("/me", "Cookie: s=1").is("HIT", 200, "costs 1")
		h.changePrice("2")()
		h.gateway.get("/me", "Cookie: s=1").is("MISS", 200, "costs 2")
	})
	acrossAHop(t, "unless that was flushed, and then it is not stored", perUser, func(h *hop) {
		h.gateway.get("/flushed", "Cookie: s=1").is("BYPASS", 200, "costs 1")
	})
	acrossAHop(t, "a rule does not make an unconfirmed page fresh", ruled(rule{Path: "/", Policy: anHour}), func(h *hop) {
		h.app.get("/page")
		h.appStore.down.Store(true)
		advance(5 * time.Second)
		for range 2 {
			c := h.gateway.get("/page").complete()
			if status := c.header.Get("Cache-Status"); c.header.Get("X-Cache") != "STALE" || strings.Count(status, "detail=unconfirmed") != 2 {
				t.Errorf("the answer is %s (%s)", c.header.Get("X-Cache"), status)
			}
		}
		h.appStore.down.Store(false)
	})
}

func TestAResponseThatIsPassedOnStaysStale(t *testing.T) {
	usual.run(t, func(r *rig) {
		for cause, want := range map[string]string{"unconfirmed": "unconfirmed", "expired": "stale-part", "stale-part": "stale-part"} {
			upstream := "larder; fwd=method; detail=" + cause
			r.answer(200, "added", "X-Cache: STALE", "Age: 7", "Cache-Status: "+upstream)
			r.do("POST", "/cart").is("STALE", 200, "added").has("Age: 7", "Cache-Status: "+upstream+", larder; fwd=method; detail="+want)
		}
	})
}
