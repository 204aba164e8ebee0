package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
)

const larderPackage = "../cmd/larder"

func TestHTTPCacheTests(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil {
		skip(t, "Node.js is not installed")
	}
	if _, err := os.Stat("node_modules/http-cache-tests"); err != nil {
		skip(t, "http-cache-tests is not installed (npm ci --prefix conformance)")
	}
	dependOnSources(t)

	listed, err := os.ReadFile("exceptions.json")
	if err != nil {
		t.Fatal(err)
	}
	var exceptions []exception
	if err := json.Unmarshal(listed, &exceptions); err != nil {
		t.Fatalf("exceptions.json: %v", err)
	}
	var verdicts []verdict
	if err := json.Unmarshal(output(t, "node", "run.mjs", testserver.BuildLarder(t)), &verdicts); err != nil {
		t.Fatalf("output of run.mjs: %v", err)
	}

	tallies, problems := score(verdicts, exceptions)
	for _, v := range tallies[optimal].failed {
		t.Logf("optimal test fails: %v", v)
	}
	for _, kind := range []string{required, optimal} {
		n := tallies[kind]
		t.Logf("MEASURED %s tests: %d of %d pass; %d of %d (%.1f%%) apart from %d exceptions", kind,
			n.passed, n.counted()+n.excepted, n.passed, n.counted(), 100*float64(n.passed)/float64(n.counted()), n.excepted)
	}
	t.Logf("MEASURED checks: %d of %d answer yes", tallies[check].passed, tallies[check].counted())
	for _, problem := range problems {
		t.Error(problem)
	}
}

// skip tells the terminal too, because without -v go test hides all that a passing package prints.
func skip(t *testing.T, reason string) {
	t.Helper()
	reason += "; scripts/test installs it"
	if !testing.Verbose() {
		if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
			fmt.Fprintf(terminal, "SKIP\tconformance.%s: %s\n", t.Name(), reason)
			terminal.Close()
		}
	}
	t.Skip(reason)
}

// dependOnSources opens the directories that the result depends on. go test watches only what the
// test's own process opens, and would otherwise report a cached pass after the gateway has changed.
func dependOnSources(t *testing.T) {
	t.Helper()
	dirs := output(t, "go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", ".", larderPackage)
	for dir := range strings.Lines(string(dirs)) {
		if _, err := os.ReadDir(strings.TrimSpace(dir)); err != nil {
			t.Fatal(err)
		}
	}
}

// output runs a program, logs its stderr and returns its stdout.
func output(t *testing.T, name string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if stderr.Len() > 0 {
		t.Logf("%s:\n%s", name, &stderr)
	}
	if err != nil {
		t.Fatalf("%v: %v", cmd, err)
	}
	return stdout
}
