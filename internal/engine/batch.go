package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/protect"
	"github.com/larder-cache/larder/store"
)

// A batcher gathers what many goroutines ask of the store into few calls. Nothing
// waits for company: a batch is whatever arrives while the earlier calls are under way.
type batcher[T any] struct {
	call func(context.Context, []T) error
	// life ends the calls that are still under way when the engine has closed.
	life context.Context
	// timeout ends the wait for a call, which itself may go on until patience has passed.
	timeout, patience time.Duration
	// slow is told of a call that timed out, or was slow to fail.
	slow func(error)
	// dropped, if it is set, is given the items that no call will get.
	dropped func([]T)
	// late, if it is set, is given those whose call succeeded after its timeout.
	late func([]T)

	// busy is set if the last batch had company.
	busy atomic.Bool

	crew
	queue []*batch[T]
	// These describe the last call.
	lastTook time.Duration
	lastSize int
}

// A batch is the items of one call. If err is set, the call may still be writing to them.
type batch[T any] struct {
	items []T
	done  chan struct{}
	err   error
}

var errTimedOut = errors.New("the store did not answer in time")

func (b *batcher[T]) add(item T) *batch[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n := len(b.queue); n == 0 || len(b.queue[n-1].items) == store.MaxBatch {
		b.queue = append(b.queue, &batch[T]{items: make([]T, 0, b.lastSize), done: make(chan struct{})})
		// Two calls keep a near store busy. A distant one gets more, or each read would wait out another's round trip.
		if b.running < 2+min(14, int(b.lastTook/time.Millisecond)) {
			b.running++
			go b.work()
		}
	}
	last := b.queue[len(b.queue)-1]
	last.items = append(last.items, item)
	return last
}

func (b *batcher[T]) work() {
	growStack(0)
	for took := time.Duration(-1); ; {
		if b.busy.Load() {
			runtime.Gosched() // the goroutines that are ready to run are about to add to the batch
		}
		next := b.next(took)
		if next == nil {
			return
		}
		began := time.Now()
		overdue := time.AfterFunc(b.timeout, func() { b.abandon(next) })
		ctx, cancel := context.WithTimeout(b.life, b.patience)
		err := protect.Call(func() error { return b.call(ctx, next.items) })
		cancel()
		if !overdue.Stop() {
			if err == nil && b.late != nil {
				b.late(next.items)
			}
			return
		}
		if took = time.Since(began); err != nil && took > b.timeout/4 {
			b.slow(err)
		}
		next.err = err
		close(next.done)
	}
}

func (b *batcher[T]) next(lastTook time.Duration) *batch[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if lastTook >= 0 {
		b.lastTook = lastTook
	}
	if len(b.queue) == 0 {
		b.retire()
		return nil
	}
	next := b.queue[0]
	b.queue = slices.Delete(b.queue, 0, 1)
	b.lastSize = len(next.items)
	b.busy.Store(b.lastSize > 1 || b.running > 1)
	return next
}

// abandon fails an overdue call, and the batches behind it, which would wait as long again.
func (b *batcher[T]) abandon(overdue *batch[T]) {
	err := fmt.Errorf("%w (%v)", errTimedOut, b.timeout)
	// Before the waiters wake, or their next step would wait for the store too.
	b.slow(err)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, failed := range append(b.queue, overdue) {
		if failed != overdue && b.dropped != nil {
			b.dropped(failed.items)
		}
		failed.err = err
		close(failed.done)
	}
	b.queue = nil
	b.retire()
}
