package storeurl_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store/storeurl"
)

// The servers are down, which is not an error. Each store's own tests use it.
func TestOpen(t *testing.T) {
	down := "127.0.0.1:" + testserver.Port(t)
	t.Setenv("UPSTASH_REDIS_REST_URL", "http://"+down)
	t.Setenv("UPSTASH_REDIS_REST_TOKEN", "token")
	file := filepath.Join(t.TempDir(), "Cache.db")
	for url, want := range map[string]string{
		"redis://" + down:          "*redis.Store",
		"rediss://" + down:         "*redis.Store",
		"postgres://" + down:       "*postgres.Store",
		"POSTGRESQL://" + down:     "*postgres.Store",
		"sqlite:" + file:           "*sqlite.Store",
		" sqlite:" + file + "\r\n": "*sqlite.Store",
		"upstash://":               "*upstash.Store",
	} {
		s, err := storeurl.Open(t.Context(), url)
		if err != nil {
			t.Errorf("Open(%q): %v", url, err)
			continue
		}
		if got := fmt.Sprintf("%T", s); got != want {
			t.Errorf("Open(%q) = %s, want %s", url, got, want)
		}
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestCheckOpensNothing(t *testing.T) {
	file := filepath.Join(t.TempDir(), "cache.db")
	if err := storeurl.Check("sqlite:" + file); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(file); err == nil {
		t.Error("the store's file was created")
	}
	if storeurl.Check("redsi://localhost") == nil {
		t.Error("an unknown kind is taken")
	}
}

func TestBadURL(t *testing.T) {
	down := "127.0.0.1:" + testserver.Port(t)
	for url, want := range map[string]string{
		"":                                "must begin with redis://",
		"sqlite":                          "must begin with redis://",
		"s3cret":                          "must begin with redis://",
		"s3cret:x@" + down:                "must begin with redis://",
		"mysql://u:s3cret@" + down:        "unknown kind of store mysql://",
		"redis://u:s3cret%zz@" + down:     "",
		"postgres://u:s3cret%zz@" + down:  "malformed URL",
		"sqlite:cache.db?password=s3cret": "unknown option",
	} {
		s, err := storeurl.Open(t.Context(), url)
		if s != nil || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("Open(%q) = %v, %v; want an error with %q and no secret", url, s, err, want)
		}
	}
}
