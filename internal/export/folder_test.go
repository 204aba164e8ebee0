package export

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) folder {
	f, err := openFolder(dir)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func namesIn(t *testing.T, dir string) (names string) {
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names += entry.Name() + " "
	}
	return strings.TrimSpace(names)
}

func TestLinksDoNotLeadOutside(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	victim := filepath.Join(outside, "file")
	must(t, os.WriteFile(victim, []byte("old"), 0o666))
	if err := errors.Join(os.Symlink(outside, filepath.Join(dir, "folder")), os.Symlink(victim, filepath.Join(dir, "link"))); err != nil {
		t.Skip(err)
	}
	f := open(t, dir)
	for name, wanted := range map[string]bool{"folder/file": false, "folder/a/b": false, "link": true} {
		if changed, err := f.replace(name, strings.NewReader("new")); changed != wanted || (err == nil) != wanted {
			t.Errorf("%s: %v, %v", name, changed, err)
		}
	}
	if text, _ := os.ReadFile(victim); string(text) != "old" || namesIn(t, outside) != "file" || namesIn(t, dir) != "folder link" {
		t.Errorf("outside are %q with %q; inside are %q", namesIn(t, outside), text, namesIn(t, dir))
	}
}

func TestFailureLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	_, err := open(t, dir).replace("a/b", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if !errors.Is(err, io.ErrUnexpectedEOF) || namesIn(t, dir) != "" {
		t.Errorf("got %v, and %q", err, namesIn(t, dir))
	}
}

func TestOnlyOldTemporaryFilesAreSwept(t *testing.T) {
	dir := t.TempDir()
	for name, age := range map[string]time.Duration{tempPrefix + "OLD": 2 * time.Hour, tempPrefix + "NEW": 0, "page": 2 * time.Hour} {
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o666))
		must(t, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now().Add(-age)))
	}
	open(t, dir)
	if got := namesIn(t, dir); got != tempPrefix+"NEW page" {
		t.Errorf("got %q", got)
	}
}

func TestLargeBodyIsStreamed(t *testing.T) {
	f, body := open(t, t.TempDir()), strings.Repeat("x", 8<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, want := range []bool{true, false} {
		if changed, err := f.replace("big", iotest.HalfReader(strings.NewReader(body))); err != nil || changed != want {
			t.Errorf("changed is %v, %v; want %v", changed, err, want)
		}
	}
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 1<<20 {
		t.Errorf("%d bytes were allocated", used)
	}
}
