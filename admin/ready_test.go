package admin_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/admin"
)

func TestReadinessNeedsNoTokenAndMetricsDo(t *testing.T) {
	cache, err := larder.New(larder.Config{Memory: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	ready := false
	api := admin.Handler(cache, admin.Config{
		Token: "token", Ready: func() bool { return ready },
		Metrics: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "metrics") }),
	})
	expect := func(path, token string, status int, text string) {
		t.Helper()
		w, r := httptest.NewRecorder(), httptest.NewRequest("GET", path, nil)
		r.Header.Set("Authorization", token)
		if api.ServeHTTP(w, r); w.Code != status || !strings.Contains(w.Body.String(), text) {
			t.Errorf("%s gives %d %s; want %d %s", path, w.Code, w.Body, status, text)
		}
	}
	expect("/metrics", "", 401, "admin token")
	expect("/metrics", "Bearer token", 200, "metrics")
	expect("/readyz", "", 503, `{"status":"not ready"}`)
	ready = true
	expect("/readyz", "", 200, `{"status":"ready"}`)
	_ = cache.Close()
	expect("/readyz", "", 503, `{"status":"not ready"}`)
}
