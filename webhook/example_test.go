package webhook_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/webhook"
)

func ExampleNew() {
	cache, _ := larder.New(larder.Config{Logger: quiet})
	defer cache.Close()

	hook, err := webhook.New(cache, webhook.Config{
		Kind: webhook.GitHub, Secrets: []string{secret},
		Events: map[string]webhook.Rule{"push": {Tags: []string{"repo:{repository.full_name}"}}},
	})
	if err != nil {
		log.Panic(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/hook", hook)

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, github("push", "1", `{"repository": {"full_name": "octo/site"}}`))
	fmt.Print(w.Code, " ", w.Body)
	// Output: 200 {"event":"push","matched":true,"tags":1}
}

// The payload's title is served at once, as stale, until the origin has confirmed it.
func ExampleRule_write() {
	cache, _ := larder.New(larder.Config{Logger: quiet})
	defer cache.Close()
	titles := larder.Define(cache, "title", larder.Long, func(ctx context.Context, id string) (string, error) {
		larder.Tag(ctx, "product:"+id)
		return "Shirt", nil
	})

	write := func(ctx context.Context, event *webhook.Event) (webhook.Change, error) {
		id, err := event.Field("id")
		if err != nil {
			return webhook.Change{}, err
		}
		title, err := event.Field("title")
		if err != nil {
			return webhook.Change{}, err
		}
		return webhook.Change{}, titles.Set(ctx, id, title, "product:"+id)
	}
	hook, _ := webhook.New(cache, webhook.Config{
		Kind: webhook.Shopify, Secrets: []string{secret}, Events: map[string]webhook.Rule{"products/update": {Func: write}},
	})

	w := httptest.NewRecorder()
	hook.ServeHTTP(w, shopify("X-", "products/update", `{"id": 788032119674292922, "title": "Shirt"}`))
	title, _ := titles.Get(context.Background(), "788032119674292922")
	fmt.Println(w.Code, title.Value)
	// Output: 200 Shirt
}
