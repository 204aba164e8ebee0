package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/parallel"
)

// A Need says which stored entries will do for a read.
type Need uint8

// The needs.
const (
	// NeedServable takes a stale entry too, if it may be served while it is refreshed.
	NeedServable Need = iota
	// NeedFresh waits for a load rather than take a stale entry.
	NeedFresh
	// NeedLasting also loads if the entry is about to go stale.
	NeedLasting
	// NeedReload takes none. Its load replaces the key's entry through a mark.
	NeedReload
)

func (n Need) metBy(view *View, entry *Entry, now Instant) bool {
	switch {
	case entry == nil || n == NeedReload:
		return false
	case n == NeedLasting:
		// A node that is cut off can confirm nothing, and must not reload without pause.
		return entry.UntilDue(now) > 0 && (!view.Unconfirmed(entry) || (view.cutOff && !view.WantsRefresh(entry, now)))
	case n == NeedFresh:
		return view.Fresh(entry, now)
	default:
		return view.Servable(entry, now)
	}
}

// Request asks for one key.
type Request struct {
	Key Key
	// Tags are those that the key implies. The first is for this key alone.
	Tags []string
	// Arg is handed to the source.
	Arg any
	// Recipe, which may be nil, is offered to its entry.
	Recipe Recipe
}

// Answer is the outcome of a read: an entry with its status, or an error.
type Answer struct {
	Entry  *Entry
	Status Status
	Age    time.Duration
	// Err is the cause of a stale answer or a fallback, or why there is no answer.
	Err error
	// FromStore is set if this read waited for the entry to come from the store.
	FromStore bool
}

// A Reading is one request on its way to an answer.
type Reading struct {
	Request
	Answer

	done, alone, waited, insistent bool

	// The load that it waits for, and what it found before that.
	load  *Load
	role  Role
	found *Entry
	fetch *fetch
	// joinedAt is when it began to wait.
	joinedAt Instant
}

// A reader is one call of Read.
type reader struct {
	*Engine
	ctx    context.Context
	scope  *Scope
	source *Source
	need   Need
	view   View
	// warming is set if nobody has asked for the values yet.
	warming bool
	began   Instant

	// What the current round has yet to start: the loads that it leads, and its refreshes.
	jobs, refreshes []Job
}

// unbatchedLoads bounds the loads that one Read runs at once for a source that takes one key at a time.
const unbatchedLoads = 8

// Read answers the readings from memory, from the store or by loads. The loads
// that it leads are given to the source together, if it takes batches.
func (e *Engine) Read(ctx context.Context, source *Source, need Need, readings []Reading) {
	r := reader{Engine: e, ctx: ctx, scope: ScopeOf(ctx), source: source, need: need, warming: need == NeedFresh || need == NeedLasting}
	e.noteLogLevel()
	r.began = e.Now()
	switch {
	case r.terms().transient:
	case need == NeedReload:
		r.view = e.latestView(ctx)
	default:
		r.view = e.View(ctx)
	}
	if outer := r.scope.Trace; outer != nil && outer.load.patient && need == NeedServable {
		// Nobody waits for the outer load, and it would keep a stale part for a whole lifetime.
		r.need = NeedFresh
	}
	r.fetchAll(readings)
	if outer := r.scope.Trace; outer != nil && source.Budget != nil && slices.ContainsFunc(readings, func(r Reading) bool { return !r.done }) {
		defer outer.StepAside(ctx, source.Budget)()
	}
	if len(readings) > 1 && !source.Batched {
		r.loadEach(readings)
	} else {
		r.load(readings)
	}
	for i := range readings {
		r.conclude(&readings[i], need)
	}
}

// loadEach takes its reader and readings by value, so that those of a single read stay on the stack.
func (r reader) loadEach(readings []Reading) {
	for _, job := range r.refreshes {
		r.refreshes = []Job{job}
		r.dispatch()
	}
	copied := slices.Clone(readings)
	parallel.Each(len(copied), unbatchedLoads, func(i int) {
		one := r
		one.load(copied[i : i+1])
	})
	copy(readings, copied)
}

func (r *reader) load(readings []Reading) {
	for pending := true; pending; {
		for i := range readings {
			if reading := &readings[i]; !reading.done {
				reading.done = r.begin(reading)
				if len(r.jobs) == 1 { // where one key needs a load, the rest are likely to
					r.jobs = slices.Grow(r.jobs, len(readings)-1-i)
				}
			}
		}
		r.dispatch()
		pending = false
		for i := range readings {
			if reading := &readings[i]; !reading.done {
				reading.done = r.await(reading)
				pending = pending || !reading.done
			}
		}
		r.dispatch() // the stale entries that came from the store, as one batch
	}
}

func (r *reader) terms() loadTerms {
	terms := loadTerms{
		private: r.source.Private, patient: r.need != NeedServable, replaces: r.need == NeedReload,
		transient: r.source.Unstored || r.scope.Bypass, cutOff: r.view.cutOff, warming: r.warming,
	}
	if !terms.transient {
		terms.codec = r.source.Codec
	}
	return terms
}

var errRecursive = errors.New("larder: a loader read the key that it is loading")

// begin answers from memory, or else begins or joins a load.
func (r *reader) begin(reading *Reading) (answered bool) {
	terms := r.terms()
	terms.insistent, terms.recipe = reading.insistent, reading.Recipe
	for {
		now := r.Now()
		if !terms.transient {
			reading.found = r.LookupAt(reading.Key, now)
		}
		found := reading.found
		switch {
		case found != nil && !found.recheckDue(now) && r.serve(reading, found, now):
			return true
		case r.Closed():
			reading.Err = ErrClosed
			return true
		case r.ctx.Err() != nil:
			return r.fail(reading, r.ctx.Err())
		case r.scope.Trace.recurs(reading.Key):
			reading.Err = errRecursive
			return true
		}

		joinable := !terms.transient && !reading.alone
		reading.load, reading.role = r.beginLoad(reading.Key, found, reading.Tags, terms, joinable)
		if reading.role != Late {
			reading.load.WantedBy(r.ctx)
			reading.joinedAt = now
		}
		switch reading.role {
		case Leader:
			if !joinable {
				reading.load.endWithEngine()
			}
			r.jobs = append(r.jobs, Job{Load: reading.load, Arg: reading.Arg, need: r.need})
			return false
		case Waiter:
			// If only a look at the store was due, a load that is at the origin is not worth the
			// wait: one in the background, or one that was running when the entry was written.
			atOrigin := reading.load.patient || (found != nil && reading.load.sequence < found.sequence)
			return atOrigin && r.serve(reading, found, now)
		case Late:
		}
	}
}

// serve answers with a stored entry if it will do, and has it refreshed if that is due.
func (r *reader) serve(reading *Reading, entry *Entry, now Instant) bool {
	if !r.need.metBy(&r.view, entry, now) {
		return false
	}
	reading.Answer = Answer{Entry: entry, Status: Hit, Age: entry.Age(now)}
	if !r.view.Fresh(entry, now) {
		reading.Status, reading.Err = Stale, r.view.Cause(entry, nil)
	}
	if minAge := r.source.MinAge; r.view.WantsRefresh(entry, now) && !r.view.spares(entry, minAge, now) && entry.ClaimRefresh(now) {
		r.refreshes = append(r.refreshes, Job{Arg: reading.Arg, stale: entry, tags: reading.Tags, need: NeedFresh, minAge: minAge})
	}
	return true
}

// dispatch starts the loads and refreshes that the round has gathered.
func (r *reader) dispatch() {
	if len(r.jobs)+len(r.refreshes) == 0 {
		return
	}
	e, source, jobs, refreshes := r.Engine, r.source, r.jobs, r.refreshes
	r.jobs, r.refreshes = nil, nil
	values := scopedContext{source.Values(r.ctx), Scope{Bypass: r.scope.Bypass}}
	if source.Private {
		values.scope.User = r.scope.User
	}
	if len(jobs) > 0 {
		go e.run(values, source, jobs, r.scope.Trace)
	}
	if len(refreshes) > 0 {
		terms := loadTerms{private: source.Private, patient: true, cutOff: r.view.cutOff, codec: source.Codec}
		e.refresh(refreshes, terms, func(begun []Job) { e.run(values, source, begun, nil) })
	}
}

// conclude counts an answer and passes what it rests on to the load that it was read for.
func (r *reader) conclude(reading *Reading, asked Need) {
	if space := reading.Key.Space; asked == NeedServable {
		space.Count(r.count(reading))
		if reading.Status == Hit && r.debugging.Load() {
			r.debug(r.ctx, "larder: hit", reading.Key)
		}
	}
	outer := r.scope.Trace
	if outer == nil {
		return
	}
	private := r.source.Private
	if outer.Tag(reading.Tags...); reading.Entry != nil {
		outer.Rest(reading.Entry)
		private = reading.Entry.private
	}
	if load := reading.load; reading.Err != nil && load != nil && load.Ended() && (reading.role == Leader || !load.Exclusive()) {
		// The outer loader may make something of an error, too.
		outer.Include(&load.trace)
		private = private || load.trace.private.Load()
	}
	if private {
		outer.ReadPrivate(reading.Key.Space)
	}
	outer.Inherit(reading.Answer)
}

func (r *reader) count(reading *Reading) Count {
	c := Count{Status: reading.Status, FromStore: reading.FromStore, Waited: reading.load != nil || reading.FromStore}
	if c.Waited {
		c.Took = r.Now() - r.began
	}
	switch reading.Status {
	case Hit:
	case Miss:
		c.Reason = r.WhyMissed(&r.view, reading.Key, reading.found)
	case Stale:
		c.Reason = staleReason(reading.Err)
	case Bypass:
		c.Reason = ReasonBypass
	default:
		c.Reason = ReasonError
	}
	return c
}
