package postgres

import (
	"context"
	"time"

	"github.com/larder-cache/larder/internal/pgclient"
)

const (
	pruneEvery = 10 * time.Second
	pruneStep  = 1000 // rows of each table
)

// pruneIfDue starts to delete dead rows. It follows use, not a timer, so that an
// idle process lets a serverless database sleep.
func (s *Store) pruneIfDue() {
	due := s.nextPrune.Load()
	if !s.ready.Load() || due != nil && time.Now().Before(*due) {
		return
	}
	if !s.nextPrune.CompareAndSwap(due, new(time.Now().Add(pruneEvery))) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spawn(func() {
		for s.pruneOnce() {
			s.nextPrune.Store(new(time.Now().Add(pruneEvery)))
		}
	})
}

// pruneOnce reports whether there is more to do. After a failure, the next round does it.
func (s *Store) pruneOnce() (more bool) {
	// Close lets a step finish if it is quick, or a process that lives briefly would never prune.
	ctx, cancel := context.WithTimeout(s.sockets, pgclient.Patience)
	defer cancel()
	err := s.call(ctx, s.entries, "CALL %q.prune($1)", []any{int64(pruneStep)}, &more)
	return err == nil && more
}
