// Package testserver starts real servers for tests and benchmarks, each on a free
// loopback port and in a temporary directory. A server answers by the time it is
// returned, and is stopped when its T cleans up or this process dies. It needs Linux.
//
// A method that fails calls Fatalf, so call it from the goroutine that runs the T.
package testserver

import (
	"fmt"
	"slices"
	"time"
)

// T is the part of *testing.T that servers need. A main program gets one from Run.
type T interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Run calls f, then its cleanups. A call of Fatalf ends f, and is the error.
func Run(f func(T)) (err error) {
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case fatal:
			err = reason.error
		default:
			panic(reason)
		}
	}()
	var s scope
	defer func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	}()
	f(&s)
	return nil
}

type scope struct{ cleanups []func() }

type fatal struct{ error }

func (s *scope) Helper()          {}
func (s *scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }
func (s *scope) Fatalf(format string, args ...any) {
	panic(fatal{fmt.Errorf(format, args...)})
}

// patience bounds every wait. It is long because it only ends waits that have failed.
const patience = time.Minute

// Await calls try until it returns nil, and fails after a minute.
func Await(t T, what string, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// missing skips a test that lacks something, and fails anything that cannot be skipped.
func missing(t T, what string) {
	t.Helper()
	if test, ok := t.(interface{ Skipf(string, ...any) }); ok {
		test.Skipf("needs %s; see docs/testing.md", what)
	}
	t.Fatalf("needs %s; see docs/testing.md", what)
}
