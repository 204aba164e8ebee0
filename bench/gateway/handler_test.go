//go:build linux

package main

import (
	"net/http/httptest"
	"reflect"
	"slices"
	"testing"
)

func TestBareHandlerWritesTheMiddlewaresHit(t *testing.T) {
	client := newClient(false)
	defer client.CloseIdleConnections()
	for _, sc := range allScenarios(minBudget) {
		// A short-lived answer may be rendered again, with another Date, at any moment.
		if !slices.Contains(sc.servers, handlerName) || sc.shortLived {
			continue
		}
		t.Run(sc.name, func(t *testing.T) {
			cached, cache, err := cachedApplication(sc, minBudget)
			if err != nil {
				t.Fatal(err)
			}
			defer cache.Close()
			middleware := httptest.NewServer(cached)
			defer middleware.Close()
			requests := sc.requests()[:2]
			bare, err := recordHits(cached, middleware.Listener.Addr().String(), requests)
			if err != nil {
				t.Fatal(err)
			}
			handler := httptest.NewServer(bare)
			defer handler.Close()

			for _, r := range requests {
				var answers [2]answer
				for i, server := range []*httptest.Server{middleware, handler} {
					if answers[i], err = fetch(t.Context(), client, server.Listener.Addr().String(), r); err != nil {
						t.Fatal(err)
					}
					// These count seconds.
					for _, name := range []string{"Age", "Cache-Status"} {
						answers[i].header[name] = make([]string, len(answers[i].header[name]))
					}
				}
				if !reflect.DeepEqual(answers[0], answers[1]) {
					t.Errorf("the middleware gave %v, the handler %v", answers[0], answers[1])
				}
			}
		})
	}
}
