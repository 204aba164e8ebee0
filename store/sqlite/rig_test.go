package sqlite_test

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/sqlite"
)

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "cache.db") }

// open takes what follows "sqlite:".
func open(t *testing.T, path string) *sqlite.Store {
	t.Helper()
	s, err := sqlite.Open(t.Context(), "sqlite:"+path)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

// connect opens the file as another program would.
func connect(t *testing.T, path string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", path+"?_busy_timeout=30000")
	must(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	return db
}

func execute(t *testing.T, db *sql.DB, statements string) {
	t.Helper()
	_, err := db.Exec(statements)
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func syncLedger(t *testing.T, s store.Ledger, r store.Request) store.Update {
	t.Helper()
	update, err := s.Sync(t.Context(), "shop", r)
	must(t, err)
	return update
}

func set(t *testing.T, s store.Store, key string, value []byte) {
	t.Helper()
	must(t, s.Set(t.Context(), key, value, time.Hour))
}

// expect takes nil to mean that the key has no value.
func expect(t *testing.T, s store.Store, key string, want []byte) {
	t.Helper()
	got, found, err := s.Get(t.Context(), key)
	must(t, err)
	if found != (want != nil) || !bytes.Equal(got, want) {
		t.Fatalf("Get(%q) = %.20q, %t; want %.20q", key, got, found, want)
	}
}

func copyFile(t *testing.T, from, to string) {
	t.Helper()
	content, err := os.ReadFile(from)
	must(t, err)
	must(t, os.WriteFile(to, content, 0o600))
}

func sizeOnDisk(path string) (size int64) {
	for _, suffix := range []string{"", "-wal", "-shm", "-journal"} {
		if file, err := os.Stat(path + suffix); err == nil {
			size += file.Size()
		}
	}
	return size
}
