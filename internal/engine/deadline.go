package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// This file ends loads from outside: at their deadline, or when the engine closes.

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

// suspend stops the deadline of a load that waits for another node's.
func (l *Load) suspend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.deadline != nil {
		l.deadline.stop()
	}
}

// restart lets such a load begin afresh now that it is to ask the origin. With its
// first stamp, a mark made while it waited would waste it, and the next node's too.
func (l *Load) restart() {
	e := l.engine
	stamp := e.View(e.open).position
	if l.Previous != nil && !e.validate(l.Previous) {
		l.Previous = nil
	}
	// Waiters read the stamp only once the load has shown them something, which takes this lock.
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		l.stamp, l.restarted, l.deadline = stamp, e.Now(), newDeadline(l)
	}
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
			err := load.engine.errTimeout()
			load.tellFailure(err)
			load.interrupt(err)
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
