package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// A Source says how a query's values are loaded.
type Source struct {
	// Values returns the context whose values a loader sees, given its first caller's.
	Values func(caller context.Context) context.Context
	// Load produces the content for load.Arg.
	Load func(ctx context.Context, load *Load) (Content, error)
	// Unshared gives every read a load of its own.
	Unshared bool
}

// Request asks for one key.
type Request struct {
	Key  Key
	Tags []string
	Arg  any
}

// Answer is the outcome of a read: an entry with its status, or an error.
type Answer struct {
	Entry  *Entry
	Status Status
	Age    time.Duration
	// Err is the cause of a stale answer, or why there is none.
	Err error
}

// Read answers a request from memory or by a load.
func (e *Engine) Read(ctx context.Context, source *Source, request Request) Answer {
	answer := e.read(ctx, source, request)
	request.Key.Space.Count(answer.Status)
	if outer := TraceOf(ctx); outer != nil && answer.Entry != nil {
		outer.Tag(answer.Entry.Tags...)
	}
	return answer
}

func (e *Engine) read(ctx context.Context, source *Source, request Request) Answer {
	seen := e.Position()
	for {
		found, now := e.Lookup(request.Key), e.Now()
		switch {
		case found != nil && found.Fresh(now):
			return Answer{found, Hit, found.Age(now), nil}
		case found != nil && found.ServableWhileRevalidating(now):
			cause := found.StaleCause()
			if found.ClaimRefresh(now) {
				values := source.Values(ctx)
				e.Refresh(found, request.Tags, func(load *Load) { e.run(values, source, load, request.Arg) })
			}
			return Answer{found, Stale, found.Age(now), cause}
		case ctx.Err() != nil:
			return e.failed(request.Key, ctx.Err())
		}

		load, role := (*Load)(nil), Leader
		if source.Unshared {
			load = e.BeginAlone(request.Key, found, request.Tags)
		} else if load, role = e.Begin(request.Key, found, request.Tags); role == Late {
			continue
		}
		if role == Leader && !load.Ended() {
			go e.run(source.Values(ctx), source, load, request.Arg)
		}
		select {
		case <-ctx.Done():
			return e.failed(request.Key, ctx.Err())
		case <-load.done:
		}
		// This repeats once at most: the next load begins after seen.
		if !load.Suits(seen) {
			continue
		}
		if load.err != nil {
			return e.failed(request.Key, load.err)
		}
		return Answer{load.entry, Miss, load.entry.Age(e.Now()), nil}
	}
}

// failed answers a read that got no value from a load. It looks the key up
// again because the old entry may have been invalidated during the wait.
func (e *Engine) failed(key Key, err error) Answer {
	found, now := e.Lookup(key), e.Now()
	switch {
	case found == nil || !found.ServableOnError(now):
		return Answer{Err: err}
	case found.Fresh(now):
		return Answer{found, Hit, found.Age(now), nil}
	default:
		return Answer{found, Stale, found.Age(now), err}
	}
}

var errGoexit = errors.New("larder: the loader called runtime.Goexit")

// run calls a loader and ends its load, however the loader exits.
func (e *Engine) run(values context.Context, source *Source, load *Load, arg any) {
	defer func() {
		if panicked := recover(); panicked != nil {
			e.Log.Error("larder: loader panicked", "query", load.key.Space.Name, "panic", panicked, "stack", string(debug.Stack()))
			load.Fail(fmt.Errorf("larder: the loader panicked: %v", panicked))
		}
		load.Fail(errGoexit)
	}()
	load.Arg = arg
	content, err := source.Load(loadContext{WithTrace(values, &load.trace), load}, load)
	if err != nil {
		load.Fail(err)
		return
	}
	load.Commit(content)
}

// loadContext ends with its load, and with no caller.
type loadContext struct {
	context.Context
	load *Load
}

func (c loadContext) Deadline() (time.Time, bool) {
	e := c.load.engine
	return e.started.Add(later(c.load.began, e.loadTimeout)), true
}

func (c loadContext) Done() <-chan struct{} { return c.load.done }

func (c loadContext) Err() error {
	switch {
	case !c.load.Ended():
		return nil
	case errors.Is(c.load.err, context.DeadlineExceeded):
		return context.DeadlineExceeded
	default:
		return context.Canceled
	}
}
