package httpcache_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/pace"
)

var errLimited = &larder.RateLimitError{RetryAfter: 2500 * time.Millisecond}

// hold does what a budget does when it holds the turn's call back.
func (o *turn) hold(err error, priority pace.Priority) *turn {
	return o.do(func() { engine.TraceOf(o.Context()).HoldBack(err, priority) })
}

func TestRateLimits(t *testing.T) {
	for _, status := range []int{200, 403, 429} {
		usual.sub(t, "stale stands in for a refusal with status "+http.StatusText(status), func(r *rig) {
			r.store("/", "old", minute)
			advance(61 * time.Second)
			for range 2 {
				clients := r.getMany(2, "/")
				r.turn().hold(errLimited, pace.Refresh).answer(status, "refused", minute)
				for _, c := range clients {
					c.is("STALE", 200, "old").says("detail=rate-limited")
				}
			}
			r.asked(3)
		})
	}

	usual.sub(t, "a refusal is not stored, and the URL is still waited for", func(r *rig) {
		clients := r.getMany(2, "/")
		r.turn().hold(errLimited, pace.Read).answer(200, "refused", minute)
		clients[0].is("BYPASS", 200, "refused").says("detail=rate-limited")
		clients[1].is("MISS", 429, "Too Many Requests\n").has("Retry-After: 3").says("detail=rate-limited")
		clients = r.getMany(2, "/")
		r.turn().answer(200, "new", minute)
		clients[1].is("MISS", 200, "new")
		r.asked(2)
	})

	usual.sub(t, "a refusal leaves a response that may not be stale for revalidation", func(r *rig) {
		r.store("/", "old", "Cache-Control: max-age=1, must-revalidate", `Etag: "1"`)
		advance(2 * time.Second)
		c := r.get("/")
		r.turn().hold(errLimited, pace.Read).answer(403, "refused")
		c.is("BYPASS", 403, "refused")
		r.answer(304, "")
		r.get("/").is("MISS", 200, "old")
	})

	usual.sub(t, "an open breaker is an unreachable origin", func(r *rig) {
		r.store("/", "old", minute)
		advance(61 * time.Second)
		c := r.get("/")
		r.turn().hold(larder.ErrOriginDown, pace.Refresh).answer(503, "")
		c.is("STALE", 200, "old").says("detail=origin-unreachable")
		clients := r.getMany(2, "/other")
		r.turn().hold(larder.ErrOriginDown, pace.Read).answer(503, "")
		clients[1].is("MISS", 503, "Service Unavailable\n")
	})

	usual.sub(t, "only waiters with the leader's credentials share its refusal", func(r *rig) {
		r.get("/", "Authorization: a")
		same, other := r.get("/", "Authorization: a"), r.get("/", "Authorization: b")
		r.turn().hold(errLimited, pace.Read).answer(403, "about a")
		same.is("MISS", 429, "Too Many Requests\n")
		r.turn().answer(200, "for b")
		other.is("BYPASS", 200, "for b")
	})

	usual.sub(t, "a waiter that outranks the load begins its own", func(r *rig) {
		clients := r.getMany(3, "/")
		r.turn().hold(errLimited, pace.Warm).answer(429, "")
		r.turn().answer(200, "new", minute)
		clients[1].is("MISS", 200, "new")
		clients[2].is("MISS", 200, "new")
	})

	usual.sub(t, "a deadline that passes in the queue is a 429", func(r *rig) {
		clients := r.getMany(3, "/")
		origin := r.turn().hold(errLimited, pace.Read)
		clients[1].leave().is("MISS", 429, "") // it has stopped reading
		advance(loadTimeout)
		clients[2].is("MISS", 429, "Too Many Requests\n").has("Retry-After: 3")
		origin.end()
	})

	usual.sub(t, "a call that goes ahead after all is stored", func(r *rig) {
		r.get("/")
		r.turn().hold(errLimited, pace.Read).hold(nil, 0).answer(200, "new", minute)
		r.get("/").is("HIT", 200, "new")
	})

	usual.sub(t, "a refused refresh is the cause of later answers, and of outer loads", func(r *rig) {
		r.store("/", "old", "Cache-Control: max-age=1, stale-while-revalidate=60")
		advance(2 * time.Second)
		r.get("/").says("detail=aged")
		r.turn().hold(errLimited, pace.Refresh).answer(200, "refused", minute)
		r.get("/").is("STALE", 200, "old").says("detail=rate-limited")
		query := larder.Define(r.cache, "outer", larder.Long, func(ctx context.Context, _ int) (string, error) {
			w := httptest.NewRecorder()
			r.handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, "GET", "/", nil))
			return w.Body.String(), nil
		})
		result, err := query.Get(r.Context(), 1)
		if _, typed := errors.AsType[*larder.RateLimitError](result.Cause); err != nil || result.Status != larder.Stale || !typed {
			r.Errorf("got %+v, %v", result, err)
		}
	})
}
