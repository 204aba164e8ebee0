package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A supervisor runs servers and programs, and stops them in reverse order.
type supervisor struct {
	// running ends, with the cause, when any of them does.
	running context.Context
	fail    context.CancelCauseFunc
	stops   []func() error
}

func (s *supervisor) atStop(stop func() error) { s.stops = append(s.stops, stop) }

func (s *supervisor) stop() {
	s.fail(nil)
	for _, stop := range slices.Backward(s.stops) {
		_ = stop() // nothing of theirs is kept
	}
}

func (s *supervisor) serve(address string, handler http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	go func() { s.fail(server.Serve(listener)) }()
	s.atStop(server.Close)
	return nil
}

// spawn starts a program, and waits until it listens at an address.
func (s *supervisor) spawn(address string, cmd *exec.Cmd) error {
	// Whatever has the address already would be taken for this program.
	free, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	free.Close()

	var output bytes.Buffer
	if cmd.Stderr == nil {
		cmd.Stdout, cmd.Stderr = &output, &output
	}
	cmd.SysProcAttr = tiedToParent()
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // its state says how
		s.fail(fmt.Errorf("%s has ended, with %v\n%s", filepath.Base(cmd.Path), cmd.ProcessState, &output))
	}()
	s.atStop(func() error {
		if cmd.Process.Signal(os.Interrupt) != nil {
			_ = cmd.Process.Kill() // Windows has no such signal
		}
		<-ended
		return nil
	})

	for ; s.running.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			return conn.Close()
		}
	}
	return context.Cause(s.running)
}

// installed returns a program's path, or nothing. Debian keeps varnishd off the PATH of users other than root.
func installed(name string) string {
	path, _ := exec.LookPath(name)
	system, _ := exec.LookPath("/usr/sbin/" + name)
	return cmp.Or(path, system)
}

func goCommand(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w", cmd, err)
	}
	return strings.TrimSpace(string(output)), nil
}
