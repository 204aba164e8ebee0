package webhook_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/webhook"
)

func TestReloadLeavesAHit(t *testing.T) {
	for event, want := range map[string]larder.Status{"hard": larder.Hit, "soft": larder.Hit, "plain": larder.Miss} {
		synctest.Test(t, func(t *testing.T) {
			tags := []string{"p:{id}"}
			g := startGitHub(t, events{"hard": {Tags: tags, Reload: true}, "soft": {Tags: tags, Soft: true, Reload: true}, "plain": {Tags: tags}})
			var version atomic.Int64
			product := larder.Define(g.cache, "product", larder.Long, func(ctx context.Context, id string) (int64, error) {
				larder.Tag(ctx, "p:"+id)
				time.Sleep(time.Second)
				return version.Add(1), nil
			})
			_, err := product.Get(t.Context(), "7")
			must(t, err)
			began := time.Now()
			g.expect(200, github(event, "1", `{"id":7}`))
			equal(t, "the sender's wait", time.Since(began), 0)
			time.Sleep(2 * time.Second)
			result, err := product.Get(t.Context(), "7")
			must(t, err)
			equal(t, "the status after "+event, result.Status, want)
			equal(t, "the version", result.Value, 2)
		})
	}
}

// startWriter has a Func that only writes the payload's price.
func startWriter(t *testing.T, settings larder.Config, policy larder.Policy, load func(context.Context, string) (string, error)) *shop {
	s := new(shop)
	s.rig = start(t, webhook.Config{Kind: webhook.GitHub, Events: events{"price": {Func: func(ctx context.Context, e *webhook.Event) (webhook.Change, error) {
		price, err := e.Field("price")
		if err != nil {
			return webhook.Change{}, err
		}
		return webhook.Change{}, s.prices.Set(larder.WithUser(ctx, "ann"), "p", price)
	}}}}, settings)
	s.prices = larder.Define(s.cache, "price", policy, load)
	return s
}

func (s *shop) reads(status larder.Status, price string) {
	s.t.Helper()
	result, err := s.prices.Get(larder.WithUser(s.t.Context(), "ann"), "p")
	must(s.t, err)
	equal(s.t, "the status", result.Status, status)
	equal(s.t, "the price", result.Value, price)
}

func slowTwenty(context.Context, string) (string, error) {
	time.Sleep(time.Second)
	return "20", nil
}

func TestOriginHasTheLastWordOverAWriteOutOfOrder(t *testing.T) {
	for _, nodes := range []string{"one node", "two"} {
		synctest.Test(t, func(t *testing.T) {
			a := startWriter(t, larder.Config{}, larder.Long, slowTwenty)
			b := a
			if nodes == "two" {
				shared := larder.Config{Store: memstore.New(1000)}
				a, b = startWriter(t, shared, larder.Long, slowTwenty), startWriter(t, shared, larder.Long, slowTwenty)
				time.Sleep(time.Minute)
			}
			a.expect(200, github("price", "2", `{"price":20}`))
			b.reads(larder.Stale, "20")
			time.Sleep(5 * time.Second)
			a.expect(200, github("price", "1", `{"price":10}`))
			time.Sleep(5 * time.Second) // with no reader to ask for the load
			b.reads(larder.Hit, "20")
		})
	}
}

func TestWriteIsNeverFreshUnlessNothingCanLoadIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		written := func(policy larder.Policy, load func(context.Context, string) (string, error)) *shop {
			s := startWriter(t, larder.Config{}, policy, load)
			s.expect(200, github("price", "1", `{"price":10}`))
			return s
		}
		written(larder.Policy{MaxAge: time.Hour}, slowTwenty).reads(larder.Miss, "20")
		written(larder.Long, nil).reads(larder.Hit, "10")
		private := written(larder.Policy{MaxAge: time.Hour, StaleWhileRevalidate: time.Hour, Private: true}, slowTwenty)
		private.reads(larder.Stale, "10")
		time.Sleep(2 * time.Second)
		private.reads(larder.Hit, "20")
	})
}

func TestWriteIsCheckedAgainOnceReplicasHaveCaughtUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caughtUp := time.Now().Add(time.Second)
		s := startWriter(t, larder.Config{RepeatInvalidationAfter: 2 * time.Second}, larder.Long, func(context.Context, string) (string, error) {
			if time.Now().Before(caughtUp) {
				return "10", nil
			}
			return "20", nil
		})
		s.expect(200, github("price", "1", `{"price":20}`))
		time.Sleep(3 * time.Second)
		s.reads(larder.Stale, "10")
		synctest.Wait()
		s.reads(larder.Hit, "20")
	})
}
