package engine

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/parallel"
	"github.com/larder-cache/larder/internal/protect"
)

// A Source says how a query's values are loaded.
type Source struct {
	// Values returns the context whose values a loader sees, given its first caller's.
	Values func(caller context.Context) context.Context
	// Load gives each job its Content or its Err.
	Load func(ctx context.Context, jobs []Job)
	// Excuses says what may be served instead of an error.
	Excuses func(error) (stale, fallback bool)
	// Codec is set if the values are also kept in the store.
	Codec *Codec

	// Budget is what paces Load, if anything does.
	Budget any
	// Batched is set if Load takes several jobs at once.
	Batched bool
	// Private is set if each key names a user.
	Private bool
	// Unstored gives every read a load of its own and keeps nothing.
	Unstored bool
	// SoftTimeout is how long a load may take before a stale entry stands in for it.
	SoftTimeout time.Duration
	// MinAge is how old an entry must be before a read has it refreshed.
	MinAge time.Duration
}

// A Job is a load in the hands of a source.
type Job struct {
	*Load
	Arg any

	Content Content
	Err     error
	// Revoked says that Err also rules out the key's stored value.
	Revoked bool

	need Need
	// minAge is the source's, if the job is a refresh.
	minAge time.Duration
	// stale and tags describe a refresh until its load has begun.
	stale *Entry
	tags  []string
}

var errGoexit = errors.New("larder: the loader called runtime.Goexit")

// run asks the store and then the source, and ends the jobs' loads however the
// source exits. outer is the trace of the load that waits for them, if any.
func (e *Engine) run(values scopedContext, source *Source, jobs []Job, outer *Trace) {
	growStack(len(jobs))
	returned := false
	defer func() {
		if !returned {
			e.crashed(jobs, recover())
		}
	}()
	switch {
	case jobs[0].codec == nil || jobs[0].cutOff:
	case e.shared == nil:
		e.takeFromStore(jobs)
	default:
		var waiting []Job
		if jobs, waiting = e.takeTurns(jobs); len(waiting) > 0 {
			go e.run(values, source, waiting, outer)
		}
	}
	if jobs = slices.DeleteFunc(jobs, func(job Job) bool { return job.Ended() }); len(jobs) > 0 {
		// One loader call has one context, so the first load's trace speaks for all.
		lead := jobs[0].Load
		lead.trace.outer, lead.trace.jobs = outer, jobs
		values.scope.Trace = &lead.trace
		for i := range jobs {
			jobs[i].call.Store(&lead.trace)
		}
		// Recorded before the loader runs, so that a circle is always closed by a waiter, which can step out of it.
		if outer != nil && e.waits.add(outer, lead) {
			defer e.waits.remove(outer, lead)
		}
		values.Context = e.startValueSpan(values.Context, jobs)
		source.Load(&loadContext{values, lead}, jobs)
		e.finish(jobs)
	}
	returned = true
}

// growStack has a new goroutine's stack grow now, while there is nothing on it to
// move. It would otherwise grow twice deep inside otter, for a third of a miss's cost.
//
//go:noinline
func growStack(i int) byte { //nolint:unparam // without a result, the frame would be optimised away
	var frame [5 << 10]byte
	return frame[i&1]
}

func (e *Engine) crashed(jobs []Job, panicked any) {
	err := errGoexit
	if panicked != nil {
		err = &protect.Panic{What: "larder: the loader panicked", Value: panicked}
		e.Log.Error("larder: loader panicked", "query", jobs[0].key.Space.Name, "panic", protect.Describe(panicked), "stack", string(debug.Stack()))
	}
	shareTrace(jobs)
	for i := range jobs {
		jobs[i].Err = err
	}
	failAll(jobs)
}

// failAll ends the jobs that have an error. Other nodes are told of them all in one round trip.
func failAll(jobs []Job) {
	for i := range jobs {
		if jobs[i].Err != nil {
			jobs[i].tellFailure(jobs[i].Err)
		}
	}
	for i := range jobs {
		if jobs[i].Err != nil {
			jobs[i].Fail(jobs[i].Err)
		}
	}
}

// finish ends the loads with what the source gave them, and then tells the store.
func (e *Engine) finish(jobs []Job) {
	// Before any caller has its answer, so that a Close that follows waits for the writes.
	tiered := jobs[0].codec != nil && e.store != nil && e.store.expectWrite()
	if tiered {
		defer e.store.writing.Done()
	}
	shareTrace(jobs)
	for i := range jobs {
		job := &jobs[i]
		if job.Err == nil {
			job.Commit(job.Content)
			continue
		}
		if job.Revoked || job.Exclusive() {
			job.ruleOutPrevious(job.Revoked)
		}
	}
	failAll(jobs)
	if tiered {
		parallel.Each(len(jobs), storeConcurrency, func(i int) { e.updateStore(&jobs[i]) })
	}
}

// loadContext ends with its load, and with no caller.
type loadContext struct {
	scopedContext
	load *Load
}

func (c *loadContext) Deadline() (time.Time, bool) {
	e := c.load.engine
	return e.Time(later(c.load.Began(), e.loadTimeout)), true
}

func (c *loadContext) Done() <-chan struct{} { return c.load.done }

func (c *loadContext) Err() error {
	switch {
	case !c.load.Ended():
		return nil
	case errors.Is(c.load.err, context.DeadlineExceeded):
		return context.DeadlineExceeded
	default:
		return context.Canceled
	}
}
