//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"strings"
)

// Larder gets no tuning: its defaults are what is being measured.
func prepareLarder(at site) ([]string, error) {
	return []string{
		at.rig.larderBinary, "serve",
		"--origin", "http://" + at.rig.origin.addr,
		"--listen", at.addr,
		"--admin", "off",
		"--memory", fmt.Sprintf("%dMiB", at.rig.budget/mib),
	}, nil
}

// buildLarder builds in the parent module, so that the binary has the
// dependency versions that users get and not those of the benchmarks.
func buildLarder(ctx context.Context, binary string) error {
	out, err := command(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/larder-cache/larder/bench").Output()
	if err != nil {
		return fmt.Errorf("finding the checkout (run from bench/, or pass -larder): %w", err)
	}
	log.Print("building larder")
	build := command(ctx, "go", "build", "-o", binary, "./cmd/larder")
	build.Dir = filepath.Dir(strings.TrimSpace(string(out)))
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building larder: %w\n%s", err, out)
	}
	return nil
}
