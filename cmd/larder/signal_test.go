//go:build unix

package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// beginRequest returns a server with a response in flight, which ends when release is closed.
func beginRequest(t *testing.T, flags string) (s *server, body io.Reader, release chan struct{}) {
	release = make(chan struct{})
	s = serve(t, flags+" --origin "+serveOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		io.WriteString(w, "first")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-release:
			io.WriteString(w, " last")
		case <-r.Context().Done():
		}
	}))
	return s, get(t, s.url, "").Body, release
}

func TestSignalDrains(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		s, body, release := beginRequest(t, "")
		must(t, s.Process.Signal(signal))
		s.awaitLog("msg=draining")
		close(release)
		if text, err := io.ReadAll(body); err != nil || string(text) != "first last" {
			t.Errorf("%v: got %q, %v", signal, text, err)
		}
		must(t, s.Wait())
	}
}

func TestDrainTimeoutIsNotAFailure(t *testing.T) {
	s, body, _ := beginRequest(t, "--drain-timeout 50ms")
	must(t, s.Process.Signal(syscall.SIGTERM))
	s.awaitLog("still open")
	must(t, s.Wait())
	if _, err := io.ReadAll(body); err == nil {
		t.Error("the response seems whole")
	}
}

func TestSecondSignalEndsTheProcess(t *testing.T) {
	s, _, _ := beginRequest(t, "--drain-timeout 1h")
	must(t, s.Process.Signal(syscall.SIGTERM))
	s.awaitLog("msg=draining")
	must(t, s.Process.Signal(syscall.SIGTERM))
	_ = s.Wait() // its state says more
	if got := s.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != syscall.SIGTERM {
		t.Errorf("the process ended with %v", s.ProcessState)
	}
}

func TestHangupReloads(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "larder.yaml")
	write := func(content string) { must(t, os.WriteFile(file, []byte(content), 0o600)) }
	write("rules: [{path: /a, max_age: 1h}]")
	origin := serveOrigin(t, func(http.ResponseWriter, *http.Request) {})
	s := serve(t, "LARDER_ADMIN_TOKEN=variable --config "+file+" --origin "+origin)
	expect := func(want string) {
		t.Helper()
		if got := get(t, s.url+"/a", "").Header.Get("X-Cache"); got != want {
			t.Errorf("X-Cache is %q; want %q", got, want)
		}
	}
	reload := func(content string, log ...string) {
		t.Helper()
		write(content)
		must(t, s.Process.Signal(syscall.SIGHUP))
		for _, pattern := range log {
			s.awaitLog(pattern)
		}
	}
	expect("MISS")
	reload("rules:\n- {path: /a, max_aeg: 1h}", `level=ERROR msg="unknown key.*larder.yaml:2`, "not reloaded")
	expect("HIT")
	reload("origin: http://127.0.0.1:1\nadmin_token: file\nlog_level: debug\nmemory: 8MiB\nrules: [{path: /a, no_store: true}]", "restart.* settings=memory", "msg=reloaded")
	expect("BYPASS")
	if status := get(t, s.url+"/a", "").StatusCode; status != 200 || s.memoryBudget("variable") != 256<<20 {
		t.Errorf("the file has beaten a flag or a variable: status %d", status)
	}
}

func TestHangupReopensTheAccessLog(t *testing.T) {
	t.Parallel()
	name := filepath.Join(t.TempDir(), "access.log")
	s := serve(t, "--access-log "+name+" --origin "+serveOrigin(t, http.NotFound))
	must(t, os.Rename(name, name+".1"))
	must(t, s.Process.Signal(syscall.SIGHUP))
	s.awaitLog("msg=reloaded")
	_, err := os.Stat(name)
	must(t, err)
}

func TestHangupChangesTheLogLevel(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "larder.yaml")
	must(t, os.WriteFile(file, []byte("log_level: warn\nrules: [{path: /a}, {path: /a}]"), 0o600))
	s := launch(t, "--config "+file+" --origin "+serveOrigin(t, func(http.ResponseWriter, *http.Request) {}))
	s.awaitLog("level=WARN")
	must(t, os.WriteFile(file, []byte("log_level: info"), 0o600))
	must(t, s.Process.Signal(syscall.SIGHUP))
	s.awaitLog("level=INFO msg=reloaded")
}
