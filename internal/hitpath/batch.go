package hitpath

import (
	"runtime"
	"sync"
)

// maxBatch bounds what a batch holds. Larger writes gain nothing by waiting.
const maxBatch = 64 << 10

var batchBuffers = sync.Pool{New: func() any { return new([maxBatch]byte) }}

// A batch joins the writes of an HTTP/2 connection. net/http makes a system call
// for each response, even when the next is all but ready, and those calls are a
// third of the cost of a hit.
type batch struct {
	send func([]byte) (int, error)

	mu      sync.Mutex
	changed sync.Cond
	pending []byte
	// flushing is set while a goroutine is responsible for what is pending.
	flushing bool
	// afterwards is run by that goroutine once nothing is.
	afterwards func()
	err        error
}

func newBatch(send func([]byte) (int, error)) *batch {
	b := &batch{send: send}
	b.changed.L = &b.mu
	return b
}

// write is never called by two goroutines at once. It reports an earlier write's failure.
func (b *batch) write(p []byte) (int, error) {
	b.mu.Lock()
	large := len(p) > maxBatch/8
	for b.flushing && (large || len(b.pending)+len(p) > maxBatch) {
		b.changed.Wait()
	}
	if err := b.err; err != nil || large {
		b.mu.Unlock()
		if err != nil {
			return 0, err
		}
		return b.send(p)
	}
	defer b.mu.Unlock()
	if b.pending == nil {
		b.pending = batchBuffers.Get().(*[maxBatch]byte)[:0]
	}
	b.pending = append(b.pending, p...)
	if !b.flushing {
		b.flushing = true
		go b.flush()
	}
	return len(p), nil
}

func (b *batch) flush() {
	b.mu.Lock()
	for seen := 0; b.pending != nil; {
		data := b.pending
		if len(data) > seen {
			// Yielding lets the other streams that are ready add to the batch. It
			// waits for no clock, so a lone response leaves at once.
			seen = len(data)
			b.mu.Unlock()
			runtime.Gosched()
			b.mu.Lock()
			continue
		}
		b.pending, seen = nil, 0
		err := b.err
		b.changed.Broadcast()
		b.mu.Unlock()
		if err == nil {
			_, err = b.send(data)
		}
		batchBuffers.Put((*[maxBatch]byte)(data[:maxBatch]))
		b.mu.Lock()
		b.err = err
	}
	afterwards := b.afterwards
	b.flushing, b.afterwards = false, nil
	b.changed.Broadcast()
	b.mu.Unlock()
	if afterwards != nil {
		afterwards()
	}
}

// deferUntilSent arranges for f to run once what is pending has been sent. It
// reports false, and drops f, if nothing is.
func (b *batch) deferUntilSent(f func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.flushing {
		b.afterwards = f
	}
	return b.flushing
}

// wait returns once what is pending has been sent.
func (b *batch) wait() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.flushing {
		b.changed.Wait()
	}
}
