package sqlite_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/larder-cache/larder/store"
)

const (
	processes = 4
	newFiles  = 10
	rounds    = 40
)

// TestProcesses has real processes create the same files at once, and then count under a lock in one that is full.
func TestProcesses(t *testing.T) {
	t.Parallel()
	if dir := os.Getenv("LARDER_TEST_SQLITE_DIR"); dir != "" {
		beOneProcess(t, dir)
		return
	}

	dir := filepath.Join(t.TempDir(), "new")
	gate, start, err := os.Pipe()
	must(t, err)
	defer gate.Close()
	var children []*exec.Cmd
	for range processes {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestProcesses$", "-test.timeout=2m")
		child.Env = append(os.Environ(), "LARDER_TEST_SQLITE_DIR="+dir)
		child.Stdin, child.Stdout = gate, new(bytes.Buffer)
		child.Stderr = child.Stdout
		must(t, child.Start())
		children = append(children, child)
	}
	start.Close()
	for _, child := range children {
		if err := child.Wait(); err != nil {
			t.Errorf("%v\n%s", err, child.Stdout)
		}
	}

	for i := range newFiles {
		if got := syncLedger(t, open(t, filepath.Join(dir, strconv.Itoa(i))), store.Request{}); got.Head != processes {
			t.Errorf("file %d has %d positions, want %d", i, got.Head, processes)
		}
	}
	path := filepath.Join(dir, "shared")
	expectWithin(t, path, 4*mebibyte)
	s := open(t, path)
	if got := syncLedger(t, s, store.Request{}); got.Head != processes*rounds {
		t.Errorf("%d positions, want %d", got.Head, processes*rounds)
	}
	expect(t, s, "count", []byte(strconv.Itoa(processes*rounds)))
	var verdict string
	must(t, connect(t, path).QueryRow("PRAGMA integrity_check").Scan(&verdict))
	if verdict != "ok" {
		t.Error(verdict)
	}
}

func beOneProcess(t *testing.T, dir string) {
	io.Copy(io.Discard, os.Stdin) // ends for all of them at once
	for i := range newFiles {
		s := open(t, filepath.Join(dir, strconv.Itoa(i)))
		syncLedger(t, s, store.Request{Hard: []store.Tag{1}})
		must(t, s.Close())
	}

	s := open(t, filepath.Join(dir, "shared")+"?max_size=4MiB")
	me := strconv.Itoa(os.Getpid())
	for done := 0; done < rounds; {
		locked, err := s.Lock(t.Context(), []store.Lock{{Key: "count", Owner: me}})
		must(t, err)
		if locked[0].Holder != me {
			continue
		}
		count, _ := strconv.Atoi(string(locked[0].Value))
		must(t, s.Write(t.Context(), []store.Write{{Key: "count", Owner: me, Value: []byte(strconv.Itoa(count + 1)), TTL: time.Hour}}))
		set(t, s, fmt.Sprint(me, done), make([]byte, 50_000))
		syncLedger(t, s, store.Request{Hard: []store.Tag{store.Tag(count)}})
		done++
	}
}
