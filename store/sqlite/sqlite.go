// Package sqlite keeps a cache's entries, ledger and load locks in one file, of
// bounded size, which survives restarts and which several processes may share.
//
// It needs no cgo. See docs/sqlite.md.
package sqlite

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/internal/sqlstore"
)

// readers is how many reads can run at once. Each connection is opened when first needed.
const readers = 4

// Store is a store.Shared in a SQLite file.
type Store struct {
	path   string
	limits limits

	// Each holds the connections that are free. There is one writer, as in SQLite itself.
	readers, writer chan *conn
	// entryTurn is taken before the writer, so that the ledger waits behind one entry write at most.
	entryTurn chan *pace

	// mu is held for reading while a connection is in use, never while waiting for one or for another process.
	mu       sync.RWMutex
	conns    []*conn
	file     os.FileInfo // what path was when it was checked and set up, or nil
	replaced time.Time   // when it was last found to be another file
	closed   bool
}

var _ store.Shared = (*Store)(nil)

// Open returns the store at a URL of the form sqlite:PATH, which may be followed by
// ?max_size=256MiB&max_marks=100000. It creates the file and its directory if need be.
//
// It fails, and changes nothing, if the file is not a store. One that another process
// keeps locked for a second is not an error, and is set up when it is next used.
func Open(ctx context.Context, url string) (*Store, error) {
	path, limits, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("sqlite store: %w", err)
	}
	s := &Store{path: path, limits: limits, entryTurn: make(chan *pace, 1)}
	s.readers, s.writer = s.newPool(readers), s.newPool(1)
	s.entryTurn <- new(pace)

	ctx, cancel := context.WithTimeout(ctx, sqlstore.OpenTimeout)
	defer cancel()
	// This shows that the file can be written, and fits it to a max_size that has been lowered.
	if err := s.writeEntries(ctx, 0, expireBoth); err != nil && ctx.Err() == nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Traits implements store.Shared.
func (s *Store) Traits() store.Traits { return store.Traits{Timeout: time.Second} }

// Close closes the file. If no other process has it open, it is then complete
// without its -wal and -shm files, and may be copied.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.failed(s.disconnect())
}

// failed names the store in an error that leaves the package.
func (s *Store) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlite store %s: %w", s.path, err)
}
