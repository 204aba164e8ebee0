package storetest

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/larder-cache/larder/store"
)

const (
	// patience bounds what should happen at once. Only a broken store uses it up.
	patience = 60 * time.Second
	// slack covers the resolution of a store's clock.
	slack = 50 * time.Millisecond
	// attempts is how often a check is tried if the machine stalls each time.
	attempts = 8
	// lasting is a TTL that no check outlives.
	lasting = 10 * time.Minute
)

// A trial is one attempt at a check. Its methods end it, by a panic, when the store is wrong.
type trial struct {
	ctx context.Context
	// plain are the two handles. a and b are the same two, if they are Shared.
	plain [2]store.Store
	a, b  store.Shared
	// name is fresh, for use as a ledger's name or in keys.
	name string
	// validUntil, unless it is zero, is when something that the check relies on may run out.
	validUntil time.Time
}

type failure struct {
	error
	// late is set if the failure proves nothing, because too much time had passed.
	late bool
}

// try runs the check until it passes, or fails in a way that slowness does not explain.
func (c check) try(ctx context.Context, a, b store.Store) error {
	for attempt := 1; ; attempt++ {
		x := &trial{plain: [2]store.Store{a, b}, name: "storetest-" + rand.Text()}
		x.a, _ = a.(store.Shared)
		x.b, _ = b.(store.Shared)
		var cancel context.CancelFunc
		x.ctx, cancel = context.WithTimeout(ctx, patience)
		failed := catch(func() { c.run(x) })
		cancel()
		switch {
		case failed == nil:
			return nil
		case !failed.late:
			return failed.error
		case attempt == attempts:
			return fmt.Errorf("too slow to tell, %d times: %w", attempts, failed.error)
		}
	}
}

func catch(f func()) (failed *failure) {
	defer func() {
		if r := recover(); r != nil {
			var ok bool
			if failed, ok = r.(*failure); !ok {
				panic(r)
			}
		}
	}()
	f()
	return nil
}

func (x *trial) expect(ok bool, format string, args ...any) {
	if !ok {
		late := !x.validUntil.IsZero() && time.Now().After(x.validUntil)
		panic(&failure{fmt.Errorf(format, args...), late})
	}
}

func (x *trial) succeed(method string, err error) {
	if err != nil {
		panic(&failure{error: fmt.Errorf("%s: %w", method, err)})
	}
}

// relyOn says that what follows holds only for a period that the next call starts.
func (x *trial) relyOn(period time.Duration) { x.validUntil = time.Now().Add(period - slack) }

// outlast waits until a period that an earlier call started is surely over.
func (x *trial) outlast(period time.Duration) {
	time.Sleep(period + slack)
	x.validUntil = time.Time{}
}

// together runs n goroutines, which use the two handles in turn, and waits for them.
func (x *trial) together(n int, f func(i int, s store.Shared)) {
	failures := make(chan *failure, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() {
			if failed := catch(func() { f(i, []store.Shared{x.a, x.b}[i%2]) }); failed != nil {
				failures <- failed
			}
		})
	}
	all.Wait()
	if len(failures) > 0 {
		panic(<-failures)
	}
}

// returns fails unless call returns before the trial's patience is used up.
func (x *trial) returns(what string, call func()) {
	done := make(chan *failure, 1)
	go func() { done <- catch(call) }()
	select {
	case failed := <-done:
		if failed != nil {
			panic(failed)
		}
	case <-x.ctx.Done():
		x.succeed(what+" did not return", x.ctx.Err())
	}
}

func (x *trial) cancelled() context.Context {
	ctx, cancel := context.WithCancel(x.ctx)
	cancel()
	return ctx
}

func (x *trial) key(suffix any) string { return fmt.Sprint(x.name, "-", suffix) }

// awkward returns distinct keys or names that a careless encoding would refuse or confuse.
func (x *trial) awkward() []string {
	long := string(noise(5000)) // more than a Postgres index takes, even compressed
	all := []string{"{}" + x.name, "}" + x.name + "{", "{" + x.name + "}", "\x00" + x.name}
	for _, suffix := range []string{
		"", "\x00", "\x00a", "\x00b", "\xff", "\xfe", "\ufffd", "a", "A", "a ", "é", "e\u0301",
		"{a}", "{a}b", "{", "}", ":lock", "*", "%", `'"\`, "\r\n", long + "a", long + "b",
	} {
		all = append(all, x.name+suffix)
	}
	return all
}

func noise(n int) []byte {
	data := make([]byte, n)
	rand.Read(data)
	return data
}
