//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout = 30 * time.Second
	stopTimeout  = 5 * time.Second
)

// A process is a running server together with its children.
type process struct {
	name    string
	addr    string
	pid     int
	logPath string
	exited  chan struct{}
}

func pinned(core int, argv ...string) []string {
	return append([]string{tasksetProgram.path(), "--cpu-list", strconv.Itoa(core)}, argv...)
}

// command prepares a child that cannot outlive the harness. In a group of its
// own it can be killed together with its children, and the parent-death signal
// covers the exits that run no deferred calls.
func command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A LARDER_STORE left in the shell must not point the benchmark at a real store.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LARDER_") })
	return cmd
}

// startProcess returns once addr accepts connections. The caller must stop the process.
func startProcess(ctx context.Context, name, addr, dir string, argv []string) (*process, error) {
	p := &process{name: name, addr: addr, logPath: filepath.Join(dir, name+".log"), exited: make(chan struct{})}
	logFile, err := os.Create(p.logPath)
	if err != nil {
		return nil, err
	}
	cmd := command(context.WithoutCancel(ctx), argv...)
	cmd.Stdout, cmd.Stderr = logFile, logFile
	err = cmd.Start()
	_ = logFile.Close() // The child writes through its own descriptor.
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	p.pid = cmd.Process.Pid
	go func() {
		_ = cmd.Wait() // An early exit is reported with the log, which says more than the status.
		close(p.exited)
	}()

	if err := p.awaitListening(ctx); err != nil {
		p.stop()
		return nil, p.explain(err)
	}
	return p, nil
}

func (p *process) awaitListening(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		select {
		case <-p.exited:
			return errors.New("exited before it listened")
		case <-ctx.Done():
			return fmt.Errorf("waiting for it to listen: %w", ctx.Err())
		case <-time.After(20 * time.Millisecond):
		}
		if conn, err := net.DialTimeout("tcp", p.addr, time.Second); err == nil {
			return conn.Close()
		}
	}
}

func (p *process) stop() {
	select {
	case <-p.exited:
		return // Its id may belong to another process by now.
	default:
	}
	// Signalling fails only when the process has just exited.
	_ = syscall.Kill(p.pid, syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
		<-p.exited
	}
}

// explain adds the end of the process's log to err, since the log is deleted on exit.
func (p *process) explain(err error) error {
	const tailBytes = 2 * kib
	logged, readErr := os.ReadFile(p.logPath)
	if readErr != nil || len(logged) == 0 {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	return fmt.Errorf("%s: %w\nits log ends:\n%s", p.name, err, logged[max(0, len(logged)-tailBytes):])
}

func freeAddress() (string, error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return ln.Addr().String(), ln.Close()
}
