package telemetry_test

import (
	"fmt"
	"net/http/httptest"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/admin"
	"github.com/larder-cache/larder/telemetry"
)

func Example() {
	cache, _ := larder.New(larder.Config{})
	defer cache.Close()

	telemetry.Trace(cache, otel.GetTracerProvider())

	// In the application's own registry. The label is needed only if there are several caches.
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWith(prometheus.Labels{"cache": "shop"}, registry).MustRegister(telemetry.Collector(cache))

	// Or beside the admin API.
	api := admin.Handler(cache, admin.Config{Token: "secret", Metrics: telemetry.Handler(cache)})

	w, r := httptest.NewRecorder(), httptest.NewRequest("GET", "/metrics", nil)
	r.Header.Set("Authorization", "Bearer secret")
	api.ServeHTTP(w, r)
	fmt.Println(w.Code)
	// Output: 200
}
