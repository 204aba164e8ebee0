package webhook_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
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

func TestOriginHasTheLastWordOverAWriteOutOfOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var prices *larder.Query[string, string]
		g := startGitHub(t, events{"price": {Func: func(ctx context.Context, e *webhook.Event) (webhook.Change, error) {
			price, err := e.Field("price")
			if err != nil {
				return webhook.Change{}, err
			}
			return webhook.Change{Tags: []string{"p"}, Soft: true, Reload: true}, prices.Set(ctx, "p", price, "p")
		}}})
		prices = larder.Define(g.cache, "price", larder.Long, func(ctx context.Context, _ string) (string, error) {
			larder.Tag(ctx, "p")
			time.Sleep(time.Second)
			return "20", nil
		})
		is := func(status larder.Status, price string) {
			t.Helper()
			result, err := prices.Get(t.Context(), "p")
			must(t, err)
			equal(t, "the status", result.Status, status)
			equal(t, "the price", result.Value, price)
		}
		g.expect(200, github("price", "2", `{"price":20}`))
		is(larder.Stale, "20")
		time.Sleep(2 * time.Second)
		g.expect(200, github("price", "1", `{"price":10}`))
		time.Sleep(2 * time.Second)
		is(larder.Hit, "20")
	})
}
