package webhook_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/webhook"
)

type function = func(context.Context, *webhook.Event) (webhook.Change, error)

// A shop writes the price that an event brings.
type shop struct {
	*rig
	prices *larder.Query[string, string]
	calls  atomic.Int64
}

func startShop(t *testing.T, settings larder.Config) *shop {
	s := new(shop)
	s.rig = start(t, webhook.Config{Kind: webhook.GitHub, Events: events{"price": {Func: func(ctx context.Context, e *webhook.Event) (webhook.Change, error) {
		s.calls.Add(1)
		change := webhook.Change{Tags: []string{"list"}}
		price, err := e.Field("price")
		if err != nil {
			return change, err
		}
		if e.Repeated {
			return change, s.prices.Delete(ctx, "p")
		}
		return change, s.prices.Set(ctx, "p", price)
	}}}}, settings)
	// Slow, so that what was written can be read before it is replaced.
	s.prices = larder.Define(s.cache, "price", larder.Long, func(ctx context.Context, _ string) (string, error) {
		select {
		case <-time.After(5 * time.Second):
		case <-ctx.Done():
		}
		return "the origin's", nil
	})
	return s
}

func (s *shop) price() string {
	result, err := s.prices.Get(s.t.Context(), "p")
	must(s.t, err)
	return result.Value
}

func TestRedeliveryDoesNotWriteAgainButInvalidatesAgain(t *testing.T) {
	for _, nodes := range []string{"one node", "two"} {
		synctest.Test(t, func(t *testing.T) {
			a := startShop(t, larder.Config{})
			b := a
			if nodes == "two" {
				shared := larder.Config{Store: memstore.New(1000)}
				a, b = startShop(t, shared), startShop(t, shared)
			}
			a.expect(200, github("price", "1", `{"price":10}`))
			a.expect(200, github("price", "2", `{"price":20}`))
			time.Sleep(time.Minute)
			equal(t, "the redelivery's effect", b.effect(200, github("price", "1", `{"price":10}`), "list", "other"), "list")
			equal(t, "the price on "+nodes, b.price(), "the origin's")

			b.expect(200, github("price", "2", `{"price":30}`))
			equal(t, "the price after a new payload with a known id", a.price(), "30")
			b.expect(200, github("price", "3", `{"price":10}`))
			equal(t, "the price after a known payload with a new id", a.price(), "the origin's")
		})
	}
}

func TestConcurrentRedeliveriesCallOnce(t *testing.T) {
	s := startShop(t, larder.Config{})
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() { s.expect(200, github("price", "1", `{"price":10}`)) })
	}
	all.Wait()
	equal(t, "the number of calls", s.calls.Load(), 1)
}

func TestFuncIsCalledForEveryDeliveryWithoutAnID(t *testing.T) {
	var repeated []bool
	g := start(t, webhook.Config{Kind: webhook.BigCommerce, SecretHeader: "X-Secret", Events: events{"*": {
		Func: func(_ context.Context, e *webhook.Event) (webhook.Change, error) {
			repeated = append(repeated, e.Repeated)
			return webhook.Change{Tags: []string{"p"}}, nil
		},
	}}}, larder.Config{})
	for range 2 { // two updates of a product in one second
		r := post(`{"scope":"store/product/updated","data":{"id":7},"hash":"352e","created_at":1561482670}`, "X-Secret", secret)
		equal(t, "the effect", g.effect(200, r, "p"), "p")
	}
	equal(t, "Repeated", fmt.Sprint(repeated), "[false true]")
}

func TestFailedFuncIsCalledAgainAndLosesNoOtherChange(t *testing.T) {
	for cause, fail := range map[string]function{
		"not found": func(context.Context, *webhook.Event) (webhook.Change, error) {
			return webhook.Change{}, larder.ErrNotFound
		},
		"/p?***": func(context.Context, *webhook.Event) (webhook.Change, error) {
			return webhook.Change{}, errors.New(`Get "https://shop.test/p?token=hunter2": EOF`)
		},
		"panic: a value of type string": func(context.Context, *webhook.Event) (webhook.Change, error) { panic("no") },
		"URLs[0]": func(context.Context, *webhook.Event) (webhook.Change, error) {
			return webhook.Change{URLs: []string{"a"}}, nil
		},
		"is empty": func(context.Context, *webhook.Event) (webhook.Change, error) {
			return webhook.Change{Users: []string{""}}, nil
		},
	} {
		var repeated []bool
		g := startGitHub(t, events{
			"push": {Tags: []string{"templated"}, Func: func(ctx context.Context, e *webhook.Event) (webhook.Change, error) {
				if repeated = append(repeated, e.Repeated); len(repeated) == 1 {
					return fail(ctx, e)
				}
				return webhook.Change{Tags: []string{"own"}, Soft: true}, nil
			}},
			"push*": {Func: func(context.Context, *webhook.Event) (webhook.Change, error) {
				return webhook.Change{Tags: []string{"other"}}, nil
			}},
		})
		equal(t, "the failure's effect", g.effect(500, github("push", "1", "{}"), "templated", "own", "other"), "templated other")
		contains(t, g.log.String(), cause)
		equal(t, "the retry's effect", g.effect(200, github("push", "1", "{}"), "templated", "own", "other"), "templated ~own other")
		equal(t, "Repeated", fmt.Sprint(repeated), "[false true]")
	}
}

func TestSlowFuncIsAnsweredInTimeAndItsMarksStillFollowIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g *rig
		g = start(t, webhook.Config{Kind: webhook.Shopify, Events: events{"*": {
			Tags: []string{"templated"},
			Func: func(ctx context.Context, _ *webhook.Event) (webhook.Change, error) {
				time.Sleep(10 * time.Second)
				return webhook.Change{}, g.tagged.Set(ctx, "templated", "late", "templated")
			},
		}}}, larder.Config{})
		began := time.Now()
		equal(t, "the effect", g.effect(503, shopify("X-", "a", "{}"), "templated"), "templated")
		equal(t, "the wait", time.Since(began), 4*time.Second)
		time.Sleep(time.Minute)
		result, _ := g.tagged.Get(t.Context(), "templated")
		equal(t, "the value", result.Value, "templated")
	})
}

func TestFields(t *testing.T) {
	e := &webhook.Event{Payload: []byte(`{"id":18446744073709551617,"a":[{"b":"x"},{"b":"y"}],"none":[]}`)}
	for path, want := range map[string]string{
		"id": "18446744073709551617<nil>", "absent?": "<nil>", "absent": "absent is missing", "a[].b": "2 values", "none": "0 values", "": "not a path",
	} {
		value, err := e.Field(path)
		contains(t, value+fmt.Sprint(err), want)
	}
	values, err := e.Fields("a[].b")
	must(t, err)
	equal(t, "the values", strings.Join(values, " "), "x y")
}
