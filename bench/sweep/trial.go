//go:build linux

package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
)

var ctx = context.Background()

// A trial is one case, in one column, at one size.
type trial struct {
	testserver.T
	rig    *rig
	column string
	// id keeps its queries and tags apart from those of other trials in a store.
	id string
	// batch is how many operations one call of the work makes.
	batch int

	spent   cost
	started meter
}

// run measures a row at both sizes.
func (r *rig) run(column string, row row) (c cell) {
	if c.small, c.err = r.measure(column, row, row.n); c.err == nil {
		c.large, c.err = r.measure(column, row, 10*row.n)
	}
	return c
}

func (r *rig) measure(column string, row row, n int) (each cost, err error) {
	r.trials++
	err = testserver.Run(func(scope testserver.T) {
		t := &trial{T: scope, rig: r, column: column, id: fmt.Sprint("t", r.trials), batch: 1}
		work := row.prepare(t, n)
		t.start()
		work() // which pays for connections, pools and a new ledger's first lease period
		t.stop()
		runtime.GC()

		t.spent = cost{}
		t.start()
		calls := r.repeat(work)
		t.stop()
		each = t.spent.dividedBy(calls * t.batch)
	})
	return each, err
}

func (o *options) repeat(work func()) (calls int) {
	for began := time.Now(); calls == 0 || (o.calls == 0 && time.Since(began) < o.duration); {
		// Several calls go between looks at the clock, once they have proved short.
		for range max(o.calls, 1+calls/16) {
			work()
			calls++
		}
	}
	return calls
}

var timed = pprof.WithLabels(ctx, pprof.Labels("phase", "timed"))

func (t *trial) start() {
	pprof.SetGoroutineLabels(timed)
	t.started = startMeter()
}

func (t *trial) stop() {
	t.spent.add(t.started.stop())
	pprof.SetGoroutineLabels(ctx)
}

// untimed leaves a part of the work out of the figures.
func (t *trial) untimed(f func()) {
	t.stop()
	f()
	t.start()
}

func (t *trial) check(err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// must returns the value of a call that cannot fail unless a case is wrongly written.
func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func (t *trial) want[V comparable](what string, got, want V) {
	if got != want {
		t.Fatalf("%s is %.200v, not %.200v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// await polls more often than testserver.Await, since the wait may be timed.
func (t *trial) await(what string, done func() bool) {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute for %s", what)
		}
	}
}

// numbered fills a format with each number below n.
func numbered(format string, n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprintf(format, i)
	}
	return texts
}

// counter returns a function that returns 1, 2 and so on.
func counter() func() int {
	i := 0
	return func() int { i++; return i }
}
