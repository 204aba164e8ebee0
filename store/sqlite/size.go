package sqlite

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/larder-cache/larder/store"
)

// Every write keeps the size in bounds itself. A timer would never fire in a process that lives for 50 ms.

const (
	// Room is made in steps of bounded work, so that a file far over its size shrinks even if each call soon gives up.
	stepRows  = 1024
	stepPages = 1024
	pruneRows = 32

	// These cover a row and its indexes, in pages that are partly full.
	entryOverhead = 160
	markSize      = 96

	// logWait is how long a write waits for readers to let go of the log.
	logWait = 250 * time.Millisecond
)

// limits divides max_size. All but marks are in bytes.
type limits struct {
	file  int64 // the database itself
	log   int64 // the write-ahead log, between writes
	value int64
	marks int64 // for each ledger
}

func newLimits(maxSize, maxMarks int64) limits {
	const shm = 64 << 10
	log := min(maxSize/8, 8<<20)
	return limits{
		file:  maxSize - 2*log - shm, // the second share is for a write that is under way
		log:   log,
		value: min(maxSize/4, 512<<20), // SQLite's own limit is 1 GB
		marks: min(maxMarks, maxSize/4/markSize),
	}
}

// connOptions has SQLite recycle the log at half its limit, which spares most writes a call of emptyLog.
func (l limits) connOptions() string {
	return fmt.Sprintf("mode=rw&_pragma=wal_autocheckpoint(%d)&_pragma=journal_size_limit(%d)", l.log/2/pageSize, l.log)
}

// evict deletes expired entries, and then the oldest, until incoming bytes fit or it has done a step's work.
// It reports whether another step would help.
func (l limits) evict(t *session, incoming int64) (more bool) {
	excess := func() int64 { return usedBytes(t) + incoming - l.file }
	rows, bytes := 0, int64(0)
	for need := excess(); need > 0 && t.ok(); need = excess() {
		if rows >= stepRows || bytes >= incoming+stepPages*pageSize {
			return true
		}
		var victims []int64
		var id, size int64
		choose := func() bool {
			victims = append(victims, id)
			rows, bytes, need = rows+1, bytes+size, need-size-entryOverhead
			return need > 0 && rows < stepRows && bytes < incoming+stepPages*pageSize
		}
		t.each("SELECT id, length(value) FROM entries WHERE expires <= ? ORDER BY expires", []any{t.now}, []any{&id, &size}, choose)
		if victims == nil {
			t.each("SELECT id, length(value) FROM entries ORDER BY id", nil, []any{&id, &size}, choose)
		}
		if victims == nil {
			break
		}
		for _, id := range victims {
			t.exec("DELETE FROM entries WHERE id = ?", id)
		}
	}
	return false
}

// shrink is one step towards a file within its limit, and reports whether another would help.
func (l limits) shrink(t *session) (more bool) {
	over := t.number("PRAGMA page_count") - l.file/pageSize
	if over <= 0 {
		return false
	}
	more = l.evict(t, 0)
	// Each step of this statement gives one free page back to the file system.
	left := min(over, stepPages)
	t.each("PRAGMA incremental_vacuum", nil, nil, func() bool { left--; return left > 0 })
	return more || left == 0 && over > stepPages
}

// logIsFull needs no lock, being only a reason to call emptyLog.
func (s *Store) logIsFull() bool {
	// SQLite keeps the log beside the real file.
	path, err := filepath.EvalSymlinks(s.path)
	if err != nil {
		return false
	}
	log, err := os.Stat(path + "-wal")
	return err == nil && log.Size() > s.limits.log
}

// fitLog empties the log if it is over its limit, and fails if a reader still needs it.
func (s *Store) fitLog(ctx context.Context) error {
	if !s.logIsFull() {
		return nil
	}
	for giveUp := time.Now().Add(logWait); ; {
		// The writer is let go between attempts, for the ledger's sake.
		var busy bool
		if err := s.use(ctx, s.writer, func(t *session) { busy = s.logIsFull() && !emptyLog(t) }); err != nil || !busy {
			return err
		}
		if time.Now().After(giveUp) {
			return s.failed(errLogHeld)
		}
		if err := sleep(ctx, retryWithin); err != nil {
			return s.failed(err)
		}
	}
}

func emptyLog(t *session) bool {
	var busy, frames, copied int64
	t.row("PRAGMA wal_checkpoint(TRUNCATE)", nil, &busy, &frames, &copied)
	return busy == 0
}

// Usage implements store.Measurer. Entries includes those that have expired and are not deleted yet.
func (s *Store) Usage(ctx context.Context) (usage store.Usage, err error) {
	err = s.read(ctx, func(t *session) {
		usage = store.Usage{Entries: t.number("SELECT count(*) FROM entries"), Bytes: usedBytes(t), MaxBytes: s.limits.file}
	})
	return usage, err
}

func usedBytes(t *session) int64 {
	return (t.number("PRAGMA page_count") - t.number("PRAGMA freelist_count")) * pageSize
}
