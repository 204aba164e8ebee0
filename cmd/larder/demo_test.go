//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// startDemo returns the demo's output, and a function that does as Ctrl-C does.
func startDemo(t *testing.T, flags string) (stdout *bufio.Reader, interrupt func()) {
	// A real gateway's variables must not reach the demo's.
	cmd := command(t, "LARDER_STORE=unknown: LARDER_ADMIN_TOKEN=hunter2 demo --listen-port 0 --admin-port 0 --latency 1ms "+flags)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	return bufio.NewReader(pipe), func() {
		must(t, cmd.Process.Signal(os.Interrupt))
		if err := cmd.Wait(); err != nil || stderr.Len() > 0 {
			t.Errorf("the demo ended with %v:\n%s", err, &stderr)
		}
	}
}

func TestWhatTheDemoSuggestsWorksWhenPasted(t *testing.T) {
	t.Parallel()
	stdout, interrupt := startDemo(t, "")
	defer interrupt()
	var pasted string
	for line, err := "", error(nil); !strings.HasPrefix(line, "Ctrl-C"); line, err = stdout.ReadString('\n') {
		must(t, err)
		if strings.HasPrefix(line, "     ") {
			pasted += line
		}
	}
	shell := exec.CommandContext(t.Context(), "sh", "-ec", pasted)
	shell.Dir, shell.Env = t.TempDir(), scriptVariables(t)
	got, err := shell.Output()
	want := `(?s)X-Cache: MISS.*"price":250.*X-Cache: HIT.*"price":250.*delivered.*X-Cache: MISS.*"price":1999.*offers.*MISS split-key.*visit`
	if err != nil || !regexp.MustCompile(want).Match(got) {
		t.Errorf("%s\ngives %v:\n%s", pasted, err, got)
	}
}

func TestDemoPrintsJSONAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	stdout, interrupt := startDemo(t, "--json --rate 200")
	var started struct {
		Dashboard, Config string
		Try               []suggestion
	}
	must(t, json.NewDecoder(stdout).Decode(&started))
	if status := get(t, started.Dashboard+"/v1/stats", "").StatusCode; status != 200 || len(started.Try) != 3 {
		t.Errorf("status %d, %+v", status, started)
	}
	_, err := os.Stat(started.Config)
	must(t, err)
	interrupt()
	if _, err := os.Stat(started.Config); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the configuration file is left: %v", err)
	}
}
