//go:build unix

package main

import (
	"io"
	"net/http"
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
