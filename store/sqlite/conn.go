package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	driver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/larder-cache/larder/store/internal/sqlstore"
)

// A conn is one connection, which one goroutine uses at a time.
type conn struct {
	db         *sql.DB // nil until it is opened
	statements map[string]*sql.Stmt
}

func (c *conn) open(path, options string) error {
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1)
	c.db, c.statements = db, map[string]*sql.Stmt{}
	return nil
}

func (c *conn) close() error {
	if c.db == nil {
		return nil
	}
	err := c.db.Close()
	*c = conn{}
	return err
}

func (c *conn) prepare(query string) (*sql.Stmt, error) {
	if statement := c.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := c.db.Prepare(query)
	if err == nil {
		c.statements[query] = statement
	}
	return statement, err
}

func (s *Store) newPool(size int) chan *conn {
	pool := make(chan *conn, size)
	for range size {
		c := new(conn)
		s.conns = append(s.conns, c)
		pool <- c
	}
	return pool
}

// disconnect needs s.mu held for writing.
func (s *Store) disconnect() (err error) {
	for _, c := range s.conns {
		err = errors.Join(err, c.close())
	}
	s.file = nil
	return err
}

// read runs work on one snapshot of the file.
func (s *Store) read(ctx context.Context, work func(*session)) error {
	return s.use(ctx, s.readers, func(t *session) { t.transact("BEGIN", work) })
}

// durability is a value of PRAGMA synchronous.
type durability string

const (
	// A power cut may undo the last lazy writes, but never one that came before a synced write.
	lazy   durability = "NORMAL"
	synced durability = "FULL"
)

// write runs work under the file's write lock.
func (s *Store) write(ctx context.Context, d durability, work func(*session)) error {
	return s.use(ctx, s.writer, func(t *session) {
		t.script("PRAGMA synchronous = " + string(d))
		t.transact("BEGIN IMMEDIATE", work)
	})
}

// use runs work, and again for as long as another process is in the way. SQLite's own
// waiting backs off to 100 ms, which would starve a lease behind a process that writes a lot.
func (s *Store) use(ctx context.Context, pool chan *conn, work func(*session)) error {
	c, err := take(ctx, pool)
	if err != nil {
		return s.failed(err)
	}
	defer func() { pool <- c }()
	for {
		err := s.try(ctx, c, work)
		if !hasCode(err, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL) {
			return s.failed(err)
		}
		if ended := sleep(ctx, retryWithin/2+rand.N(retryWithin/2)); ended != nil {
			return s.failed(fmt.Errorf("%w: %w", err, ended))
		}
	}
}

const retryWithin = time.Millisecond

func (s *Store) try(ctx context.Context, c *conn, work func(*session)) error {
	s.mu.RLock()
	for !s.isCurrent() {
		s.mu.RUnlock()
		if err := s.attach(ctx); err != nil {
			return err
		}
		s.mu.RLock()
	}
	defer s.mu.RUnlock()

	if c.db == nil {
		if err := c.open(s.path, s.limits.connOptions()); err != nil {
			return err
		}
	}
	t := &session{ctx: ctx, conn: c}
	work(t)
	return t.err
}

// attach sets up the file that is at the path now.
func (s *Store) attach(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return sqlstore.ErrClosed
	case s.isCurrent():
		return nil
	case s.file != nil:
		s.replaced = time.Now()
		_ = s.disconnect() // that file is gone, so nothing in it can be lost
	}
	var err error
	s.file, err = setUp(ctx, s.path)
	return err
}

// hasCode compares primary result codes, which are the low byte of extended ones.
func hasCode(err error, codes ...int) bool {
	e, ok := errors.AsType[*driver.Error](err)
	return ok && slices.Contains(codes, e.Code()&0xff)
}

func take[T any](ctx context.Context, from <-chan T) (item T, err error) {
	select {
	case item = <-from:
		return item, nil
	case <-ctx.Done():
		return item, ctx.Err()
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	_, err := take(ctx, time.After(d))
	return err
}
