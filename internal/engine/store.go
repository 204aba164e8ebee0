package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/protect"
	"github.com/larder-cache/larder/store"
)

// guardedStore keeps a slow or failing store without a ledger from holding reads up.
type guardedStore struct {
	store.Store
	timeout time.Duration
	// epoch names this process's ledger in the entries that it writes.
	epoch    uint64
	timeline timeline

	// Reads and writes have a breaker each: a store that is full refuses writes and still answers reads.
	reads, writes breaker

	mu       sync.Mutex
	draining bool
	// writing counts the finished loads whose writes are under way.
	writing sync.WaitGroup
	// turns holds, for each key that is being written, the channel that its last writer will close.
	turns map[Key]chan struct{}
}

// writePatience times the timeout is allowed to a write, which no read waits for.
const writePatience = 10

func newGuardedStore(o Options) *guardedStore {
	return &guardedStore{
		Store: o.Store, timeout: min(o.StoreTimeout, never/writePatience),
		epoch: rand.Uint64(), turns: map[Key]chan struct{}{},
		reads: breaker{log: o.Logger, guards: "reads"}, writes: breaker{log: o.Logger, guards: "writes"},
	}
}

// expectWrite makes drain wait for a call of writing.Done. It reports false if it is too late for that.
func (s *guardedStore) expectWrite() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.draining {
		s.writing.Add(1)
	}
	return !s.draining
}

func (s *guardedStore) drain() {
	s.mu.Lock()
	s.draining = true
	s.mu.Unlock()
	s.writing.Wait()
}

// takeTurn waits for this process's earlier writes of a key. A slow one could
// otherwise land after a later write or deletion, and undo it.
func (s *guardedStore) takeTurn(key Key) (done func()) {
	mine := make(chan struct{})
	s.mu.Lock()
	earlier := s.turns[key]
	s.turns[key] = mine
	s.mu.Unlock()
	if earlier != nil {
		<-earlier
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if close(mine); s.turns[key] == mine {
			delete(s.turns, key)
		}
	}
}

func (s *guardedStore) get(key Key) ([]byte, bool, error) {
	var data []byte
	var found bool
	err := s.call(key, &s.reads, s.timeout, func(ctx context.Context) (err error) {
		data, found, err = s.Get(ctx, key.inStore())
		return err
	})
	if err != nil {
		return nil, false, err // the call may still be running, so its results are not touched
	}
	return data, found, nil
}

func (s *guardedStore) set(key Key, data []byte, ttl time.Duration) error {
	return s.call(key, &s.writes, writePatience*s.timeout, func(ctx context.Context) error { return s.Set(ctx, key.inStore(), data, ttl) })
}

// remove is tried even while writes fail: a deletion that is skipped leaves a wrong value behind.
func (s *guardedStore) remove(key Key) error {
	return s.call(key, &s.reads, writePatience*s.timeout, func(ctx context.Context) error { return s.Delete(ctx, key.inStore()) })
}

var errResting = errors.New("it has been failing, and is being left alone for a moment")

// call returns at the timeout even if the store ignores its context.
func (s *guardedStore) call(key Key, b *breaker, timeout time.Duration, f func(context.Context) error) error {
	err := errResting
	if b.allow() {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		result := make(chan error, 1)
		go func() { result <- protect.Call(func() error { return f(ctx) }) }()
		select {
		case err = <-result:
		case <-ctx.Done():
			err = fmt.Errorf("no answer in %v: %w", timeout, ctx.Err())
		}
		b.record(err)
	}
	if err != nil {
		key.Space.storeErrors.Add(1)
		return fmt.Errorf("larder: this process has the change, but the store does not: %w", err)
	}
	return nil
}

const (
	breakAfter = 3
	breakFor   = 5 * time.Second
)

// A breaker stops calls after a few failures in a row, then lets one through now and then.
type breaker struct {
	log    *slog.Logger
	guards string

	mu       sync.Mutex
	failures int
	retryAt  time.Time
}

func (b *breaker) allow() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures < breakAfter {
		return true
	}
	if time.Now().Before(b.retryAt) {
		return false
	}
	b.retryAt = time.Now().Add(breakFor)
	return true
}

func (b *breaker) record(err error) {
	b.mu.Lock()
	before := b.failures
	if err == nil {
		b.failures = 0
	} else {
		b.failures, b.retryAt = min(before+1, breakAfter), time.Now().Add(breakFor)
	}
	b.mu.Unlock()
	switch {
	case err == nil && before == breakAfter:
		b.log.Info("larder: the store works again", "calls", b.guards)
	case err != nil && before == 0:
		b.log.Warn("larder: a call to the store failed", "calls", b.guards, "error", err)
	case err != nil && before == breakAfter-1:
		b.log.Error("larder: the store keeps failing, so it is skipped until it works again", "calls", b.guards, "error", err)
	}
}
