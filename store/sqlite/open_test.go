package sqlite_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/sqlite"
)

func TestPaths(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for written, want := range map[string]string{
		"cache.db":                      "cache.db",
		"new/folder/cache.db":           "new/folder/cache.db",
		"a b#c%20d%.db?max_size=2MiB":   "a b#c%20d%.db",
		"why?.db?":                      "why?.db",
		dir + "/absolute.db":            "absolute.db",
		"//" + dir + "/with slashes.db": "with slashes.db",
	} {
		set(t, open(t, written), "key", []byte("value"))
		for _, suffix := range []string{"", "-wal", "-shm"} {
			file, err := os.Stat(filepath.Join(dir, want+suffix))
			must(t, err)
			if file.Mode().Perm() != 0o600 {
				t.Errorf("%s has mode %v", file.Name(), file.Mode())
			}
		}
	}

	s := open(t, "cache.db")
	t.Chdir(t.TempDir())
	expect(t, s, "key", []byte("value"))
}

func TestPathsThatAreNotLiteral(t *testing.T) {
	home, dir := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Chdir(dir)
	open(t, "~/d.db")
	open(t, "//~/new/d.db?max_size=2MiB")
	expectRefusal(t, "sqlite:~", "is a directory")
	expectRefusal(t, "sqlite:~someone/d.db", "only ~/ is expanded")
	expectRefusal(t, "sqlite:file:s/i.db", "remove file:")
	expectRefusal(t, "sqlite:file:i.db?mode=rwc", "remove file:")
	t.Setenv("HOME", "")
	t.Setenv("USERPROFILE", "")
	expectRefusal(t, "sqlite:~/d.db", "expanding ~")
	if made, _ := os.ReadDir(dir); len(made) > 0 {
		t.Errorf("the working directory has %v", made)
	}

	open(t, "./~/d.db")
	open(t, "~d.db")
	for _, path := range []string{home + "/d.db", home + "/new/d.db", dir + "/~/d.db", dir + "/~d.db"} {
		_, err := os.Stat(path)
		must(t, err)
	}
}

func TestBadURL(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	for url, want := range map[string]string{
		path:                                "must begin with sqlite:",
		"sqlite:":                           "needs a path",
		"sqlite://?max_size=1GiB":           "needs a path",
		"sqlite::memory:":                   "must be a file",
		"sqlite:" + filepath.Dir(path):      "is a directory",
		"sqlite:" + path + "?max_size=big":  "max_size",
		"sqlite:" + path + "?max_size=1KiB": "at least 1MiB",
		"sqlite:" + path + "?max_marks=0":   "max_marks",
		"sqlite:" + path + "?maxsize=1GiB":  `unknown option "maxsize"`,
	} {
		expectRefusal(t, url, want)
	}
}

func expectRefusal(t *testing.T, url, want string) {
	t.Helper()
	s, err := sqlite.Open(t.Context(), url)
	if err == nil {
		s.Close()
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("Open(%q) = %v, want an error with %q", url, err, want)
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	t.Parallel()
	text := func(content string) func(*testing.T, string) {
		return func(t *testing.T, path string) { must(t, os.WriteFile(path, []byte(content), 0o600)) }
	}
	database := func(statements string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			db := connect(t, path)
			execute(t, db, statements)
			must(t, db.Close())
		}
	}
	// As a program leaves it that crashed, with changes that are only in the log.
	crashed := func(statements string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			live := newPath(t)
			execute(t, connect(t, live), statements)
			copyFile(t, live, path)
			copyFile(t, live+"-wal", path+"-wal")
		}
	}
	for name, c := range map[string]struct {
		make func(t *testing.T, path string)
		want string
	}{
		"one byte":       {text("\n"), "not a SQLite database"},
		"short text":     {text("notes\n"), "not a SQLite database"},
		"long text":      {text(strings.Repeat("notes\n", 5000)), "not a SQLite database"},
		"tables":         {database("CREATE TABLE entries (x)"), "another program's"},
		"application ID": {database("PRAGMA application_id = 7"), "another program's"},
		"user version":   {database("PRAGMA user_version = 7"), "another program's"},
		"with a log":     {crashed("CREATE TABLE a (x); PRAGMA journal_mode = WAL; INSERT INTO a VALUES (1)"), "another program's"},
		"only a log":     {crashed("PRAGMA journal_mode = WAL; CREATE TABLE a (x)"), "another program's"},
		"newer version": {func(t *testing.T, path string) {
			must(t, open(t, path).Close())
			database("PRAGMA user_version = 2")(t, path)
		}, "has version 2"},
		"cut short": {func(t *testing.T, path string) {
			must(t, open(t, path).Close())
			must(t, os.Truncate(path, 8192))
		}, "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			c.make(t, path)
			before := contents(t, filepath.Dir(path))
			expectRefusal(t, "sqlite:"+path, c.want)
			if !bytes.Equal(before, contents(t, filepath.Dir(path))) {
				t.Error("the directory was changed")
			}
		})
	}
}

func contents(t *testing.T, dir string) (all []byte) {
	files, err := os.ReadDir(dir)
	must(t, err)
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(dir, file.Name()))
		must(t, err)
		all = append(append(all, file.Name()...), content...)
	}
	return all
}

func TestLockedAtStart(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	other := connect(t, path)
	execute(t, other, "BEGIN EXCLUSIVE")
	s := open(t, path)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := s.Set(ctx, "key", []byte("value"), time.Hour); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Set on a locked file = %v", err)
	}
	execute(t, other, "ROLLBACK")
	set(t, s, "key", []byte("value"))
	expect(t, s, "key", []byte("value"))
}

func TestClosed(t *testing.T) {
	t.Parallel()
	s := open(t, newPath(t))
	listening, ended := make(chan struct{}), make(chan error)
	go func() { ended <- s.Listen(t.Context(), "shop", func(store.Update) { close(listening) }) }()
	<-listening
	must(t, s.Close())
	must(t, s.Close())
	if <-ended == nil {
		t.Error("Listen ended without an error")
	}
	if _, _, err := s.Get(t.Context(), "key"); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("Get after Close = %v", err)
	}
}
