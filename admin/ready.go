package admin

import (
	"net/http"
	"slices"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/respond"
)

// readiness needs no token, so it names no host and quotes no error.
//
// A store or an origin that is down does not make a node unready. Every node would be so at once,
// and a load balancer would drop the very caches that can still answer.
func readiness(cache *larder.Cache, ready func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		stats := cache.Stats()
		status, body := http.StatusOK, map[string]string{"status": "ready"}
		if engine.Of(cache).Closed() || (ready != nil && !ready()) {
			status, body["status"] = http.StatusServiceUnavailable, "not ready"
		}
		if stats.Ledger.State != "" {
			body["store"] = stats.Ledger.State
		}
		if slices.ContainsFunc(stats.Budgets, func(b larder.BudgetStats) bool { return b.Paused > 0 }) {
			body["origin"] = "paused"
		} else if len(stats.Budgets) > 0 {
			body["origin"] = "in use"
		}
		respond.JSON(w, status, body)
	}
}

// handleMonitors adds what load balancers and Prometheus ask for.
func handleMonitors(mux *http.ServeMux, cache *larder.Cache, config Config) {
	mux.Handle("GET /readyz", readiness(cache, config.Ready))
	if config.Metrics != nil {
		mux.Handle("GET /metrics", guard(config.Token, config.Metrics))
	}
}
