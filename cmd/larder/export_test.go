package main

import (
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func expectFiles(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		got[name] = string(text)
		return err
	}))
	if !maps.Equal(got, want) {
		t.Errorf("the folder has %q; want %q", got, want)
	}
}

func plant(t *testing.T, dir, name string, age time.Duration) {
	name = filepath.Join(dir, name)
	must(t, os.WriteFile(name, []byte("previous"), 0o666))
	must(t, os.Chtimes(name, time.Time{}, time.Now().Add(-age)))
}

func TestExportWritesOnlyWhatHasChanged(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "site")
	line := "export --site https://shop.test --out " + dir + " --origin " + serveOrigin(t, echoSite) + " " + listOf(t, "/", "/a", "/b.html?v=1")
	want := map[string]string{"index.html": "https://shop.test/", "a/index.html": "https://shop.test/a", "b.html": "https://shop.test/b.html?v=1"}
	expect(t, line, 0, "3 written, 0 unchanged, 0 stale, 0 failed")
	expectFiles(t, dir, want)

	before, err := os.Stat(filepath.Join(dir, "index.html"))
	must(t, err)
	plant(t, dir, "b.html", 0)
	expect(t, line+" --url /A/", 1, "1 written, 1 unchanged, 0 stale, 2 failed", "the same file as https://shop.test/A/ (--url:1)")
	expectFiles(t, dir, want)
	after, err := os.Stat(filepath.Join(dir, "index.html"))
	must(t, err)
	if !os.SameFile(before, after) || !after.ModTime().Equal(before.ModTime()) {
		t.Error("the unchanged file was touched")
	}
}

func TestExportKeepsThePreviousFileWhenTheOriginFails(t *testing.T) {
	dir, want := t.TempDir(), map[string]string{}
	line := "export --out " + dir + " --origin " + serveOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/broken":
			w.Write(make([]byte, 1<<17))
			panic(http.ErrAbortHandler)
		case "/silent":
			panic(http.ErrAbortHandler)
		case "/moved":
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		case "/coded":
			w.Header().Set("Content-Encoding", "odd")
		default:
			w.WriteHeader(500)
		}
	})
	for _, name := range []string{"broken", "silent", "moved", "coded", "error"} {
		plant(t, dir, name, time.Hour)
		want[name] = "previous"
		line += " --url /" + name
	}
	expect(t, line, 1, "5 failed", "; kept broken\n", "502 Bad Gateway", "302 Found to /elsewhere; kept moved\n", "500 Internal Server Error")
	expectFiles(t, dir, want)
}

func TestExportReportsStaleAndKeepsWhatIsNewer(t *testing.T) {
	var down atomic.Bool
	s := serve(t, "--origin "+serveOrigin(t, func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			w.WriteHeader(500)
			return
		}
		w.Header().Set("Cache-Control", "max-age=60, stale-if-error=86400")
		w.Header().Set("Age", "600")
		io.WriteString(w, "stale")
	}))
	pages := " --gateway " + s.url + " --url /newer --url /older --url /absent"
	expect(t, "warm"+pages, 0, "3 fetched")
	down.Store(true)
	expect(t, "warm"+pages, 0, "3 stale")

	dir := t.TempDir()
	plant(t, dir, "newer", time.Minute)
	plant(t, dir, "older", time.Hour)
	expect(t, "export --out "+dir+pages, 0, "stale: /newer (--url:1): origin-error, 10m", "old; kept newer\n", "3 stale, 0 failed")
	expectFiles(t, dir, map[string]string{"newer": "previous", "older": "stale", "absent": "stale"})
	expect(t, "export --json --fail-on-stale --out "+dir+pages, 1, `"age": 6`, `"kept": true`, "3 of 3 stale")
}

func TestExportWithACredentialWritesOnlyPublicResponses(t *testing.T) {
	line := "export --origin " + serveOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", r.URL.Path[1:])
		if r.URL.Path == "/public,max-age=1" {
			w.Header().Set("Set-Cookie", "session=1")
		}
	})
	pages := []string{"public", "private", "no-store", "max-age=60", "public,max-age=1"}
	for _, credential := range []string{"", "Authorization:hunter2", "Cookie:id=hunter2", "X-Shop-Token:hunter2", "?access_token=hunter2"} {
		dir, want, flags, status := t.TempDir(), map[string]string{"public": ""}, "", 1
		query := ""
		switch {
		case credential == "":
			status = 0
		case credential[0] == '?':
			query = credential
		default:
			flags = " --header " + credential
		}
		for _, page := range pages {
			flags += " --url /" + page + query
			if credential == "" {
				want[page] = ""
			}
		}
		expect(t, line+flags+" --out "+dir, status)
		expectFiles(t, dir, want)
	}
}

func TestInterruptLeavesASummaryAndNoTemporaryFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt")
	}
	dir, begun := t.TempDir(), make(chan struct{})
	cmd := command(t, "export --concurrency 1 --url /a --url /endless --url /c --out "+dir+" --origin "+serveOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if r.URL.Path == "/endless" {
			w.Write(make([]byte, 24<<20)) // more than sockets hold, so some has reached the file
			close(begun)
			<-r.Context().Done()
		}
	}))
	var out strings.Builder
	cmd.Stdout = &out
	must(t, cmd.Start())
	<-begun
	must(t, cmd.Process.Signal(syscall.SIGINT))
	_ = cmd.Wait() // its state says more
	if cmd.ProcessState.ExitCode() != 1 || out.String() != "1 written, 0 unchanged, 0 stale, 0 failed, 2 unfinished\n" {
		t.Errorf("%v, %q", cmd.ProcessState, &out)
	}
	expectFiles(t, dir, map[string]string{"a": ""})
}
