// Package storetest checks that a store keeps the contract of package store.
//
//	func TestStore(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) *MyStore { return openMyStore(t) })
//	}
//
// The checks use random keys and names, so the store need not be empty. They
// expect it to have room for 32 MB of values, and to forget none while they run.
package storetest

import (
	"slices"
	"sync"
	"testing"

	"github.com/larder-cache/larder/store"
)

// Run checks a store's three methods and, if it is a store.Shared, the rest of the
// contract, which takes about six seconds. A store that is not Shared may ignore
// the TTL. A ledger must hold at least 10,000 marks.
//
// Each call of open returns another handle on the same backing store, as
// another process would have. It closes the handle through t.Cleanup.
func Run[S store.Store](t *testing.T, open func(t *testing.T) S) {
	t.Helper()
	a, b := open(t), open(t)
	run(t, a, b, checksFor(a))
}

// RunTrimming checks trimming and the floor, in a store whose ledgers were opened
// with a cap of maxMarks, from 8 to a few hundred. The store may trim in batches,
// as long as it holds between half and twice that many.
func RunTrimming[S store.Shared](t *testing.T, open func(t *testing.T) S, maxMarks int) {
	t.Helper()
	run(t, open(t), open(t), trimmingChecks(maxMarks))
}

type check struct {
	name string
	run  func(*trial)
}

func checksFor(s store.Store) []check {
	shared, ok := s.(store.Shared)
	if !ok {
		return plainChecks
	}
	checks := slices.Concat(plainChecks, entryChecks, lockChecks, ledgerChecks, leaseChecks)
	if _, ok := s.(store.Measurer); ok {
		checks = append(checks, check{"Usage answers", checkUsage})
	}
	if !shared.Traits().Leaseless {
		checks = slices.Concat(checks, leaseLossChecks, listenChecks)
	}
	return checks
}

// run starts all the checks at once. Most of their time is spent waiting, and
// t.Parallel would let only as many wait together as there are cores.
func run(t *testing.T, a, b store.Store, checks []check) {
	var all sync.WaitGroup
	for _, c := range checks {
		all.Go(func() {
			t.Run(c.name, func(t *testing.T) {
				if err := c.try(t.Context(), a, b); err != nil {
					t.Error(err)
				}
			})
		})
	}
	all.Wait()
}
