package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
)

// BuildLarder builds the binary, with the race detector if this program has it, and returns its path.
// Tests that all build it this way compile it once between them.
func BuildLarder(t T) string {
	t.Helper()
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	dir, err := os.MkdirTemp("", "larder")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	build := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-buildvcs=false", "-o", dir, "github.com/larder-cache/larder/cmd/larder")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", build, err, output)
	}
	return filepath.Join(dir, "larder")
}
