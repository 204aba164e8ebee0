package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/larder-cache/larder/internal/fleet"
	"github.com/larder-cache/larder/internal/ledger"
)

// A Load is one attempt to get a key's value from the origin. It ends once: by
// Commit, Fail or Abandon, or at its deadline. Later calls of those do nothing.
type Load struct {
	// Previous is the entry that the leader found, if it was still valid when the load began.
	Previous *Entry

	loadTerms
	engine   *Engine
	stamp    ledger.Position
	sequence uint64
	began    Instant
	// restarted is when its turn came, if it had to wait for other nodes.
	restarted Instant
	tags      []string
	trace     Trace
	done      chan struct{}
	// call is the trace of the loader call that has the load in hand.
	call atomic.Pointer[Trace]
	turn turn
	// ticket is that of the shared mark through which it replaces a value.
	ticket atomic.Pointer[fleet.Ticket]
	// letGoAt is when a budget let its call go, if that had to wait.
	letGoAt atomic.Int64
	// span is nil unless loads are traced.
	span atomic.Pointer[callSpan]
	// ruledOut is set if the store's value must go.
	ruledOut atomic.Bool
	// personal is private for a page, whose key may turn out to name a user only once its head has come.
	personal atomic.Bool

	mu          sync.Mutex
	key         Key
	joinable    bool
	ended       bool
	deadline    *deadline
	unhook      func() bool // undoes endWithEngine
	onInterrupt func(error)
	watched     ledger.Tag
	preview     any
	previewed   chan struct{} // made by the first caller to wait for a preview
	callers     []context.Context
	firstCaller [1]context.Context // holds callers while there is one
	lock        heldLock
	yieldAt     Instant // see MayNeverEnd
	signpost    *Entry
	written     *batch[*outgoing] // takes its result to a shared store

	// The result, which is read only after done is closed.
	entry     *Entry
	err       error
	stored    bool
	fromStore bool
	rewrites  bool // the last value's write to the store failed; only the leader uses this
	// inherited has a Status if the value rests on a fallback or on a stale answer.
	inherited Answer
}

// loadTerms are what is settled about a load before it begins.
type loadTerms struct {
	private   bool // its key names a user
	patient   bool // no user's request waits for it, or that request asked for the latest
	replaces  bool // it stores through a mark on its key
	transient bool // it stores nothing
	warming   bool // nobody has asked for its value yet
	insistent bool // its reader has found that what is stored cannot stand in after all
	solitary  bool // nobody can join it, so it takes no lock either
	page      bool // the HTTP cache runs it, and warns of it with its route
	cutOff    bool // its reader could not confirm anything that is stored
	// codec is set if its value is kept in the store too.
	codec *Codec
	// recipe is offered to its entry.
	recipe Recipe
}

func (e *Engine) newLoad(key Key, previous *Entry, tags []string, stamp ledger.Position, terms loadTerms) *Load {
	load := &Load{
		loadTerms: terms,
		engine:    e,
		stamp:     stamp,
		sequence:  e.sequence.Add(1),
		began:     e.Now(),
		tags:      tags,
		done:      make(chan struct{}),
		key:       key,
	}
	load.trace.load, load.callers = load, load.firstCaller[:0]
	if load.recipe == nil && previous != nil {
		load.recipe = previous.recipe // a refresh offers none
	}
	// Checked after the stamp is taken: "not modified" would otherwise give a new
	// stamp to a value that was invalidated since the leader found it.
	if previous != nil && e.validate(previous) {
		load.Previous = previous
	}
	return load
}

// Confirmable returns Previous if the origin may be asked only whether it has changed.
// One that may have been invalidated is not offered: a validator need not cover all that its tags do.
func (l *Load) Confirmable() *Entry {
	if l.Previous == nil || l.cutOff || l.Previous.Doubted() {
		return nil
	}
	return l.Previous
}

// LoadsBegun counts the loads that have begun.
func (e *Engine) LoadsBegun() uint64 { return e.sequence.Load() }

// SetPersonal says whether the load's key names a user, so that what it reads of that user's may be stored.
func (l *Load) SetPersonal(personal bool) { l.personal.Store(personal) }

// Watch declares one of the load's tags for [Engine.MarkIfUsed]. Call it
// before the origin is asked.
func (l *Load) Watch(tag string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended && l.watched == 0 {
		l.watched = ledger.Hash(tag)
		l.engine.watched.enter(l.watched)
	}
}

// Key returns the key of a load that is never rekeyed.
func (l *Load) Key() Key { return l.key }

// Began returns the time from which the load was free to ask the origin. It is for the leader.
func (l *Load) Began() Instant { return max(l.began, l.restarted) }

// Trace returns what the load has learned about its value so far.
func (l *Load) Trace() *Trace { return &l.trace }

// Rekey moves a load whose true key has turned out to be another, and stores a
// signpost under the key that readers will try first.
func (l *Load) Rekey(key, first Key, signpost Content) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return
	}
	old := l.key
	l.key = key
	// Joinable under the new key before the signpost sends anyone there, and
	// under the old one until the signpost is in place.
	if l.joinable {
		l.engine.flights.add(key, l)
	}
	if signpost.Value != nil {
		l.signpost = l.newEntry(first, signpost, nil)
		l.engine.memory.put(l.signpost)
	}
	if l.joinable && old != key {
		l.engine.flights.remove(old, l)
	}
}

// Fail ends the load with an error that its waiters share.
func (l *Load) Fail(err error) {
	l.tellFailure(err)
	l.awaitTold()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		l.end(nil, err)
	}
}

// Discard removes the previous entry, which the origin has moved on from. Call it before the load ends.
func (l *Load) Discard() {
	if l.Previous != nil {
		l.ruledOut.Store(l.codec != nil)
		l.engine.Drop(l.Previous)
	}
}

// Abandon ends the load with nothing for its waiters.
func (l *Load) Abandon() { l.Fail(nil) }

// Withdraw keeps further callers from joining, so that the next one begins a new load.
func (l *Load) Withdraw() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.withdraw()
	if l.lock.owner != "" {
		l.release(outgoing{}) // or the next load would wait for this one after all
	}
}

func (l *Load) withdraw() {
	if l.joinable {
		l.joinable = false
		l.engine.flights.remove(l.key, l)
	}
}

func (l *Load) end(entry *Entry, err error) {
	l.ended, l.entry, l.err = true, entry, err
	if l.deadline != nil {
		l.deadline.stop()
	}
	if l.unhook != nil {
		l.unhook()
	}
	if l.watched != 0 {
		l.engine.watched.leave(l.watched, entry != nil)
	}
	if space := l.key.Space; !l.fromStore {
		space.loadTimes.observe(l.engine.Now() - l.Began())
		if err != nil {
			space.failures.Add(1)
		}
	}
	if l.codec != nil && l.engine.shared != nil {
		// Before any caller has its answer, so that a Close that follows waits for the write.
		l.publish(entry)
	}
	l.endSpan()
	// Before the waiters wake: one that must load again may not find this load.
	l.withdraw()
	close(l.done)
}
