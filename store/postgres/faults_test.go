package postgres_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
)

func TestEpochEndsWithTheServer(t *testing.T) {
	t.Parallel()
	// Marks must not rely on this setting.
	server := testserver.StartPostgres(t, "-c", "synchronous_commit=off", "-c", "wal_writer_delay=10s")
	url := server.Database(t)
	s := open(t, url)
	data := filepath.Join(server.Dir, "data")

	t.Log("killed")
	must(t, s.Set(t.Context(), "durable", []byte("value"), time.Hour))
	old := mark(t, s) // its commit takes the entry to the disk too
	server.Restart()
	expectNewEpoch(t, s, old)
	if got, _, err := open(t, url).Get(t.Context(), "durable"); string(got) != "value" {
		t.Errorf("Get after a restart = %q, %v", got, err)
	}

	t.Log("one backend killed, which the postmaster survives")
	old = recovered(t, s, store.Request{Hard: []store.Tag{1}})
	victim := connect(t, url)
	started := value[time.Time](t, victim, "SELECT pg_postmaster_start_time()")
	must(t, syscall.Kill(int(victim.PgConn().PID()), syscall.SIGKILL))
	testserver.Await(t, "crash recovery", func() error {
		if recovered(t, s, store.Request{}).Epoch == old.Epoch {
			return errors.New("the same epoch")
		}
		return nil
	})
	if now := value[time.Time](t, connect(t, url), "SELECT pg_postmaster_start_time()"); !now.Equal(started) {
		t.Error("the postmaster did not survive, so this showed nothing")
	}

	t.Log("stopped cleanly, which unlogged tables survive")
	old = recovered(t, s, store.Request{Hard: []store.Tag{1}})
	stop(t, data)
	server.Restart()
	expectNewEpoch(t, s, old)

	t.Log("a standby, and then promoted")
	old = recovered(t, s, store.Request{Hard: []store.Tag{1}})
	stop(t, data)
	must(t, os.WriteFile(filepath.Join(data, "standby.signal"), nil, 0o644))
	server.Restart()
	refusal(t, url, "standby")
	testserver.Await(t, "Sync to say why it fails", func() error {
		got, err := s.Sync(t.Context(), "shop", store.Request{})
		if err == nil {
			t.Fatalf("a standby answered %+v", got)
		}
		if strings.Contains(err.Error(), "standby") {
			return nil
		}
		return err
	})
	execute(t, connect(t, url), "SELECT pg_promote()")
	expectNewEpoch(t, s, old)
}

// stop shuts a server down cleanly.
func stop(t *testing.T, data string) {
	pidFile := filepath.Join(data, "postmaster.pid")
	content, err := os.ReadFile(pidFile)
	must(t, err)
	pid, err := strconv.Atoi(strings.Fields(string(content))[0])
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGINT))
	testserver.Await(t, "the server to stop", func() error {
		if _, err := os.Stat(pidFile); err == nil {
			return errors.New("running")
		}
		return nil
	})
}

func TestServerThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	server := testserver.StartPostgres(t)
	url := server.Database(t)
	bouncer := testserver.StartBouncer(t, server, "server_login_retry = 1")

	t.Log("down at the start")
	server.Kill()
	s, pooled := open(t, url), open(t, bouncer.URL(url))
	open(t, strings.Replace(url, "sslmode=disable", "sslmode=prefer", 1))
	if _, _, err := s.Get(t.Context(), "key"); err == nil {
		t.Error("Get worked without a server")
	}
	server.Restart()
	recovered(t, s, store.Request{})
	recovered(t, pooled, store.Request{})
	expectWorking(t, s)

	t.Log("frozen")
	closing := open(t, url)
	expectWorking(t, closing)
	server.Freeze()
	late := open(t, url)
	for _, s := range []store.Shared{s, closing, late} {
		expectCallsGiveUp(t, s)
	}
	must(t, closing.Close())
	server.Thaw()
	for _, s := range []store.Shared{s, late} {
		recovered(t, s, store.Request{})
		expectWorking(t, s)
	}
}

func expectCallsGiveUp(t *testing.T, s store.Shared) {
	t.Helper()
	locks := []store.Lock{{Key: "key", Owner: "me"}}
	for name, call := range map[string]func(context.Context) error{
		"Get":    func(ctx context.Context) error { _, _, err := s.Get(ctx, "key"); return err },
		"Delete": func(ctx context.Context) error { return s.Delete(ctx, "absent") },
		"Lock":   func(ctx context.Context) error { _, err := s.Lock(ctx, locks); return err },
		"Renew":  func(ctx context.Context) error { return s.Renew(ctx, locks) },
		"Sync":   func(ctx context.Context) error { _, err := s.Sync(ctx, "shop", store.Request{}); return err },
		"Find":   func(ctx context.Context) error { _, err := s.Find(ctx, "shop", nil); return err },
		"Listen": func(ctx context.Context) error { return s.Listen(ctx, "shop", func(store.Update) {}) },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s = %v, want the context's error", name, err)
		}
		cancel()
	}
}
