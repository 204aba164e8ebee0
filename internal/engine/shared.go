package engine

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/fleet"
	"github.com/larder-cache/larder/internal/protect"
	"github.com/larder-cache/larder/store"
)

// A sharedTier is a store with a ledger and load locks, and the calls that are on their way to it.
type sharedTier struct {
	*fleet.Follower
	store store.Shared
	gate  gate
	end   context.CancelFunc

	reads  batcher[*inquiry]
	locks  batcher[*inquiry]
	writes batcher[*outgoing]

	fetchesMu sync.Mutex
	fetches   map[Key]*fetch

	// node and owners make the names under which locks are held.
	node   string
	owners atomic.Uint64
	// renewing is set while a timer will renew the locks.
	renewing atomic.Bool
	// refusingUntil is set for a while after a write has failed.
	refusingUntil atomic.Int64
}

// unsentTagBytes is what a mark costs while it waits for the ledger.
const unsentTagBytes = 64

func (e *Engine) connect(shared store.Shared, o Options) {
	s := &sharedTier{store: shared, fetches: map[Key]*fetch{}, node: rand.Text()[:16]}
	e.shared = s
	timeout := min(o.StoreTimeout, never/writePatience)
	patience := writePatience * timeout
	s.gate.log, s.gate.probe = e.Log, func(ctx context.Context) error {
		// It gets more time than it may take, so that it can make a connection for the next one.
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		began := e.Now()
		err := protect.Call(func() error { _, err := shared.GetMany(ctx, []string{o.Name + ":probe"}); return err })
		if err == nil && e.Now()-began > timeout {
			return errTimedOut
		}
		return err
	}
	life, end := context.WithCancel(context.Background())
	s.end = end
	slow := func(err error) { s.gate.trip(e.open, err) }
	s.reads = batcher[*inquiry]{life: life, call: e.readBatch, timeout: timeout, patience: patience, slow: slow}
	s.locks = batcher[*inquiry]{life: life, call: e.lockBatch, timeout: timeout, patience: patience, slow: slow, late: e.releaseLate}
	s.writes = batcher[*outgoing]{life: life, call: e.writeBatch, timeout: patience, patience: patience, slow: slow, dropped: e.dropWrites}
	s.Follower = fleet.Start(fleet.Options{
		Shared: shared, Name: o.Name, Local: e.ledger,
		Timeout: timeout, Leaseless: o.Leaseless, MaxUnsent: int(min(10_000, o.Memory/64/unsentTagBytes)),
		Now: e.Now, Reads: e.reads, Marked: e.memory.fit, Log: e.Log,
	}, &e.trustedUntil)
}

// Shared reports whether the engine has a store with a ledger.
func (e *Engine) Shared() bool { return e.shared != nil }

// usable reports whether the store is worth calling. A node that is cut off leaves it alone.
func (s *sharedTier) usable() bool { return s.Reachable() && !s.gate.shut.Load() }

// The first letter of a lock's owner says what it is held for.
const (
	forLoad  = "l"
	forWrite = "w"
)

func (s *sharedTier) newOwner(purpose string) string {
	var buffer [32]byte
	return string(strconv.AppendUint(append(append(buffer[:0], purpose...), s.node...), s.owners.Add(1), 36))
}

func (s *sharedTier) close() error {
	// In this order, since a lock that is granted late is given back by a write.
	<-s.locks.drained()
	<-s.writes.drained()
	s.end()
	return s.Close()
}

func (e *Engine) storeFailed(key Key, err error) {
	key.Space.storeErrors.Add(1)
	if err != nil {
		e.complain(key.Space, complainStore, slog.Any("error", err))
	}
}

// pollPause is how long to leave a lock alone, after having waited for it so far.
func pollPause(waited time.Duration) time.Duration {
	return min(max(time.Millisecond, waited/4), 100*time.Millisecond)
}
