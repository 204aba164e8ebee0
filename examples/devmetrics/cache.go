package main

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/webhook"
)

var maxAge = map[string]time.Duration{
	"streak": 2 * time.Minute, "contributions": 5 * time.Minute, "pull-requests": 10 * time.Minute,
	"weekly-summary": 30 * time.Minute, "languages": 6 * time.Hour,
	"account": time.Minute, "leaderboard": time.Hour,
}

// A question has the token, since two tokens of one user may see different repositories.
// Larder sorts the parameters, and only the token's hash reaches the store.
type question struct {
	Token  larder.Secret
	Params url.Values
}

// useCaches defines the queries. Only the leaderboard is kept in durable.
func (s *server) useCaches(cache, durable *larder.Cache, next http.RoundTripper) error {
	limits, err := budget.New(cache, budget.Config{Name: "github", NoReserve: true, MaxWait: 5 * time.Second}) // learns each token's quota
	if err != nil {
		return err
	}
	api := github{s.api, &http.Client{Transport: limits.Transport(next)}}
	s.account = define(cache, "account", false, s.api, api.account)
	s.leaderboard = define(durable, "leaderboard", false, s.api, api.leaderboard)
	for name, metric := range metrics {
		s.metrics[name] = define(cache, name, true, s.api, metric.loader(api))
		err = errors.Join(err, s.metrics[name].Err())
	}
	if err = errors.Join(err, s.account.Err(), s.leaderboard.Err()); err == nil && s.webhookSecret != "" {
		s.push, err = webhook.New(cache, webhook.Config{
			Kind: webhook.GitHub, Secrets: []string{s.webhookSecret},
			Events: map[string]webhook.Rule{"push": {Users: []string{"{sender.id}"}}},
		})
	}
	return err
}

func define[K, V any](cache *larder.Cache, name string, private bool, api string, load func(context.Context, K) (V, error)) *larder.Query[K, V] {
	policy := larder.Policy{MaxAge: maxAge[name], StaleIfError: 24 * time.Hour, Private: private}
	return larder.Define(cache, name, policy, load, larder.Options[K, V]{Settings: api, StaleIf: isRateLimit})
}

func isRateLimit(err error) bool { return errors.Is(err, larder.ErrRateLimited) }

// read answers from the user's own entries. A refresh that is too soon, or over the limit, is a plain read.
func (s *server) read(r *http.Request, user, name string, key question) (larder.Result[report], error) {
	ctx := larder.WithUser(r.Context(), user)
	if wantsBypass(r) {
		ctx = larder.WithBypass(ctx)
	} else if wantsRefresh(r) {
		if res, err := s.metrics[name].Refresh(ctx, key); !errors.Is(err, larder.ErrRefreshLimited) && !isRateLimit(err) {
			return res, err
		}
	}
	return s.metrics[name].Get(ctx, key)
}
