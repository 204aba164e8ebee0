package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/store"
)

var (
	// ErrCutOff is wrapped by the error of a mark that the ledger did not get.
	ErrCutOff = errors.New("larder: the ledger cannot be reached, so the change is in this process only until it can")
	// ErrClosed is for whatever is asked of a closed cache.
	ErrClosed = errors.New("larder: the cache is closed")
)

func cutOff(cause error) error { return fmt.Errorf("%w: %w", ErrCutOff, cause) }

// A Ticket follows marks to the ledger and on to the other nodes.
type Ticket struct {
	kind ledger.Kind
	tags []ledger.Tag
	// guard, if there is one, can call the marks off at the last moment.
	guard func() bool

	// made is closed once the node's own ledger has the marks. The fields below are then set.
	made chan struct{}
	err  error
	// Position is that of the marks in the node's own ledger, or zero if they were called off.
	Position ledger.Position
	// Alone is set if nothing else has marked the tag since the guard was called.
	Alone bool

	shared     uint64
	answeredAt Instant
	// acknowledged is closed once every lease has the marks.
	acknowledged chan struct{}
}

// Mark marks tags, and returns nil once no node can answer without knowing that.
// If the ledger cannot be reached, they are marked on this node and sent later.
func (f *Follower) Mark(ctx context.Context, kind ledger.Kind, tags []ledger.Tag) error {
	var tickets []*Ticket
	for chunk := range slices.Chunk(tags, store.MaxTags) {
		tickets = append(tickets, &Ticket{kind: kind, tags: chunk})
	}
	f.send(tickets...)
	for _, ticket := range tickets {
		select {
		case <-ticket.made:
		case <-ctx.Done():
			// The tickets go on without their caller, who must find the marks on this node.
			f.mu.Lock()
			defer f.mu.Unlock()
			f.Local.Mark(kind, f.Now(), tags...)
			f.Marked()
			return fmt.Errorf("larder: the change is in this process, and on its way to the others: %w", ctx.Err())
		}
		if err := f.Await(ctx, ticket); err != nil {
			return err
		}
	}
	return nil
}

// Replace makes hard marks for a value that is about to take the place of those
// with the first tag, unless guard, which may be nil, says no. It does not wait for other nodes.
func (f *Follower) Replace(guard func() bool, tags ...ledger.Tag) *Ticket {
	ticket := &Ticket{kind: ledger.Hard, tags: tags, guard: guard}
	f.send(ticket)
	<-ticket.made
	return ticket
}

// Revoke makes a hard mark on this node at once, unless guard says no, and sends it without waiting.
func (f *Follower) Revoke(tag ledger.Tag, guard func() bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.keepForLater(&Ticket{kind: ledger.Hard, tags: []ledger.Tag{tag}, guard: guard})
	f.nudge()
}

func (f *Follower) send(tickets ...*Ticket) {
	for _, ticket := range tickets {
		ticket.made = make(chan struct{})
	}
	f.mu.Lock()
	switch {
	case f.left:
		f.fail(tickets, ErrClosed)
	case f.frozen():
		f.fail(tickets, cutOff(f.failure))
	default:
		f.tickets = append(f.tickets, tickets...)
		f.nudge()
	}
	f.mu.Unlock()
}

// Await returns nil once no node can answer without knowing a ticket's marks.
func (f *Follower) Await(ctx context.Context, ticket *Ticket) error {
	if ticket.acknowledged == nil {
		return ticket.err
	}
	return f.awaitLeases(ctx, ticket)
}

// awaitLeases needs no answer from the ledger to end. Any lease that was held when
// the marks were made has run out a period later, and a renewal brings the marks with it.
func (f *Follower) awaitLeases(ctx context.Context, ticket *Ticket) error {
	timer := time.NewTimer(ticket.answeredAt + store.LeasePeriod - f.Now())
	defer timer.Stop()
	var err error
	select {
	case <-ticket.acknowledged:
		return nil
	case <-timer.C:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-f.open.Done():
		err = ErrClosed
	}
	select {
	case <-ticket.acknowledged:
		return nil
	default:
		return fmt.Errorf("larder: the change is recorded, but other nodes may take %v to have it: %w", store.LeasePeriod, err)
	}
}

// takeMarks moves as many waiting marks into a round as it can carry, the oldest first.
func (f *Follower) takeMarks(r *round) {
	if len(f.tickets)+len(f.unsent) == 0 {
		return
	}
	r.askers = map[store.Tag]int{}
	taken := map[kindOf]bool{}
	add := func(mark kindOf) {
		r.askers[mark.tag]++
		switch {
		case taken[mark]:
		case mark.kind == ledger.Hard:
			r.request.Hard = append(r.request.Hard, mark.tag)
		default:
			r.request.Soft = append(r.request.Soft, mark.tag)
		}
		taken[mark] = true
	}
	r.resent = f.unsent.Take(store.MaxTags)
	for tag, kind := range r.resent {
		add(kindOf{tag, kind})
	}
	for len(f.tickets) > 0 && len(taken)+len(f.tickets[0].tags) <= store.MaxTags {
		ticket := f.tickets[0]
		f.tickets[0], f.tickets = nil, f.tickets[1:]
		// Under the lock, so that the answer holds every mark that the guard has not seen.
		if ticket.guard != nil && !ticket.guard() {
			ticket.tags = nil // its caller still waits, for the marks that called it off
		}
		r.tickets = append(r.tickets, ticket)
		for _, tag := range ticket.tags {
			add(kindOf{tag, ticket.kind})
		}
	}
}

type kindOf struct {
	tag  ledger.Tag
	kind ledger.Kind
}

// marksSent completes a round's tickets, once its answer has been applied.
func (f *Follower) marksSent(r *round, update store.Update) {
	whole := update.Epoch == r.request.Epoch && update.From == r.request.Position && update.Through == update.Head
	position, _ := f.place.Load().local(update.Head)
	now := f.Now()
	for _, ticket := range r.tickets {
		switch {
		case ticket.tags == nil:
		case update.Through < update.Head:
			// They are on a later page, and this node must not answer without them either.
			ticket.Position = f.Local.Mark(ticket.kind, now, ticket.tags...)
		default:
			tag := ticket.tags[0]
			ticket.Position = position
			ticket.Alone = ticket.guard != nil && whole && r.askers[tag] == 1 && !slices.ContainsFunc(update.Marks, func(mark store.Mark) bool {
				return mark.Tag == tag && (mark.Position < update.Head || mark.Earlier > r.request.Position)
			})
		}
		ticket.shared, ticket.answeredAt, ticket.acknowledged = update.Head, now, make(chan struct{})
		f.awaited = append(f.awaited, ticket)
	}
	// Before the callers wake, so that one whose context is done still learns that nothing was left to wait for.
	f.acknowledge(update)
	for _, ticket := range r.tickets {
		close(ticket.made)
	}
}

// acknowledge ends the waits that an update of the node's epoch shows to be over.
func (f *Follower) acknowledge(update store.Update) {
	// Remembered, because the doorbell can tell of it before the round that made the marks has ended.
	f.acknowledged = max(f.acknowledged, update.Acknowledged)
	for len(f.awaited) > 0 {
		if ticket := f.awaited[0]; ticket.shared <= f.acknowledged {
			close(ticket.acknowledged)
		} else if f.Now()-ticket.answeredAt < store.LeasePeriod {
			return
		}
		f.awaited[0], f.awaited = nil, f.awaited[1:]
	}
}

// untilNextPoll is for a doorbell that is missing or silent, as it is when a lease runs out.
func (f *Follower) untilNextPoll(now Instant) time.Duration {
	if len(f.awaited) == 0 {
		return never
	}
	least := 200 * time.Microsecond
	if f.lease.id != "" {
		least = 5 * time.Millisecond
	}
	return f.sentAt + min(max(least, (f.sentAt-f.awaited[0].answeredAt)/2), 200*time.Millisecond) - now
}

// failAll fails a round's tickets and those behind them, which would only fail in their turn.
func (f *Follower) failAll(tickets []*Ticket, err error) {
	f.fail(append(tickets, f.tickets...), err)
	f.tickets = nil
}

func (f *Follower) fail(tickets []*Ticket, err error) {
	for _, ticket := range tickets {
		f.keepForLater(ticket)
		ticket.err = err
		close(ticket.made)
	}
}

// keepForLater makes a ticket's marks on this node alone, unless its guard says no.
func (f *Follower) keepForLater(ticket *Ticket) {
	if ticket.tags == nil || (ticket.guard != nil && !ticket.guard()) {
		return
	}
	ticket.Position, ticket.Alone = f.Local.Mark(ticket.kind, f.Now(), ticket.tags...), true
	for _, tag := range ticket.tags {
		f.unsent.Add(tag, ticket.kind, f.MaxUnsent)
	}
	f.Marked()
}
