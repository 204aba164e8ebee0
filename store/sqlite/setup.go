package sqlite

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	sqlite3 "modernc.org/sqlite/lib"
)

const (
	applicationID = 0x4c524452 // "LRDR"
	schemaVersion = 1
	pageSize      = 4096
)

//go:embed schema.sql
var schemaSQL string

var (
	errNotDatabase = errors.New("the file is not a SQLite database")
	errForeign     = errors.New("the file is another program's database")
)

// isCurrent reports whether the file that was set up is still at the path. If it has been deleted
// or replaced, this process would otherwise go on without the marks of those that start later.
func (s *Store) isCurrent() bool {
	if s.file == nil {
		return false
	}
	now, err := os.Stat(s.path)
	return err == nil && os.SameFile(s.file, now)
}

// setUp makes sure that the file is a store. Any number of processes may run it at once.
func setUp(ctx context.Context, path string) (os.FileInfo, error) {
	file, err := create(path)
	switch {
	case err != nil:
		return nil, err
	case file.IsDir():
		return nil, errors.New("the path is a directory; name a file in it")
	case !file.Mode().IsRegular(), file.Size() == 1: // SQLite takes a file of one byte for an empty one
		return nil, errNotDatabase
	}

	// The first look is one that cannot write. An ordinary connection would replay another program's log.
	// A store that is being created has one page before it has its ID, and a log only after.
	_, err = os.Stat(path + "-wal")
	logged := err == nil && file.Size() > 0
	err = withConn(ctx, path, "immutable=1", func(t *session) {
		id, pages := t.number("PRAGMA application_id"), t.number("PRAGMA page_count")
		if t.ok() && id != applicationID && (id != 0 || pages > 1 || pages == 1 && logged) {
			t.err = errForeign
		}
	})
	switch {
	case hasCode(err, sqlite3.SQLITE_NOTADB):
		return nil, errNotDatabase
	case errors.Is(err, errForeign):
		return nil, err
	}

	// That look took no lock, so any other error may only mean that it met a write half done.
	err = withConn(ctx, path, "mode=rw", initialise)
	if hasCode(err, sqlite3.SQLITE_CORRUPT) {
		err = fmt.Errorf("the file is damaged; delete it to start afresh: %w", err)
	}
	if err != nil {
		return nil, err
	}
	return file, nil
}

// creating keeps this process's other stores from opening a new file until create has closed it.
// Closing any descriptor of a file drops all the locks that the process has on it, SQLite's included.
var creating sync.Mutex

// create makes the file, because SQLite would let others read it. Its -wal and -shm files get the same mode.
func create(path string) (os.FileInfo, error) {
	creating.Lock()
	defer creating.Unlock()
	if file, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

func withConn(ctx context.Context, path, options string, work func(*session)) error {
	t := &session{ctx: ctx, conn: new(conn)}
	if err := t.conn.open(path, options); err != nil {
		return err
	}
	work(t)
	return errors.Join(t.err, t.conn.close())
}

func initialise(t *session) {
	var empty bool
	t.transact("BEGIN", func(t *session) { empty = identify(t) })
	if empty {
		t.script(fmt.Sprintf("PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL", pageSize))
		t.transact("BEGIN IMMEDIATE", func(t *session) {
			if identify(t) { // unless another process was first
				t.script(schemaSQL + fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, schemaVersion))
			}
		})
	}
	// This comes last, so that the application ID is in the file itself, where the first look can see it.
	var mode string
	if t.row("PRAGMA journal_mode = WAL", nil, &mode) && mode != "wal" {
		t.err = errors.New("the file system does not support SQLite's write-ahead log")
	}
}

// identify fails unless the database is empty or a store of this version.
func identify(t *session) (empty bool) {
	tables := t.number("SELECT count(*) FROM sqlite_schema")
	id, version := t.number("PRAGMA application_id"), t.number("PRAGMA user_version")
	switch {
	case !t.ok():
	case tables == 0 && id == 0 && version == 0:
		return true
	case id != applicationID:
		t.err = errForeign
	case version != schemaVersion:
		t.err = fmt.Errorf("the file has version %d, and this Larder knows only version %d; upgrade Larder or choose another file", version, schemaVersion)
	}
	return false
}
