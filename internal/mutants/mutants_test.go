// Package mutants_test shows that the model test, the leak test and the history checker can fail:
// it takes one check out at a time, and expects them to name the broken promise.
package mutants_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
)

func TestModelCatchesAMissingCheck(t *testing.T) {
	for _, mutant := range []struct{ name, file, check, without, broken string }{
		{
			"the stamp from before a load", "commit.go",
			"entry.checked.Store(uint64(l.stamp))", "entry.checked.Store(uint64(l.engine.Position()))", "promise 1",
		},
		{"the stamp check of a waiter", "wait.go", "view.position <= l.stamp ||", "true ||", "promise 1"},
		{"the tags of nested reads", "trace.go", "t.Tag(on.Tags...)", "", "promise 1"},
		{"the status of nested reads", "commit.go", "l.inherited = inherited", "", "promise 2"},
		{"the privacy of nested reads", "commit.go", "(l.trace.private.Load() && !l.private && !l.personal.Load())", "false", "promise 3"},
	} {
		t.Run(mutant.name, func(t *testing.T) {
			overlay := mutate(t, filepath.Join("engine", mutant.file), mutant.check, mutant.without)
			out, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-timeout=2m",
				"-run", "^TestModel$", "../..", "-rapid.shrinktime=0").CombinedOutput()
			if err == nil || !strings.Contains(string(out), mutant.broken+":") {
				t.Errorf("the model did not find %s broken (%v):\n%s", mutant.broken, err, out)
			}
		})
	}
}

func TestLeakTestCatchesAMissingCheck(t *testing.T) {
	for _, mutant := range []struct{ name, file, check, without, finding string }{
		{"the user in a scope's key", "scope.go", "q.user(), borrow(q.certificate())", "borrow(q.certificate())", "was given"},
		{"the confinement of a request", "fetch.go", "; confined {", "; confined && false {", "was given"},
		{"the privacy of fragments", "assembly.go", "a.note(p)", "was := a.private; a.note(p); a.private = was || (depth == 0 && a.private)", "a shared cache may store"},
	} {
		t.Run(mutant.name, func(t *testing.T) {
			overlay := mutate(t, filepath.Join("..", "httpcache", mutant.file), mutant.check, mutant.without)
			out, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-timeout=2m",
				"-run", "^TestNoLeak$", "../../httpcache", "-rapid.shrinktime=0").CombinedOutput()
			if err == nil || !regexp.MustCompile("promise 3: .*"+mutant.finding).Match(out) {
				t.Errorf("the leak test did not report %q (%v):\n%s", mutant.finding, err, out)
			}
		})
	}
}

func TestHistoryCatchesAMissingLeaseWait(t *testing.T) {
	testserver.StartRedis(t) // to skip if there is none, which the checker cannot
	checker := filepath.Join(t.TempDir(), "history")
	overlay := mutate(t, filepath.Join("fleet", "mark.go"), "return f.awaitLeases(ctx, ticket)", "return nil")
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

// mutate returns an overlay in which a file, named from internal/, has check replaced.
func mutate(t *testing.T, file, check, without string) string {
	t.Helper()
	original, err := filepath.Abs(filepath.Join("..", file))
	must(t, err)
	source, err := os.ReadFile(original)
	must(t, err)
	if n := strings.Count(string(source), check); n != 1 {
		t.Fatalf("%s has %q %d times; point this test at where that check now is", file, check, n)
	}
	mutated, overlay := filepath.Join(t.TempDir(), filepath.Base(file)), filepath.Join(t.TempDir(), "overlay.json")
	must(t, os.WriteFile(mutated, []byte(strings.Replace(string(source), check, without, 1)), 0o600))
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{original: mutated}})
	must(t, err)
	must(t, os.WriteFile(overlay, replacements, 0o600))
	return overlay
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
