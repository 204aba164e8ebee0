package webhook_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/storeurl"
	"github.com/larder-cache/larder/webhook"
)

func TestAnswerFollowsRedis(t *testing.T) {
	redis := testserver.StartRedis(t)
	node := func() *rig {
		opened, err := storeurl.Open(t.Context(), redis.URL)
		must(t, err)
		t.Cleanup(func() { _ = opened.Close() })
		return start(t, webhook.Config{Kind: webhook.GitHub, Events: events{"push": {Tags: []string{"{tag}"}}}}, larder.Config{Store: opened, StoreTimeout: 5 * time.Second})
	}
	receiver, reader := node(), node()
	reader.handler = receiver.handler
	equal(t, "the effect on another node", reader.effect(200, github("push", "1", `{"tag":"a"}`), "a", "b"), "a")

	redis.Kill()
	answer := receiver.expect(503, github("push", "2", `{"tag":"b"}`))
	equal(t, "that the answer names the store", strings.Contains(answer, "127.0.0.1"), false)
	contains(t, receiver.log.String(), "a webhook failed")
}

// A hangingStore has a ledger that can stop answering.
type hangingStore struct {
	*memstore.Store
	hangs atomic.Bool
}

func (s *hangingStore) Sync(ctx context.Context, name string, request store.Request) (store.Update, error) {
	if s.hangs.Load() {
		<-ctx.Done()
		return store.Update{}, ctx.Err()
	}
	return s.Store.Sync(ctx, name, request)
}

func TestUnrecordedChangeIsRefusedInTimeAndMadeByTheRetry(t *testing.T) {
	for kind, deadline := range map[webhook.Kind]time.Duration{webhook.Shopify: 5 * time.Second, webhook.GitHub: 10 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			shared := &hangingStore{Store: memstore.New(1000)}
			g := start(t, webhook.Config{Kind: kind, Events: events{"*": {Func: func(context.Context, *webhook.Event) (webhook.Change, error) {
				shared.hangs.Store(true)
				return webhook.Change{Tags: []string{"a"}}, nil
			}}}}, larder.Config{Store: shared, StoreTimeout: 20 * time.Second})
			delivery := func() *http.Request {
				if kind == webhook.Shopify {
					return shopify("X-", "a", "{}")
				}
				return github("a", "1", "{}")
			}
			began := time.Now()
			g.expect(503, delivery())
			equal(t, "that the answer came in time", time.Since(began) < deadline, true)
			shared.hangs.Store(false)
			time.Sleep(5 * time.Minute)

			other := start(t, webhook.Config{Kind: kind, Events: events{"*": {Func: func(context.Context, *webhook.Event) (webhook.Change, error) {
				return webhook.Change{Tags: []string{"a"}}, nil
			}}}}, larder.Config{Store: shared})
			equal(t, "the retry's effect", other.effect(200, delivery(), "a", "b"), "a")
		})
	}
}

func TestStoreWithoutALedgerIsNoSuccess(t *testing.T) {
	g := start(t, webhook.Config{Kind: webhook.GitHub, Events: anyEvent}, larder.Config{Store: struct{ store.Store }{memstore.New(10)}})
	g.expect(503, github("push", "1", "{}"))
	contains(t, g.log.String(), "no ledger")
}

func TestSenderThatHangsUpStillInvalidates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, webhook.Config{Kind: webhook.GitHub, Events: anyEvent}, larder.Config{Store: memstore.New(1000)})
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		equal(t, "the effect", g.effect(200, github("push", "1", "{}").WithContext(gone), "a"), "a")
	})
}
