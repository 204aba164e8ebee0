package gateway_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testorigin"
	"github.com/larder-cache/larder/internal/testserver"
)

func TestGatewayKeepsWithinTheOriginsQuota(t *testing.T) {
	t.Parallel()
	for how, flags := range map[string][]string{"learned": nil, "configured": {"--budget-requests=2", "--budget-per=1h"}} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			origin := &testorigin.BigCommerce{Requests: 2, Per: 1000 * time.Hour, Silent: flags != nil, MaxAge: time.Hour, StaleIfError: time.Hour}
			g := startGateway(t, http1, serveOrigin(t, http1, origin.ServeHTTP).URL, flags...)
			page := g.get("/a").text
			g.get("/b")
			g.do(g.request("POST", g.AdminURL()+"/v1/expire", strings.NewReader(`{"all": true}`)))

			stale := g.get("/a")
			stale.is("STALE", page)
			equal(t, "it says why", strings.HasSuffix(stale.Header.Get("Cache-Status"), "detail=rate-limited"), true)
			for _, refused := range []answer{g.get("/c"), g.do(g.request("PUT", "/a", strings.NewReader("new")))} {
				seconds, _ := strconv.Atoi(refused.Header.Get("Retry-After"))
				equal(t, "the status", refused.StatusCode, http.StatusTooManyRequests)
				equal(t, "Retry-After is most of the period", seconds > 3000, true)
			}
			equal(t, "calls", origin.Counts().Calls, 2)
		})
	}
}

func TestGatewaysShareABudgetHoweverTheySpellTheOrigin(t *testing.T) {
	t.Parallel()
	origin := serveOrigin(t, http1, counting()).URL
	flags := []string{"--store=" + testserver.StartRedis(t).URL, unhurried, "--budget-requests=1", "--budget-per=1h"}
	startGateway(t, http1, origin, flags...).get("/a").is("MISS", "1")
	equal(t, "a call past the limit", startGateway(t, http1, origin+"/", flags...).get("/b").StatusCode, http.StatusTooManyRequests)
}
