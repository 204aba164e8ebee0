//go:build linux

package main

import (
	"context"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/storeurl"
)

// A run puts fleets through stages. Its seed fixes the order, victims and lengths of
// the faults, and each node's calls, but not how those interleave.
type run struct {
	seed   uint64
	pace   pace
	report *report
}

// stage injects each fault once, and goes on with them until the nodes have made that many reads.
func (r *run) stage(t testserver.T, s stage, wantReads int64) {
	b := s.start(t)
	if s.trimmed {
		b.trim()
	}
	f := newFleet(t, b, rand.New(rand.NewPCG(r.seed, uint64(crc32.ChecksumIEEE([]byte(s.name))))), r.pace)

	r.phase(f, s.name, "no fault", func() {
		f.startAll(true)
		f.hold(time.Second)
		f.stopAll()
	})
	f.requireCalm()

	// These nodes have the default timeouts, and begin with a store that others have filled.
	r.phase(f, s.name, "every node replaced", func() { f.startAll(false) })
	order := f.random.Perm(len(s.faults))
	for i := 0; i < len(order) || f.counted[reads] < wantReads; i++ {
		fault := s.faults[order[i%len(order)]]
		r.report.faults++
		r.phase(f, s.name, fault.name, func() {
			fault.inject(f)
			f.settle()
		})
	}
	r.phase(f, s.name, "nodes closing", f.stopAll)
	if s.trimmed {
		f.requireTrimmed()
	}
}

// phase reports what the nodes did during do, and ends the stage if they saw a violation.
func (r *run) phase(f *fleet, stage, name string, do func()) {
	start, before := time.Now(), f.counted
	// Deferred, because a violation may be the reason why something else failed.
	defer func() {
		f.counted = f.board.tally()
		r.report.add(start, stage, name, f.counted.minus(before))
		if n := f.counted[violations]; n > 0 {
			f.t.Fatalf("%d violations, among them:\n%s", n, f.described())
		}
	}()
	do()
}

// requireCalm checks a fleet that has met no fault.
func (f *fleet) requireCalm() {
	if f.counted[unconfirmed] > 0 || f.counted[failedWrites] > 0 {
		f.t.Fatalf("with no fault, %d answers were unconfirmed and %d writes failed:\n%s", f.counted[unconfirmed], f.counted[failedWrites], logs(f.dir))
	}
}

func (f *fleet) requireTrimmed() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	shared, err := storeurl.Open(ctx, f.url)
	must(f.t, err)
	defer shared.Close()
	update, err := shared.Find(ctx, cacheName, []store.Tag{0})
	must(f.t, err)
	if update.From == 0 {
		f.t.Fatalf("the ledger was not trimmed: its head is %d", update.Head)
	}
}
