package engine

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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
	tags     []string
	trace    Trace
	done     chan struct{}
	// call is the trace of the loader call that has the load in hand.
	call atomic.Pointer[Trace]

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

	// The result, which is read only after done is closed.
	entry     *Entry
	err       error
	stored    bool
	fromStore bool
	rewrites  bool // the last value's write to the store failed; only the leader uses this
	ruledOut  bool // the store's value must go; only the leader uses this
	// inherited has a Status if the value rests on a fallback or on a stale answer.
	inherited Answer
}

// loadTerms are what is settled about a load before it begins.
type loadTerms struct {
	private   bool // its key names a user
	patient   bool // no user's request waits for it, or that request asked for the latest
	replaces  bool // it stores through a mark on its key
	transient bool // it stores nothing
	tiered    bool // its value is kept in the store too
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
	load.trace.load = load
	// Checked after the stamp is taken: "not modified" would otherwise give a new
	// stamp to a value that was invalidated since the leader found it.
	if previous != nil && e.validate(previous) {
		load.Previous = previous
	}
	return load
}

// LoadsBegun counts the loads that have begun.
func (e *Engine) LoadsBegun() uint64 { return e.sequence.Load() }

func (l *Load) start() *Load {
	l.mu.Lock()
	if !l.ended {
		l.deadline = newDeadline(l)
	}
	l.mu.Unlock()
	// Close may have walked the flights just before this one was added.
	if l.engine.Closed() {
		l.interrupt(ErrClosed)
	}
	return l
}

// endWithEngine lets Close reach a load that is not among the flights.
func (l *Load) endWithEngine() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		l.unhook = context.AfterFunc(l.engine.open, func() { l.interrupt(ErrClosed) })
	}
}

// A deadline ends a load that takes too long. The runtime keeps a stopped timer
// for a while, which through the load would keep a value alive outside the budget.
type deadline struct {
	timer *time.Timer
	load  atomic.Pointer[Load]
}

func newDeadline(load *Load) *deadline {
	d := new(deadline)
	d.load.Store(load)
	d.timer = time.AfterFunc(load.engine.loadTimeout, func() {
		if load := d.load.Load(); load != nil {
			load.interrupt(load.engine.errTimeout())
		}
	})
	return d
}

func (d *deadline) stop() {
	d.timer.Stop()
	d.load.Store(nil)
}

func (e *Engine) errTimeout() error {
	return fmt.Errorf("larder: the load took longer than %v: %w", e.loadTimeout, context.DeadlineExceeded)
}

// interrupt ends a load from outside, whether or not its loader ever returns.
func (l *Load) interrupt(err error) {
	l.mu.Lock()
	running, notify := !l.ended, l.onInterrupt
	if running {
		l.end(nil, err)
	}
	l.mu.Unlock()
	if running && notify != nil {
		notify(err)
	}
}

// OnInterrupt sets the function to call if the deadline or Close ends the load,
// and calls it at once if one already has.
func (l *Load) OnInterrupt(notify func(error)) {
	l.mu.Lock()
	l.onInterrupt = notify
	err := l.err
	l.mu.Unlock()
	if err != nil {
		notify(err)
	}
}

// Watch declares the load's first tag for [Engine.MarkIfUsed]. Call it
// before the origin is asked.
func (l *Load) Watch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended && l.watched == 0 {
		l.watched = ledger.Hash(l.tags[0])
		l.engine.watched.enter(l.watched)
	}
}

// Key returns the key of a load that is never rekeyed.
func (l *Load) Key() Key { return l.key }

// Began returns the time at which the load began.
func (l *Load) Began() Instant { return l.began }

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
		l.engine.memory.put(l.newEntry(first, signpost, nil))
	}
	if l.joinable && old != key {
		l.engine.flights.remove(old, l)
	}
}

// Commit ends the load with a value, and stores it unless it has been
// invalidated meanwhile. It returns the entry in any case, for the leader.
func (l *Load) Commit(content Content) (entry *Entry, stored bool) {
	l.trace.Tag(content.Tags...)
	if l.replaces {
		// Its check and its mark are one step of the ledger's, which knows only tags.
		l.trace.Renew(&Entry{bases: l.trace.takeBases()})
	}
	l.mu.Lock()
	entry = l.newEntry(l.key, content, l.allTags())
	if !l.ended {
		l.inherited = l.trace.Inherited()
		l.stored = l.keep(entry)
		stored = l.stored
		l.end(entry, nil)
	}
	l.mu.Unlock()

	switch e := l.engine; {
	case stored && e.debugging.Load() && entry.key.Space.prefix != "": // a page's key may hold a secret
		e.debug(context.Background(), "larder: set", entry.key)
	case stored || l.transient:
	case entry.private && !l.private:
		e.complain(entry.key.Space, complainPrivate)
	case !e.memory.admits(entry):
		e.complain(entry.key.Space, complainLarge, slog.Int64("bytes", entry.size))
	}
	return entry, stored
}

func (l *Load) keep(entry *Entry) (stored bool) {
	switch e := l.engine; {
	case l.transient || (l.inherited.Status != 0 && !l.Exclusive()):
		return false // the old value is no worse for this load
	case l.Exclusive():
	case l.replaces:
		stored = e.replace(entry, entry.marks)
	default:
		// A mark that lands between this check and the put is above entry.checked,
		// so the first reader finds it.
		stored = e.validate(entry) && !entry.spent(e.Now()) && e.memory.put(entry)
	}
	if !stored {
		l.ruleOutPrevious(false)
	}
	return stored
}

// ruleOutPrevious keeps the old value from standing in again for an origin that has answered.
// If it is revoked, the values built from it go too.
func (l *Load) ruleOutPrevious(revoked bool) {
	if l.Previous == nil {
		return
	}
	if l.ruledOut = l.tiered; l.ruledOut || revoked {
		// The store hears only after the callers do, and the next read would copy the value
		// back. No mark is made after a later one: it would hit the write that made that.
		l.engine.ledger.Replace(l.Previous.ownTag(), l.Previous.marks, l.stamp, func(ledger.Position, ledger.Verdict) {})
		l.engine.marked()
	}
	l.engine.Drop(l.Previous)
}

// Exclusive reports whether the result, be it an error, is for the leader alone.
func (l *Load) Exclusive() bool {
	return l.trace.exclusive.Load() || (l.trace.private.Load() && !l.private)
}

// adopt ends the load with an entry from the store.
func (l *Load) adopt(entry *Entry) {
	l.trace.Rest(entry)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		l.fromStore = true
		l.end(entry, nil)
	}
}

// Fail ends the load with an error that its waiters share.
func (l *Load) Fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		l.end(nil, err)
	}
}

// Abandon ends the load with nothing for its waiters.
func (l *Load) Abandon() { l.Fail(nil) }

// Withdraw keeps further callers from joining, so that the next one begins a new load.
func (l *Load) Withdraw() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.withdraw()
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
		space.loads.Add(1)
		space.loadTime.Add(int64(l.engine.Now() - l.began))
		if err != nil {
			space.failures.Add(1)
		}
	}
	// Before the waiters wake: one that must load again may not find this load.
	l.withdraw()
	close(l.done)
}

func (l *Load) allTags() []string {
	tags := slices.Clip(l.tags)
	for _, tag := range l.trace.Tags() {
		if !slices.Contains(l.tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags
}

func (l *Load) newEntry(key Key, content Content, tags []string) *Entry {
	entry, now := content.Into, l.engine.Now()
	if entry == nil {
		entry = new(Entry)
	}
	entry.key, entry.born, entry.sequence = key, now-content.Age, l.sequence
	copy(entry.shortID[:], key.ID)
	entry.Value, entry.LoadTime, entry.Lifetime = content.Value, content.LoadTime, content.Lifetime
	entry.Tags, entry.marks, entry.shared = tags, markable(tags), content.Shared
	entry.bases = l.trace.basesSoFar()
	entry.private = l.private || l.trace.private.Load()
	if l.tiered {
		entry.scheduleAttention(now + recheckAfter)
	} else {
		entry.scheduleAttention(never)
	}
	entry.checked.Store(uint64(l.stamp))
	entry.staleAt.Store(int64(later(entry.born, content.MaxAge)))
	entry.weigh(content.Size)
	return entry
}

func markable(tags []string) []ledger.Tag {
	return hashTags(append(make([]ledger.Tag, 0, len(tags)+1), everything), tags)
}
