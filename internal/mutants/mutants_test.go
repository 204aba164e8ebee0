// Package mutants_test shows that the model test, the leak test and the history checker can fail:
// it takes one check out at a time, and expects them to name the broken promise.
package mutants_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
)

// A mutant replaces a check in a file, named from internal/. The replacement acts only where mutated is true,
// which the environment decides, so that one build serves several.
type mutant struct{ name, file, check, without, finding string }

func TestModelCatchesAMissingCheck(t *testing.T) {
	expectFindings(t, "../..", "TestModel", []mutant{
		{
			"the stamp from before a load", "engine/commit.go", "entry.checked.Store(uint64(l.stamp))",
			"if entry.checked.Store(uint64(l.stamp)); mutated { entry.checked.Store(uint64(l.engine.Position())) }", "promise 1:",
		},
		{"the stamp check of a waiter", "engine/wait.go", "view.position <= l.stamp ||", "mutated || view.position <= l.stamp ||", "promise 1:"},
		{"the tags of nested reads", "engine/trace.go", "t.add(on.Tags, true)", "if !mutated { t.add(on.Tags, true) }", "promise 1:"},
		{"the status of nested reads", "engine/commit.go", "l.inherited = inherited", "if !mutated { l.inherited = inherited }", "promise 2:"},
		{"the privacy of nested reads", "engine/commit.go", "(l.trace.private.Load() &&", "(!mutated && l.trace.private.Load() &&", "promise 3:"},
	})
}

func TestLeakTestCatchesAMissingCheck(t *testing.T) {
	expectFindings(t, "../../httpcache", "TestNoLeak", []mutant{
		{
			"the user in a scope's key", "../httpcache/scope.go", "q.user(), borrow(q.certificate())",
			"map[bool]string{false: q.user()}[mutated], borrow(q.certificate())", "promise 3: .*was given",
		},
		{"the confinement of a request", "../httpcache/fetch.go", "; confined {", "; confined && !mutated {", "promise 3: .*was given"},
		{
			"the privacy of fragments", "../httpcache/assembly.go", "a.note(p)",
			"was := a.private; if a.note(p); mutated { a.private = was || (depth == 0 && a.private) }", "promise 3: .*a shared cache may store",
		},
	})
}

// expectFindings requires a test of the package in dir to fail under each mutant, with its finding.
func expectFindings(t *testing.T, dir, test string, mutants []mutant) {
	binary := filepath.Join(t.TempDir(), "mutants.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-overlay", mutate(t, mutants...), "-vet=off", "-ldflags=-w", "-o", binary, dir)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), binary, "-test.timeout=2m", "-test.run=^"+test+"$", "-rapid.shrinktime=0")
			cmd.Dir, cmd.Env = dir, append(os.Environ(), "MUTANT="+m.name)
			if out, err := cmd.CombinedOutput(); err == nil || !regexp.MustCompile(m.finding).Match(out) {
				t.Errorf("%s did not report %q (%v):\n%s", test, m.finding, err, out)
			}
		})
	}
}

func TestHistoryCatchesAMissingLeaseWait(t *testing.T) {
	testserver.StartRedis(t) // to skip if there is none, which the checker cannot
	checker := filepath.Join(t.TempDir(), "history")
	overlay := mutate(t, mutant{file: "fleet/mark.go", check: "return f.awaitLeases(ctx, ticket)", without: "return nil"})
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlay, "-o", checker, "../history").CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}

	// A node that hears nothing answers from memory until its lease runs out, so this needs no luck.
	var out strings.Builder
	cmd := exec.Command(checker, "-store=redis", "-fault=node cut off both ways", "-reads=0", "-seed=1", "-gentle")
	cmd.Stdout, cmd.Stderr = &out, &out
	process := testserver.StartProcess(t, cmd)
	testserver.Await(t, "the checker", func() error {
		if !process.Exited() {
			return errors.New("it is still running")
		}
		return nil
	})
	if process.Succeeded() || !strings.Contains(out.String(), "promise 1:") {
		t.Errorf("the checker did not find promise 1 broken:\n%s", &out)
	}
}

// mutate returns an overlay with the mutants, which are all in one package.
func mutate(t *testing.T, mutants ...mutant) string {
	t.Helper()
	sources := map[string]string{}
	for _, m := range mutants {
		file, err := filepath.Abs(filepath.Join("..", m.file))
		must(t, err)
		if sources[file] == "" {
			source, err := os.ReadFile(file)
			must(t, err)
			sources[file] = string(source)
		}
		if n := strings.Count(sources[file], m.check); n != 1 {
			t.Fatalf("%s has %q %d times; point this test at where that check now is", m.file, m.check, n)
		}
		sources[file] = strings.Replace(sources[file], m.check, strings.ReplaceAll(m.without, "mutated", fmt.Sprintf("(mutant == %q)", m.name)), 1)
		dir := filepath.Dir(file)
		sources[filepath.Join(dir, "mutant.go")] = "package " + filepath.Base(dir) + `; import "os"; var mutant = os.Getenv("MUTANT")`
	}
	replacements := map[string]string{}
	for file, source := range sources {
		replacements[file] = filepath.Join(t.TempDir(), filepath.Base(file))
		must(t, os.WriteFile(replacements[file], []byte(source), 0o600))
	}
	overlay := filepath.Join(t.TempDir(), "overlay.json")
	text, err := json.Marshal(map[string]any{"Replace": replacements})
	must(t, err)
	must(t, os.WriteFile(overlay, text, 0o600))
	return overlay
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
