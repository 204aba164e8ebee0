package memstore

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/larder-cache/larder/store"
)

type ledger struct {
	epoch, floor, head uint64

	marks  []mark // in order of position
	leases map[string]lease
	// doubtUntil is when the leases that were lost with the last epoch have run out.
	doubtUntil time.Time
}

type mark struct {
	store.Mark
	made time.Time
}

type lease struct {
	position uint64
	until    time.Time
}

type listener struct {
	name string
	ring func(store.Update)
}

// Restart loses every ledger, as a server does that loses data, and keeps the
// entries. Nobody is rung: the next Sync of each name starts its new epoch.
func (s *Store) Restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.ledgers)
	s.restarted = true
}

// Sync implements store.Ledger.
func (s *Store) Sync(ctx context.Context, name string, request store.Request) (update store.Update, err error) {
	var rings []func()
	err = s.atomically(ctx, func() {
		l := s.ledgers[name]
		if l == nil {
			l = newLedger(s.restarted)
		} else if request.Epoch == l.epoch && request.Position > l.head {
			l = newLedger(true)
		}
		s.ledgers[name] = l

		head, acknowledged := l.head, l.acknowledged()
		made := l.append(request, s.maxMarks)
		from, applied := request.Position, request.Position
		if request.Epoch != l.epoch {
			from, applied = 0, l.head
		}
		if request.Release {
			delete(l.leases, request.Lease)
		} else if request.Lease != "" {
			l.leases[request.Lease] = lease{applied, time.Now().Add(store.LeasePeriod)}
		}

		if request.Epoch == 0 || from < l.floor {
			update = l.update(head, l.head, made)
		} else {
			update = l.page(from)
		}
		if l.head == head && update.Acknowledged == acknowledged {
			return
		}
		for each := range s.listeners {
			if each.name == name {
				news := l.update(head, l.head, made)
				rings = append(rings, func() { each.ring(news) })
			}
		}
	})
	for _, ring := range rings {
		ring()
	}
	return update, err
}

// Find implements store.Ledger.
func (s *Store) Find(ctx context.Context, name string, tags []store.Tag) (update store.Update, err error) {
	err = s.atomically(ctx, func() {
		if l := s.ledgers[name]; l != nil {
			wanted := setOf(tags)
			found := slices.DeleteFunc(slices.Clone(l.marks), func(m mark) bool { return !wanted[m.Tag] })
			update = l.update(l.floor, l.head, found)
		}
	})
	return update, err
}

// Listen implements store.Ledger. It rings from the goroutine of the Sync that
// moved something, so rings may overlap, and not when a lease merely runs out.
func (s *Store) Listen(ctx context.Context, name string, ring func(store.Update)) error {
	me := &listener{name, ring}
	if err := s.atomically(ctx, func() { s.listeners[me] = struct{}{} }); err != nil {
		return err
	}
	ring(store.Update{})
	<-ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.listeners, me)
	return ctx.Err()
}

func newLedger(afterLoss bool) *ledger {
	l := &ledger{epoch: rand.Uint64() | 1, leases: map[string]lease{}}
	if afterLoss {
		l.doubtUntil = time.Now().Add(store.LeasePeriod)
	}
	return l
}

// append marks the request's tags, trims, and returns the new marks, trimmed or not.
func (l *ledger) append(request store.Request, maxMarks int) []mark {
	if len(request.Hard)+len(request.Soft) == 0 {
		return nil
	}
	l.head++
	made := slices.Concat(l.replace(request.Hard, false), l.replace(request.Soft, true))
	l.marks = append(l.marks, made...)
	if excess := len(l.marks) - maxMarks; excess > 0 {
		l.floor = l.marks[excess-1].Position
		l.marks = l.marks[excess:]
	}
	return made
}

// replace removes the tags' marks of one kind, and returns their successors.
func (l *ledger) replace(tags []store.Tag, soft bool) (made []mark) {
	replaced, earlier := setOf(tags), map[store.Tag]uint64{}
	l.marks = slices.DeleteFunc(l.marks, func(m mark) bool {
		if m.Soft != soft || !replaced[m.Tag] {
			return false
		}
		earlier[m.Tag] = m.Position
		return true
	})
	for _, tag := range tags {
		made = append(made, mark{store.Mark{Tag: tag, Position: l.head, Soft: soft, Earlier: earlier[tag]}, time.Now()})
	}
	return made
}

func (l *ledger) page(from uint64) store.Update {
	var page []mark
	for _, m := range l.marks {
		if n := len(page); n >= store.MaxTags && page[n-1].Position != m.Position {
			return l.update(from, page[n-1].Position, page)
		}
		if m.Position > from {
			page = append(page, m)
		}
	}
	return l.update(from, l.head, page)
}

func (l *ledger) update(from, through uint64, marks []mark) store.Update {
	update := store.Update{Epoch: l.epoch, From: from, Through: through, Head: l.head, Acknowledged: l.acknowledged()}
	for _, m := range marks {
		if m.Soft {
			m.Age = time.Since(m.made)
		}
		update.Marks = append(update.Marks, m.Mark)
	}
	return update
}

func (l *ledger) acknowledged() uint64 {
	now := time.Now()
	if now.Before(l.doubtUntil) {
		return 0
	}
	lowest := l.head
	for _, held := range l.leases {
		if now.Before(held.until) {
			lowest = min(lowest, held.position)
		}
	}
	return lowest
}

func setOf(tags []store.Tag) map[store.Tag]bool {
	set := make(map[store.Tag]bool, len(tags))
	for _, tag := range tags {
		set[tag] = true
	}
	return set
}
