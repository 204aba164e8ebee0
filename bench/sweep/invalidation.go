//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/outbox"
	"github.com/larder-cache/larder/webhook"
)

// cdn returns an Edge whose CDN only counts what is purged.
func (t *trial) cdn(cache *larder.Cache) (*edge.Edge, *atomic.Int64) {
	purged := new(atomic.Int64)
	edges := must(edge.New(cache, edge.CDN{
		Name:    "counter",
		Headers: edge.Headers{Tags: "Surrogate-Key", Separator: " ", MaxTags: 900},
		Limits:  edge.Limits{Batch: 256},
		Purge:   func(_ context.Context, items []string, _ bool) error { purged.Add(int64(len(items))); return nil },
	}))
	t.check(edges.Flush(ctx))
	return edges, purged
}

func edgeHits(t *trial, n int) func() {
	e, cache := withTags(n), t.cache()
	edges, _ := t.cdn(cache)
	rules := []httpcache.Rule{{Path: "/", Policy: larder.Long, Scope: httpcache.ScopePublic, EdgeMaxAge: time.Minute}}
	ask, r := handlerFront(must(httpcache.New(cache, httpcache.Config{Edge: edges, EdgeObeysVary: true, Rules: rules})).Handler(e)), e.get(0)
	ask(r)
	return func() {
		a := ask(r)
		t.expect(a, "HIT", len(e.body))
		t.want("whether the CDN gets every tag", len(a.header.Get("Surrogate-Key")) >= n*edge.TagLength, true)
	}
}

func purge(t *trial, n int) func() {
	cache, tags := t.cache(), numbered("product:%d", n)
	edges, purged := t.cdn(cache)
	return func() {
		before := purged.Load()
		t.check(cache.Invalidate(ctx, tags...))
		t.check(edges.Flush(ctx))
		t.want("whether every tag was purged", purged.Load()-before >= int64(n), true)
	}
}

// pushes returns a function that delivers a signed event of GitHub's.
func (t *trial) pushes(cache *larder.Cache, rule webhook.Rule, payload any) func() {
	const secret = "the sweep's own secret"
	ask := handlerFront(must(webhook.New(cache, webhook.Config{Kind: webhook.GitHub, Secrets: []string{secret}, Events: map[string]webhook.Rule{"push": rule}})))
	body, mac, next := must(json.Marshal(payload)), hmac.New(sha256.New, []byte(secret)), counter()
	mac.Write(body)
	return func() {
		r := must(http.NewRequest(http.MethodPost, site+"/hook", bytes.NewReader(body)))
		r.Header.Set("Content-Type", "application/json")
		r.Header.Set("X-GitHub-Event", "push")
		r.Header.Set("X-GitHub-Delivery", fmt.Sprint(next()))
		r.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
		t.want("the status", ask(r).status, http.StatusOK)
	}
}

func webhookPayload(t *trial, n int) func() {
	o, cache := t.orders(1, 1), t.cache()
	q := o.holding(cache, 1)
	var commits []settings
	for _, file := range numbered("%d", n) {
		commits = append(commits, settings{"message": strings.Repeat("Fix the jam. ", 8), "modified": []string{file}})
	}
	push := t.pushes(cache, webhook.Rule{Tags: []string{t.id + ":{commits[].modified[]}"}, Fallback: []string{}}, settings{"commits": commits})
	return func() {
		push()
		o.get(q, 1, larder.Miss)
	}
}

func reloadAmong(all bool) func(*trial, int) func() {
	return func(t *trial, n int) func() {
		tag, reloads := "order:1", int64(1)
		if all {
			tag, reloads = "orders", int64(n)
		}
		var loads atomic.Int64
		cache := t.cache()
		push := t.pushes(cache, webhook.Rule{Tags: []string{tag}, Reload: true}, settings{})
		t.eachTagged(cache, n, func() { loads.Add(1) })
		return func() {
			want := loads.Load() + reloads
			push()
			t.await("the reloads", func() bool { return loads.Load() >= want })
		}
	}
}

// drain times n tags from their statement to the ledger, in a transaction each or all in one.
func drain(apart bool) func(*trial, int) func() {
	return func(t *trial, n int) func() {
		o, cache, url := t.orders(1, n), t.cache(), t.rig.postgres().Database(t)
		drainer, err := outbox.Start(ctx, cache, outbox.Config{URL: url})
		t.check(err)
		t.Cleanup(drainer.Close)
		conn, err := pgx.Connect(ctx, url)
		t.check(err)
		t.Cleanup(func() { conn.Close(ctx) })
		t.await("the outbox's schema", func() bool {
			_, err := conn.Exec(ctx, "SELECT larder_outbox.invalidate('first')")
			return err == nil && drainer.Stats().Drained > 0
		})
		record := func(tags []string) {
			_, err := conn.Exec(ctx, "SELECT larder_outbox.invalidate(VARIADIC $1::text[])", tags)
			t.check(err)
		}
		q := o.holding(cache, 1)
		return func() {
			want := drainer.Stats().Drained + int64(n)
			if apart {
				for i := range o.tags {
					record(o.tags[i : i+1])
				}
			} else {
				record(o.tags)
			}
			t.await("the drain", func() bool { return drainer.Stats().Drained >= want })
			o.get(q, 1, larder.Miss)
		}
	}
}
