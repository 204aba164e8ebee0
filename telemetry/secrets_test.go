package telemetry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

// The gateway's tests do the same for the binary, its access log and its exporter.
func TestNoSecretIsInMetricsSpansOrStats(t *testing.T) {
	const secret = "hunter2"
	fields := []string{"Authorization: Bearer " + secret, "Cookie: session=" + secret + "; " + secret, "X-Api-Key: " + secret, "Baggage: user=" + secret}
	traced(t, func(r *rig) {
		ctx := larder.WithUser(r.caller(), secret)
		for _, policy := range []larder.Policy{larder.Long, {MaxAge: larder.Long.MaxAge, Private: true}} {
			q := larder.Define(r.cache, fmt.Sprint("q", policy.Private), policy, func(_ context.Context, key string) (string, error) {
				switch {
				case strings.HasPrefix(key, "fails"):
					return "", errors.New("GET https://ann:" + secret + "@api.test/" + secret + "?token=" + secret + " with " + secret)
				case strings.HasPrefix(key, "panics"):
					panic(secret)
				}
				return secret, nil
			})
			for _, key := range []string{"fails", "panics", "works"} {
				_, _ = q.Get(ctx, key+secret)
				must(r.T, q.Delete(ctx, key+secret))
			}
		}

		origin := func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/login" {
				w.Header().Set("Set-Cookie", "session="+secret)
			}
		}
		transport, err := httpcache.NewTransport(r.cache, httpcache.TransportConfig{Policy: &larder.Long, Base: baseOf(origin)})
		must(r.T, err)
		middleware, err := httpcache.New(r.cache, httpcache.Config{Rules: []httpcache.Rule{{Path: "/p", Policy: larder.Long}}})
		must(r.T, err)
		for _, way := range []http.RoundTripper{transport, baseOf(middleware.Handler(http.HandlerFunc(origin)).ServeHTTP)} {
			for _, target := range []string{"api.test/p", "api.test/login", "api.test/a;jsessionid=" + secret, "down.test/"} {
				for _, method := range []string{"GET", "POST"} {
					call(ctx, way, method, "https://ann:"+secret+"@"+target+"?token="+secret, "", fields...)
				}
			}
		}
		call(ctx, transport, "GET", "https://api.test/bot"+secret+"/me", "")
		for _, way := range r.shops() {
			for _, name := range []string{"Good", "Bad"} {
				call(ctx, way, "POST", "https://api.test/graphql?token="+secret, `{"query":"query `+name+` {name(token: \"`+secret+`\")}"}`, fields...)
			}
		}

		synctest.Wait()
		spans, err := json.Marshal(tracetest.SpanStubsFromReadOnlySpans(r.recorder.Ended()))
		must(r.T, err)
		stats, err := json.Marshal(r.cache.Stats())
		must(r.T, err)
		for _, shown := range []string{string(spans), string(stats), scraped(r.T, Collector(r.cache))} {
			if at := strings.Index(shown, secret); at >= 0 {
				r.Errorf("the secret is shown: %s", shown[max(0, at-200):at+len(secret)])
			}
			for _, sign := range []string{"qtrue", "transport", "/p", "Good"} {
				if !strings.Contains(shown, `"`+sign+`"`) {
					r.Errorf("%s is missing from %.40s", sign, shown)
				}
			}
		}
	})
}
