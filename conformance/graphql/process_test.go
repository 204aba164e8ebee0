package conformance

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// This file runs the gateway and the scripts.

// binary is where the gateway is built.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "larder-graphql-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "larder")
	m.Run()
}

// build builds the gateway from its own module, with the race detector if this test has it.
var build = sync.OnceValue(func() error {
	const root, command = "../..", "./cmd/larder"
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	out, err := exec.Command("go", "build", "-C", root, fmt.Sprintf("-race=%t", race), "-buildvcs=false", "-ldflags=-w", "-o", binary, command).CombinedOutput()
	if err != nil {
		return fmt.Errorf("building the gateway: %w\n%s", err, out)
	}
	return nil
})

var listening = regexp.MustCompile(`\burl=(http://127\.0\.0\.1:\d+)`)

// startGateway runs larder serve with a configuration, and returns its URL. A crash or a race fails the test.
func startGateway(t *testing.T, config string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "larder.yaml")
	must(t, build())
	must(t, os.WriteFile(file, []byte(config), 0o600))
	cmd := exec.CommandContext(t.Context(), binary, "serve", "--config", file, "--listen", "127.0.0.1:0", "--admin", "off")
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LARDER_") }), "GORACE=atexit_sleep_ms=0")
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, time.Minute
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())

	var log strings.Builder
	urls := make(chan string, 1)
	go func() {
		defer close(urls)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			fmt.Fprintln(&log, lines.Text())
			if match := listening.FindStringSubmatch(lines.Text()); match != nil {
				urls <- match[1]
			}
		}
	}()
	t.Cleanup(func() {
		for range urls { // until it has closed its stderr
		}
		if _ = cmd.Wait(); !cmd.ProcessState.Success() {
			t.Errorf("the gateway ended with %v", cmd.ProcessState)
		}
		if t.Failed() {
			t.Logf("the gateway's log:\n%s", &log)
		}
	})
	url, ok := <-urls
	if !ok {
		t.Fatal("the gateway did not log its URL")
	}
	return url
}

// A script is a running Node.js program, whose stderr goes to the test's log.
type script struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
}

func startScript(t *testing.T, args ...string) *script {
	t.Helper()
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("Node.js is not installed; scripts/test installs it")
	}
	if _, err := os.Stat("node_modules"); err != nil {
		t.Skip("the npm packages are not installed (npm ci --prefix conformance/graphql)")
	}
	cmd := exec.CommandContext(patience(t), "node", args...)
	cmd.Stderr = t.Output()
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it has been waited for, or killed
	return &script{cmd, stdin, bufio.NewReader(stdout)}
}

func (s *script) line(t *testing.T) string {
	t.Helper()
	line, err := s.stdout.ReadString('\n')
	if err != nil {
		t.Fatalf("%v: %v", s.cmd, s.cmd.Wait())
	}
	return strings.TrimSpace(line)
}

// finish gives the script its input, and returns the rest of its output.
func (s *script) finish(t *testing.T, input string) string {
	t.Helper()
	if input != "" {
		_, err := io.WriteString(s.stdin, input)
		must(t, err)
	}
	must(t, s.stdin.Close())
	out, err := io.ReadAll(s.stdout)
	must(t, err)
	if err := s.cmd.Wait(); err != nil {
		t.Fatalf("%v: %v\n%s", s.cmd, err, out)
	}
	return string(out)
}

// patience returns a context that ends before go test's own timeout, which would leave the processes running.
func patience(t *testing.T) context.Context {
	deadline, ok := t.Deadline()
	if !ok {
		return t.Context()
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Until(deadline)*9/10)
	t.Cleanup(cancel)
	return ctx
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.500s", err, text)
	}
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
