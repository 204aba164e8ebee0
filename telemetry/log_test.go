package telemetry

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
)

func TestNoSecretIsInTheOrdinaryLog(t *testing.T) {
	const secret = "hunter2"
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		cache, err := larder.New(larder.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		must(t, err)
		defer cache.Close()

		q := larder.Define(cache, "q", larder.Long, func(_ context.Context, key string) (string, error) {
			if key == "bug" {
				return key[len(secret):], nil
			}
			panic("no session " + secret)
		})
		_, _ = q.Get(t.Context(), "bug")
		if _, err := q.Get(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), secret) {
			t.Errorf("the caller was not given the panic's value: %v", err)
		}
		must(t, cache.Invalidate(t.Context(), larder.UserTag(secret)))

		transport, err := graphql.NewTransport(cache, graphql.Config{Rules: shop.Rules}, httpcache.TransportConfig{
			Base: baseOf(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"errors":[{"message":"%s has expired"}]}`, r.Header.Get("Authorization"))
			}),
		})
		must(t, err)
		call(t.Context(), transport, "POST", "https://api.test/graphql", `{"query":"{name}"}`, "Authorization: "+secret)

		synctest.Wait()
		recent, err := json.Marshal(cache.Stats().Recent)
		must(t, err)
		shown := log.String() + string(recent)
		if strings.Contains(shown, secret) {
			t.Errorf("the secret is shown: %s", shown)
		}
		for _, sign := range []string{"out of range", "a value of type string", "log_test.go", "larder:user:", "introspection may be off"} {
			if !strings.Contains(shown, sign) {
				t.Errorf("%q is missing from %s", sign, shown)
			}
		}
	})
}
