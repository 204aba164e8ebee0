package edge

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/protect"
	"github.com/larder-cache/larder/store"
)

// This file follows a shared ledger, on the node that holds a CDN's lock.

const (
	// tick is how often each node asks for the lock. Its holder thereby renews it.
	tick = store.LockPeriod * 3 / 10
	// storePatience is how long a call to the store may take.
	storePatience = 3 * time.Second
	// leastPause lets a burst of rings share a round trip.
	leastPause = 2 * time.Millisecond
	// unsettledPoll is for a doorbell that is missing or silent while a wave waits.
	unsettledPoll = 50 * time.Millisecond
)

// A fleetSource is used by one goroutine, but for head.
type fleetSource struct {
	*purger
	store      store.Shared
	key, owner string
	ring       chan struct{}

	stopListening func()
	// read is the position through which marks have become waves.
	read position
	// stored is the record as the store last had it, and recorded says whether it has ever had one.
	stored      []byte
	recorded    bool
	roster      roster
	checkpoints []checkpoint
}

func newFleetSource(p *purger, shared store.Shared) *fleetSource {
	return &fleetSource{purger: p, store: shared, key: p.storeKey(), owner: rand.Text(), ring: make(chan struct{}, 1), stopListening: func() {}}
}

func (s *fleetSource) follow(ctx context.Context) {
	for nextTick := time.Now(); ctx.Err() == nil; {
		var err error
		ticks, behind := !time.Now().Before(nextTick), false
		if ticks {
			nextTick = time.Now().Add(tick)
			err = withPatience(ctx, s.contend)
		}
		if s.counts.Purging && err == nil { // only this goroutine changes that
			err = withPatience(ctx, func(ctx context.Context) (err error) {
				behind, err = s.sync(ctx)
				return err
			})
		}
		if ticks && err == nil {
			err = withPatience(ctx, s.keepRecords)
		}
		if ctx.Err() == nil && (ticks || err != nil) {
			s.noteStore(err)
		}

		pause := time.Until(nextTick)
		switch {
		case err != nil:
			sleep(ctx, pause, nil)
			continue
		case behind:
			continue
		case len(s.waves) > 0:
			pause = min(pause, unsettledPoll)
		}
		sleep(ctx, leastPause, nil)
		sleep(ctx, pause-leastPause, s.ring)
	}
}

func withPatience(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	return protect.Call(func() error { return step(ctx) })
}

// noteStore logs nothing: the cache already says that its store is down.
func (s *fleetSource) noteStore(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.storeError = ""; err != nil {
		s.storeError = "the store: " + err.Error()
	}
}

// sync reads the next marks, and admits those that every node has. It reports whether there are more.
func (s *fleetSource) sync(ctx context.Context) (behind bool, err error) {
	request := store.Request{Hard: s.roster.retired}
	if s.read != lost {
		request.Epoch, request.Position = s.epoch, uint64(s.read)
	}
	update, err := s.store.Sync(ctx, s.engine.Name, request)
	if err != nil {
		return false, err
	}
	s.roster.retired = nil
	s.receive(request, update)
	for len(s.waves) > 0 && s.settled(&s.waves[0], update) {
		s.admit(ctx)
	}
	return s.read < position(update.Head), nil
}

func (s *fleetSource) receive(request store.Request, update store.Update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := wave{from: s.read, through: position(update.Through), seenAt: time.Now()}
	switch {
	case update.Epoch != request.Epoch || update.From > request.Position:
		// Marks are missing. If there has never been one, no response that is on its way can be out of date.
		w.marks, w.from, w.through = ledger.Set{ledger.Everything: ledger.Hard}, lost, position(update.Head)
		if w.once = !s.recorded && update.Head == 0; !w.once {
			s.engine.Log.Warn("larder: it is not known how far the CDN has been purged, so all of the cache's responses are", "cdn", s.Name)
		}
		s.queue.clear()
		s.epoch, s.through, s.waves, s.checkpoints, s.recorded = update.Epoch, lost, nil, nil, true
	case w.through <= w.from:
		return
	default:
		for _, mark := range update.Marks {
			// A wave's marks were all sent by one time, or not at all. Those of one position always agree.
			at := position(mark.Position)
			sentAt := s.sentAt(at)
			if w.marks != nil && sentAt.Sub(w.sentAt).Abs() > time.Millisecond {
				earlier := w
				earlier.through = at - 1
				s.waves, w.marks, w.from = append(s.waves, earlier), nil, at-1
			}
			w.sentAt = sentAt
			kind := ledger.Hard
			if mark.Soft {
				kind = ledger.Soft
			}
			w.marks.Add(mark.Tag, kind, s.maxItems)
		}
	}
	s.read, s.waves = w.through, append(s.waves, w)
}

// settled reports whether every node has a wave's marks, or has lost the lease without which it gives a CDN nothing old.
// Paths always wait that long, for the node that made a mark to say what it stands for.
func (s *fleetSource) settled(w *wave, update store.Update) bool {
	return w.once || !w.sentAt.IsZero() || time.Since(w.seenAt) >= store.LeasePeriod ||
		(s.paths == nil && update.Acknowledged > 0 && position(update.Acknowledged) >= w.through)
}

// listen keeps the doorbell connected until the function that it returns is called.
func (s *fleetSource) listen() (stop func()) {
	ctx, cancel := context.WithCancel(s.open)
	var listening sync.WaitGroup
	listening.Go(func() {
		for ; ctx.Err() == nil; sleep(ctx, tick, nil) {
			// Without it, marks arrive with each tick.
			_ = protect.Call(func() error { return s.store.Listen(ctx, s.engine.Name, func(store.Update) { signal(s.ring) }) })
		}
	})
	return func() {
		cancel()
		listening.Wait()
	}
}

func (s *fleetSource) head(ctx context.Context) (epoch uint64, at position, err error) {
	err = withPatience(ctx, func(ctx context.Context) error {
		update, err := s.store.Sync(ctx, s.engine.Name, store.Request{})
		epoch, at = update.Epoch, position(update.Head)
		return err
	})
	return epoch, at, err
}
