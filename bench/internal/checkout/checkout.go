// Package checkout finds the source that a benchmark is run from, and builds its binary.
package checkout

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"strings"
)

// BenchDir returns the directory of the benchmarks' module.
func BenchDir(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/larder-cache/larder/bench").Output()
	if err != nil {
		return "", fmt.Errorf("finding the checkout (run from bench/): %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

// BuildLarder builds in the parent module, so that the binary has the
// dependency versions that users get and not those of the benchmarks.
func BuildLarder(ctx context.Context, binary string) error {
	bench, err := BenchDir(ctx)
	if err != nil {
		return fmt.Errorf("%w; or pass -larder", err)
	}
	log.Print("building larder")
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "./cmd/larder")
	build.Dir = filepath.Dir(bench)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building larder: %w\n%s", err, out)
	}
	return nil
}
