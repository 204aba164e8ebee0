package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/larder-cache/larder"
)

func TestLaterJobsUseWhatAnEarlierOneStored(t *testing.T) {
	var calls atomic.Int64
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, calls.Add(1)) }))
	defer api.Close()
	store := "sqlite:" + filepath.Join(t.TempDir(), ".cache", "cijob.db")

	for i, job := range []struct {
		forget bool
		status larder.Status
		body   string
	}{{false, larder.Miss, "1"}, {false, larder.Hit, "1"}, {true, larder.Miss, "2"}, {false, larder.Hit, "2"}} {
		got, err := run(t.Context(), store, api.URL, job.forget)
		if err != nil || got.Status != job.status || string(got.Value) != job.body {
			t.Fatalf("job %d got %q (%s, %v), want %q (%v)", i, got.Value, got.Summary(), err, job.body, job.status)
		}
	}
}
