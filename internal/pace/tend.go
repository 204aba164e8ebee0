package pace

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/protect"
	"github.com/larder-cache/larder/store"
)

// This file is the goroutine that a lane has while calls wait or the store is owed news.
//
// The fleet changes a record under its key's load lock, so that any shared store can hold
// a budget. All that has gathered on a node during one such exchange goes into the next.

// stayActive is how long after its last call a node goes on showing that it is alive.
const stayActive = 10 * time.Second

// tend has the goroutine look at the lane. l.mu is held.
func (l *lane) tend() {
	if l.running {
		select {
		case l.wake <- struct{}{}:
		default:
		}
		return
	}
	if l.running = l.pacer.start(l.run); !l.running {
		l.dismiss()
	}
}

func (l *lane) run() {
	timer := time.NewTimer(remembered)
	defer timer.Stop()
	for {
		again, more := l.turn()
		if !more {
			return
		}
		timer.Reset(again)
		select {
		case <-l.wake:
		case <-timer.C:
		case <-l.pacer.open.Done():
			l.leave()
			return
		}
	}
}

// turn does what is due, and returns when to come back, if at all.
func (l *lane) turn() (again time.Duration, more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	at, shared := now(), l.pacer.Store != nil
	l.record.tidy(at, l.own)
	due := l.changed || (len(l.queue) > 0 && !l.decidesAlone(at)) || (l.own.Active && at-l.readAt >= heartbeat)
	if l.cutOff {
		due = at-l.readAt >= heartbeat && (due || at-l.lastUsed < stayActive)
	}
	switch {
	case shared && due && l.cutOff:
		// No call waits for an attempt that will probably fail.
		if l.readAt = at; !l.reconnecting {
			l.reconnecting = l.pacer.start(l.reconnect)
		}
		again = l.serve(at)
	case shared && due:
		again = l.exchange()
	default:
		again = l.serve(at)
	}
	at = now()
	owed := shared && (l.own.Active || l.changed) && (!l.cutOff || at-l.lastUsed < stayActive)
	if owed || (l.cutOff && len(l.queue) > 0) {
		again = min(again, heartbeat)
	}
	l.running = owed || len(l.queue) > 0
	return again, l.running
}

// reconnect ends a lane's cut-off if a whole exchange succeeds: a store may answer reads and take no writes.
func (l *lane) reconnect() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed = true
	l.exchange()
	if l.reconnecting = false; !l.cutOff {
		l.changed = true
		l.tend()
	}
}

// exchange brings the record up to date, serves the queue by it and gives it back. l.mu is held, but not throughout.
func (l *lane) exchange() (again time.Duration) {
	p, owner := l.pacer, rand.Text()
	// A lane with no limits only looks whether another node has learned of any.
	locking := l.changed || l.counted(now())
	l.mu.Unlock()
	data, err := p.fetch(l.key, owner, locking)
	l.mu.Lock()

	at := now()
	if l.readAt = at; err != nil {
		l.cutOff, l.changed = true, l.changed || locking
		return l.serve(at)
	}
	// If the store has lost its record, this node's copy is the best that there is.
	if data != nil {
		l.adopt(data)
	}
	l.everRead = true
	l.record.tidy(at, l.own)
	if !locking && l.counted(at) {
		l.changed = true
		return 0
	}
	again = l.serve(at)
	if !locking {
		return again
	}

	configured := l.limits.Requests > 0 || l.limits.Concurrency > 0
	l.countOutlasted(at)
	l.own.Seen, l.own.Closed = at, p.open.Err() != nil
	l.own.Active = !l.own.Closed && (len(l.own.Flying)+len(l.queue) > 0 || (configured && at-l.lastUsed < stayActive))
	write := store.Write{Key: l.key, Owner: owner}
	if l.own.Closed {
		l.record.Nodes[p.node] = l.parting(at)
	}
	write.TTL = l.record.lifetime(at)
	write.Value, _ = json.Marshal(l.record) // it holds nothing that cannot be encoded, and without a value only the lock goes
	l.record.Nodes[p.node] = l.own
	told := l.untold
	l.untold, l.changed = nil, false
	l.mu.Unlock()
	err = p.call(func(ctx context.Context) error { return p.Store.Write(ctx, []store.Write{write}) })
	l.mu.Lock()
	// A store that takes no writes would have every node spend the whole.
	if l.cutOff = err != nil; l.cutOff {
		l.untold, l.changed = append(told, l.untold...), true
	} else {
		l.fleet = l.record.fleetSize()
	}
	return again
}

// parting is the last that a node says. It counts the calls under way as made, since it will not report their end.
func (l *lane) parting(at instant) *usage {
	last := &usage{Seen: at, Closed: true, Spent: slices.Clone(l.own.Spent)}
	if l.limits.Requests > 0 {
		for range l.own.flying(AnyResource) {
			last.spend(at+slowestArrival+l.limits.Per, l.limits.Per)
		}
	}
	return last
}

// adopt replaces the record with the store's, and adds what only this node knows.
func (l *lane) adopt(data []byte) {
	l.record = parseRecord(data)
	if earlier := l.record.Nodes[l.pacer.node]; earlier != nil && !l.everRead {
		// It is what a lane that has been swept away had spent.
		l.own.Spent = append(earlier.Spent, l.own.Spent...)
	}
	l.record.Nodes[l.pacer.node] = l.own
	l.record.tidy(now(), l.own)
	for i := range l.untold {
		l.record.learn(&l.untold[i])
	}
}

// leave gives the node's share back, and ends the waits.
func (l *lane) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dismiss()
	if l.pacer.Store != nil && !l.cutOff && (l.changed || l.own.Active) {
		l.changed = true
		l.exchange()
		l.dismiss()
	}
	l.running = false
}

func (l *lane) dismiss() {
	for _, w := range l.queue {
		l.setQueued(w, false)
		w.verdict <- l.pacer.ErrClosed
	}
	l.queue = nil
}

var errUnusable = errors.New("the store is being left alone")

// takeOverAfter times the timeout is how long a record's lock is left to a holder, who needs it for one round trip.
const takeOverAfter = 5

// fetch returns a record, with its lock if that is asked for.
func (p *Pacer) fetch(key, owner string, locking bool) ([]byte, error) {
	if !locking {
		return p.read(key)
	}
	lock := store.Lock{Key: key, Owner: owner}
	var holder string
	var heldSince time.Time
	for pause, began := 200*time.Microsecond, time.Now(); time.Since(began) < 2*takeOverAfter*p.Timeout; pause = min(2*pause, 10*time.Millisecond) {
		var answers []store.Locked
		err := p.call(func(ctx context.Context) (err error) {
			answers, err = p.Store.Lock(ctx, []store.Lock{lock})
			return err
		})
		switch {
		case err != nil || len(answers) != 1:
			return nil, errors.Join(errUnusable, err)
		case answers[0].Holder == owner:
			return answers[0].Value, nil
		case answers[0].Holder != holder:
			holder, heldSince = answers[0].Holder, time.Now()
		case time.Since(heldSince) > takeOverAfter*p.Timeout:
			lock.Over = holder
		}
		time.Sleep(pause/2 + mathrand.N(pause))
	}
	return nil, errUnusable
}

func (p *Pacer) read(key string) (data []byte, err error) {
	err = p.call(func(ctx context.Context) (err error) {
		data, _, err = p.Store.Get(ctx, key)
		return err
	})
	return data, err
}

func (p *Pacer) call(f func(context.Context) error) error {
	if !p.Usable() {
		return errUnusable
	}
	ctx, cancel := context.WithTimeout(context.Background(), p.Timeout)
	defer cancel()
	err := protect.Call(func() error { return f(ctx) })
	if err != nil && ctx.Err() != nil {
		p.Slow(err)
	}
	return err
}
