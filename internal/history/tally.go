//go:build linux

package main

// A counter is something that nodes count.
type counter uint8

const (
	reads counter = iota
	// Each read is one of these.
	hits
	misses
	stale
	unconfirmed
	failedReads

	// decisive reads are those for which the node's last answer would have been a violation.
	decisive
	// excused reads were below their floor, and said that they were unconfirmed.
	excused
	storeHits
	violations

	// Each write either returned nil, and is also counted by its call, or failed.
	writes
	failedWrites

	callInvalidate
	callGroup
	callEverything
	callExpire
	callDelete
	callClear
	callSet
	callRefresh

	counters
)

var counterNames = [counters]string{
	reads: "reads", hits: "hit", misses: "miss", stale: "stale", unconfirmed: "unconfirmed", failedReads: "error",
	decisive: "decisive", excused: "excused", storeHits: "store hits", violations: "violations",
	writes: "writes nil", failedWrites: "writes error",
	callInvalidate: "Invalidate", callGroup: "Invalidate(group)", callEverything: "Invalidate(Everything)",
	callExpire: "Expire", callDelete: "Delete", callClear: "Clear", callSet: "Set", callRefresh: "Refresh",
}

func (c counter) String() string { return counterNames[c] }

// A tally is a reading of the counters.
type tally [counters]int64

func (t tally) plus(other tally) tally {
	for c := range t {
		t[c] += other[c]
	}
	return t
}

func (t tally) minus(other tally) tally {
	for c := range t {
		t[c] -= other[c]
	}
	return t
}

func (b *board) tally() (t tally) {
	for n := range b.posts {
		for c := range t {
			t[c] += b.posts[n].counts[c].Load()
		}
	}
	return t
}
