//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

// An application is the origin as a net/http handler, for the middleware to wrap.
type application struct {
	setPolicy bool
	count     atomic.Int64
}

func (a *application) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == countPath {
		w.Header().Set("Cache-Control", "no-store")
		io.WriteString(w, strconv.FormatInt(a.count.Load(), 10))
		return
	}
	res, ok := parseResource(r.URL.Path)
	if !ok {
		http.NotFound(w, r)
		return
	}
	a.count.Add(1)
	if a.setPolicy {
		larder.SetPolicy(r.Context(), anHour)
	}
	res.variant = variantOf(res.kind, r.URL.RawQuery, r.Header)
	w.Header().Set("Content-Type", res.kind.contentType())
	w.Write(res.source())
}

// cachedApplication returns the application behind the middleware. The caller must close the cache.
func cachedApplication(sc scenario, budget int64) (http.Handler, *larder.Cache, error) {
	cache, err := larder.New(larder.Config{Memory: budget})
	if err != nil {
		return nil, nil, err
	}
	middleware, err := httpcache.New(cache, httpcache.Config{Rules: sc.rules.larder})
	if err != nil {
		return nil, nil, errors.Join(err, cache.Close())
	}
	return middleware.Handler(&application{setPolicy: sc.setPolicy}), cache, nil
}

// prepareApplication returns the prepare function of the server of that name.
func prepareApplication(serverName string) func(site) ([]string, error) {
	return func(at site) ([]string, error) {
		return []string{at.rig.self, applicationRole, serverName, at.addr, at.scenario.name, strconv.FormatInt(at.rig.budget, 10)}, nil
	}
}

// serveApplication runs the middleware or the bare handler, in the same http.Server.
func serveApplication(serverName, addr, scenarioName, budgetText string) error {
	budget, err := strconv.ParseInt(budgetText, 10, 64)
	if err != nil {
		return err
	}
	scenarios := allScenarios(budget)
	i := slices.IndexFunc(scenarios, func(sc scenario) bool { return sc.name == scenarioName })
	if i < 0 {
		return fmt.Errorf("unknown scenario %q", scenarioName)
	}
	handler, cache, err := cachedApplication(scenarios[i], budget)
	if err != nil {
		return err
	}
	if serverName == handlerName {
		handler, err = recordHits(handler, addr, scenarios[i].requests())
		if err := errors.Join(err, cache.Close()); err != nil {
			return err
		}
	}
	return http.ListenAndServe(addr, handler)
}
