package httpcache_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

func TestUnconfirmedPassesOutThroughTheMiddleware(t *testing.T) {
	for _, how := range []string{"stored", "uncacheable", "streamed"} {
		inFleet(t, how, func(a, b *rig, shared *fleetStore) {
			ctx, origin := a.Context(), "v1"
			policy := larder.Policy{MaxAge: time.Hour, StaleWhileRevalidate: time.Hour}
			define := func(n *rig) (part, page *larder.Query[string, string]) {
				part = larder.Define(n.cache, "part", policy, func(ctx context.Context, _ string) (string, error) {
					larder.Tag(ctx, "t")
					time.Sleep(time.Second)
					return origin, nil
				})
				n.serve(func(w http.ResponseWriter, r *http.Request) {
					got, _ := part.Get(r.Context(), "k")
					if how != "uncacheable" {
						w.Header().Set("Cache-Control", "max-age=60")
					}
					io.WriteString(w, got.Value)
					if how == "streamed" {
						time.Sleep(50 * time.Millisecond)
					}
				})
				return part, larder.Define(n.cache, "page", policy, func(ctx context.Context, _ string) (string, error) {
					w := httptest.NewRecorder()
					n.handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, "GET", "/p", nil))
					return w.Body.String(), nil
				})
			}
			part, pageA := define(a)
			_, pageB := define(b)
			if _, err := part.Get(ctx, "k"); err != nil {
				a.Fatal(err)
			}
			advance(15 * time.Second) // a is idle
			origin = "v2"
			b.invalidate("t")
			shared.Restart()
			for i, page := range []*larder.Query[string, string]{pageA, pageB} {
				if got, _ := page.Get(ctx, "k"); got.Value == "v1" && got.Cause == nil {
					a.Errorf("node %d: the invalidated %q as %s", i, got.Value, got.Summary())
				}
				advance(5 * time.Second)
			}
		})
	}
}

func TestRequestWithACookieGetsNoAnonymousValidators(t *testing.T) {
	inFleet(t, "after waiting", func(a, b *rig, _ *fleetStore) {
		for name, n := range map[string]*rig{"/same-node": a, "/other-node": b} {
			a.get(name)
			first := a.turn()
			bob := n.get(name, "Cookie: session=bob").waiting()
			first.answer(200, "anonymous", "Cache-Control: no-cache", "Last-Modified: "+date(0))
			advance(poll)
			turn := n.turn()
			if turn.Header.Get("If-Modified-Since") != "" {
				turn.answer(304, "", "Cache-Control: no-cache")
			} else {
				turn.answer(200, "bob", "Cache-Control: no-cache", "Last-Modified: "+date(0))
			}
			if got := string(bob.complete().body); got != "bob" {
				a.Errorf("%s: bob got %q", name, got)
			}
		}
	})
}

func TestCopyThatMemoryDoesNotKeepIsServed(t *testing.T) {
	inFleet(t, "memory is full of popular pages", func(a, b *rig, _ *fleetStore) {
		body := text("x", 512<<10)
		for i := range 60 {
			a.store("/p"+strconv.Itoa(i), body, "Cache-Control: max-age=3600")
		}
		b.answer(200, body, "Cache-Control: max-age=3600")
		for range 8 {
			for i := range 28 {
				b.get("/p" + strconv.Itoa(i)).complete()
			}
		}
		for i := range 60 {
			b.get("/p" + strconv.Itoa(i)).complete()
		}
		b.asked(0)
	})
}
