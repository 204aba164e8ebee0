package storetest

import (
	"slices"

	"github.com/larder-cache/larder/store"
)

func trimmingChecks(maxMarks int) []check {
	return []check{
		{"Floor", func(x *trial) { floor(x, maxMarks) }},
		{"ReplacedMarksTakeNoRoom", func(x *trial) { replacedMarksTakeNoRoom(x, maxMarks) }},
		{"RequestLargerThanTheCap", func(x *trial) { requestLargerThanTheCap(x, maxMarks) }},
	}
}

func floor(x *trial, maxMarks int) {
	m, other := x.begin(x.name), x.begin(x.key("other"))
	other.mark(freshTags(1), nil)
	var all []store.Tag
	var floor uint64
	for len(all) < 4*maxMarks {
		tags := freshTags(3) // three to a position, so that trimming may cut through one
		all = append(all, tags...)
		m.mark(tags[:2], tags[2:])
		got := m.find(all[max(0, len(all)-store.MaxTags):]...)
		x.expect(got.From >= floor, "the floor fell from %d to %d", floor, got.From)
		floor = got.From
	}
	above := len(m.between(floor, m.head))
	x.expect(maxMarks/2-2 <= above && above <= 2*maxMarks, "%d marks are above the floor, with a cap of %d", above, maxMarks)
	left := m.find(all[3*(floor-1):][:3]...)
	x.expect(len(left.Marks) < 3, "the floor is %d, but no mark at that position was trimmed", floor)
	m.find(all[:3]...)

	m.expectFrom(floor, store.Request{Epoch: m.epoch, Position: floor})
	m.expectFrom(m.head, store.Request{Epoch: m.epoch, Position: floor - 1})
	m.expectFrom(m.head, store.Request{Epoch: m.otherEpoch(), Position: m.head})
	m.expectFrom(m.head, store.Request{Epoch: m.epoch, Position: floor - 1, Hard: freshTags(1), Soft: freshTags(1)})
	other.expectFrom(0, store.Request{Epoch: other.epoch})

	m.rollBack()
	m.mark(freshTags(1), nil)
	m.expectFrom(0, store.Request{Epoch: m.epoch})
}

func replacedMarksTakeNoRoom(x *trial, maxMarks int) {
	m := x.begin(x.name)
	old, busy := freshTags(1), freshTags(1)
	m.mark(old, nil)
	for range 2 * maxMarks {
		m.mark(busy, busy)
	}
	got := m.find(slices.Concat(old, busy)...)
	x.expect(got.From == 0, "a ledger of three marks was trimmed: %s", describe(got))
}

// A request's own marks are returned even if they were trimmed at once.
func requestLargerThanTheCap(x *trial, maxMarks int) {
	m := x.begin(x.name)
	tags := freshTags(min(3*maxMarks, store.MaxTags))
	m.mark(tags, nil)
	m.find(tags...)
	m.mark(freshTags(1), nil)
	m.find(tags...)
}
