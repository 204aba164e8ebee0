package storetest

import (
	"time"

	"github.com/larder-cache/larder/store"
)

var leaseChecks = []check{
	{"LowestLease", lowestLease},
	{"LeaseFromAnotherEpoch", leaseFromAnotherEpoch},
	{"LeaseExpires", leaseExpires},
	{"LeaseIsRenewed", leaseIsRenewed},
}

// No lease is lost with an epoch of a Leaseless store, since no cache takes one.
var leaseLossChecks = []check{
	{"LostLeasesAreWaitedOut", lostLeasesAreWaitedOut},
}

func lowestLease(x *trial) {
	other := x.begin(x.key("other"))
	m := x.settled()
	m.expectAcknowledged(m.mark(freshTags(1), nil), 3, "with no lease")
	x.relyOn(store.LeasePeriod)
	m.expectAcknowledged(m.lease(alice, 2), 2, "with one lease")
	m.expectAcknowledged(m.lease(bob, 1), 1, "with two leases")
	m.expectAcknowledged(other.mark(freshTags(1), nil), 1, "in another ledger")
	m.expectAcknowledged(other.mark(freshTags(1), nil), 2, "in another ledger")
	m.expectAcknowledged(m.lease(bob, 3), 2, "after the lowest lease moved on")
	m.expectAcknowledged(m.release(carol), 2, "after the release of a lease that nobody held")
	m.expectAcknowledged(m.release(alice), 3, "after the lowest lease was released")
	got := m.sync(store.Request{Epoch: m.epoch, Position: 3, Lease: bob, Hard: freshTags(1)})
	m.expectAcknowledged(got, 3, "after the holder's own mark")
	m.expectAcknowledged(m.lease(carol, 0), 0, "with a lease at zero")
	m.release(carol)
	m.expectAcknowledged(m.release(bob), 4, "after every lease was released")
}

func leaseFromAnotherEpoch(x *trial) {
	m := x.settled()
	for _, request := range []store.Request{
		{},
		{Hard: freshTags(1)},
		{Epoch: m.otherEpoch(), Position: 1},
		{Epoch: m.otherEpoch(), Position: 1000},
	} {
		request.Lease = alice
		x.relyOn(store.LeasePeriod)
		head := m.sync(request).Head
		m.expectAcknowledged(m.mark(freshTags(1), nil), head, "with a lease taken from another epoch or none")
		m.expectAcknowledged(m.sync(store.Request{Epoch: request.Epoch, Lease: alice, Release: true}), m.head, "after its release")
	}
}

func leaseExpires(x *trial) {
	m := x.settled()
	x.relyOn(store.LeasePeriod)
	m.lease(alice, 1)
	time.Sleep(store.LeasePeriod * 6 / 10)
	m.expectAcknowledged(m.lease(bob, 2), 1, "within LeasePeriod")
	x.outlast(store.LeasePeriod * 4 / 10)
	m.expectAcknowledged(m.lease(bob, 2), 2, "after the lowest lease ran out")
}

func leaseIsRenewed(x *trial) {
	m := x.settled()
	x.relyOn(store.LeasePeriod)
	m.lease(alice, 1)
	x.renewHalfway(store.LeasePeriod,
		func() { m.lease(alice, 1) },
		func() { m.expectAcknowledged(m.mark(nil, nil), 1, "within LeasePeriod of a renewal") })
	m.expectAcknowledged(m.mark(nil, nil), 2, "a LeasePeriod after a renewal")
}

func lostLeasesAreWaitedOut(x *trial) {
	m := x.settled()
	x.relyOn(store.LeasePeriod)
	m.lease(alice, 2)
	m.rollBack()
	m.expectAcknowledged(m.mark(freshTags(1), nil), 0, "just after a lease was lost with its epoch")
	time.Sleep(store.LeasePeriod * 6 / 10)
	m.expectAcknowledged(m.mark(freshTags(1), nil), 0, "while a lease that was lost with its epoch may be held")
	x.outlast(store.LeasePeriod * 4 / 10)
	m.expectAcknowledged(m.mark(freshTags(1), nil), 3, "after an epoch's first LeasePeriod")
}

// settled returns a ledger at position 2, whose Acknowledged is no longer held at zero.
func (x *trial) settled() *model {
	m := x.begin(x.name)
	m.mark(freshTags(1), nil)
	m.mark(freshTags(1), nil)
	x.outlast(store.LeasePeriod)
	return m
}

func (m *model) lease(name string, position uint64) store.Update {
	return m.sync(store.Request{Epoch: m.epoch, Position: position, Lease: name})
}

func (m *model) release(name string) store.Update {
	return m.sync(store.Request{Epoch: m.epoch, Position: m.head, Lease: name, Release: true})
}

func (m *model) expectAcknowledged(got store.Update, want uint64, when string) {
	m.x.expect(got.Acknowledged == want, "Sync %s gave %s, want %d acknowledged", when, describe(got), want)
}
