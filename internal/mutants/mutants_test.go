// Package mutants_test shows that the model test can fail: it takes one of the
// engine's checks out at a time, and expects the model to name the broken promise.
package mutants_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestModelCatchesAMissingCheck(t *testing.T) {
	for _, mutant := range []struct{ name, file, check, without, broken string }{
		{
			"the stamp from before a load", "commit.go",
			"entry.checked.Store(uint64(l.stamp))", "entry.checked.Store(uint64(l.engine.Position()))", "promise 1",
		},
		{"the stamp check of a waiter", "wait.go", "seen <= l.stamp ||", "true ||", "promise 1"},
		{"the tags of nested reads", "trace.go", "t.Tag(on.Tags...)", "", "promise 1"},
		{"the status of nested reads", "commit.go", "l.inherited = l.trace.Inherited()", "", "promise 2"},
		{"the privacy of nested reads", "commit.go", "(l.trace.private.Load() && !l.private)", "false", "promise 3"},
	} {
		t.Run(mutant.name, func(t *testing.T) {
			original, err := filepath.Abs(filepath.Join("..", "engine", mutant.file))
			must(t, err)
			source, err := os.ReadFile(original)
			must(t, err)
			if n := strings.Count(string(source), mutant.check); n != 1 {
				t.Fatalf("%s has %q %d times; point this test at where that check now is", mutant.file, mutant.check, n)
			}
			mutated, overlay := filepath.Join(t.TempDir(), mutant.file), filepath.Join(t.TempDir(), "overlay.json")
			must(t, os.WriteFile(mutated, []byte(strings.Replace(string(source), mutant.check, mutant.without, 1)), 0o600))
			replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{original: mutated}})
			must(t, err)
			must(t, os.WriteFile(overlay, replacements, 0o600))

			out, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-timeout=2m",
				"-run", "^TestModel$", "../..", "-rapid.shrinktime=0").CombinedOutput()
			if err == nil || !strings.Contains(string(out), mutant.broken+":") {
				t.Errorf("the model did not find %s broken (%v):\n%s", mutant.broken, err, out)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
