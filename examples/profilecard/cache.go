package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/store/sqlite"
)

var (
	profilePolicy = larder.Policy{MaxAge: 6 * time.Hour, StaleIfError: 7 * 24 * time.Hour}
	detailsPolicy = larder.Policy{MaxAge: 24 * time.Hour, StaleIfError: 7 * 24 * time.Hour}
)

// scan returns a profile and the details of its repositories, from the file or from GitHub.
func scan(ctx context.Context, o options, next http.RoundTripper) (found findings, err error) {
	file, err := sqlite.Open(ctx, "sqlite:"+o.cacheFile+"?max_size=64MiB")
	if err != nil {
		return found, err
	}
	defer file.Close()
	cache, err := larder.New(larder.Config{Name: "profilecard", Store: file})
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, cache.Close()) }() // which finishes the writes

	// GitHub's limit without a token. It is kept in the file, so one run knows what the last has spent.
	quota, err := budget.New(cache, budget.Config{Name: o.api, Requests: 60, Per: time.Hour, Concurrency: 4, NoReserve: true})
	if err != nil {
		return found, err
	}
	api := github{o.api, o.limits, &http.Client{Transport: quota.Transport(next)}}
	settings := []any{o.api, o.limits} // their hash is in each key
	profiles := larder.Define(cache, "profile", profilePolicy, func(ctx context.Context, login string) (profile, error) {
		larder.Tag(ctx, "user:"+login)
		return api.profile(ctx, login)
	}, larder.Options[string, profile]{
		Version: o.version, Settings: settings,
		Fallback: func(login string, _ error) profile { return profile{Login: login} },
	})
	repositories := larder.Define(cache, "details", detailsPolicy, func(ctx context.Context, b branch) (details, error) {
		larder.Tag(ctx, "user:"+b.Owner)
		return api.details(ctx, b)
	}, larder.Options[branch, details]{Version: o.version, Settings: settings})

	if err = errors.Join(profiles.Err(), repositories.Err()); err == nil && o.refresh {
		// Not Invalidate: what the limit leaves no call for must still be there, as stale.
		err = cache.Expire(ctx, "user:"+o.login)
	}
	if err == nil {
		found.profile, err = profiles.Get(ctx, o.login)
		found.details, _ = repositories.GetMany(ctx, found.profile.Value.branches(o.login)) // each has its own Err
	}
	return found, err
}
