package storetest

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/store"
)

var ledgerChecks = []check{
	{"FirstEpoch", firstEpoch},
	{"OneEpochUnderContention", oneEpochUnderContention},
	{"Marks", marks},
	{"Age", age},
	{"NewNode", newNode},
	{"AnotherEpoch", anotherEpoch},
	{"Rollback", rollback},
	{"Paging", paging},
	{"ConcurrentAppends", concurrentAppends},
	{"Find", find},
	{"NamesAreKeptApart", namesAreKeptApart},
	{"CancelledLedgerCalls", cancelledLedgerCalls},
}

func firstEpoch(x *trial) {
	for range 2 { // the first must not start one
		got, err := x.b.Find(x.ctx, x.name, freshTags(1))
		x.succeed("Find", err)
		x.expect(isZero(got), "Find in a ledger with no epoch gave %s", describe(got))
	}
	m := x.begin(x.name)
	m.expectFrom(0, store.Request{Epoch: m.epoch})

	// A node that remembers a ledger that has been lost must not bring its epoch back.
	got := x.sync(x.b, x.key("lost"), store.Request{Epoch: m.epoch, Position: 7, Hard: freshTags(1)})
	x.expect(got.Epoch != m.epoch && got.From == 0 && got.Head == 1 && len(got.Marks) == 1,
		"Sync of a lost ledger from epoch %d gave %s", m.epoch, describe(got))
}

func oneEpochUnderContention(x *trial) {
	var got [8]store.Update
	x.together(len(got), func(i int, s store.Shared) { got[i] = x.sync(s, x.name, store.Request{Hard: freshTags(1)}) })
	slices.SortFunc(got[:], func(a, b store.Update) int { return int(a.Head) - int(b.Head) })
	for i, u := range got {
		x.expect(u.Epoch == got[0].Epoch && u.Head == uint64(i+1), "first calls at once gave %s, and as number %d %s", describe(got[0]), i+1, describe(u))
	}
}

func marks(x *trial) {
	m := x.begin(x.name)
	// These do not all survive as signed or floating-point numbers, or as text.
	tags := []store.Tag{0, 1, 1 << 53, 1<<53 + 1, 1 << 63, math.MaxUint64 - 1, math.MaxUint64, 0x0d0a003a2c207b7d}
	m.mark(tags, nil)
	m.mark(nil, tags[:4])
	m.mark(tags[2:6], tags[3:7])
	m.mark(tags[:3], nil)
	for range 8 { // to positions of two digits, with nothing left at most of them
		m.mark(tags[3:4], tags[3:4])
	}
	for position := range m.head + 1 {
		m.expectFrom(position, store.Request{Epoch: m.epoch, Position: position})
	}
	m.expectFrom(2, store.Request{Epoch: m.epoch, Position: 2, Hard: tags[7:], Soft: tags[:1]})
	m.find(tags...)
}

func age(x *trial) {
	m := x.begin(x.name)
	tags := freshTags(2)
	m.mark(nil, tags)
	time.Sleep(1300 * time.Millisecond)
	m.mark(tags[:1], tags[1:]) // only a soft mark starts the age again
	time.Sleep(300 * time.Millisecond)
	m.expectFrom(0, store.Request{Epoch: m.epoch})
	m.find(tags...)
}

func newNode(x *trial) {
	m := x.begin(x.name)
	tags := freshTags(3)
	m.mark(tags, tags)
	m.mark(freshTags(1), nil)
	m.expectFrom(2, store.Request{})
	m.expectFrom(2, store.Request{Hard: tags[:2], Soft: tags[1:]})
}

func anotherEpoch(x *trial) {
	m := x.begin(x.name)
	m.mark(freshTags(2), nil)
	m.mark(nil, freshTags(2))
	for _, position := range []uint64{0, 1, 2, 1000} { // beyond the head is no rollback here
		m.expectFrom(0, store.Request{Epoch: m.otherEpoch(), Position: position})
	}
	m.expectFrom(0, store.Request{Epoch: math.MaxUint64, Position: 1000, Hard: freshTags(1)})
}

func rollback(x *trial) {
	m := x.begin(x.name)
	tags := freshTags(2)
	m.mark(tags, tags)
	m.mark(tags[:1], nil)
	ahead := store.Request{Epoch: m.epoch, Position: m.head + 1}
	m.rollBack()
	m.expectFrom(0, ahead) // a second node that is ahead must not start a third epoch
	m.find(tags...)
	m.mark(tags, tags)

	// The request's own mark does not hide a rollback of one position, and is made in the new epoch.
	got := x.sync(x.b, x.name, store.Request{Epoch: m.epoch, Position: m.head + 1, Hard: tags[:1]})
	x.expect(got.Epoch != m.epoch && got.Head == 1 && slices.EqualFunc(got.Marks, tags[:1], func(mark store.Mark, tag store.Tag) bool {
		return mark.Tag == tag && mark.Earlier == 0
	}), "Sync with a tag from beyond the head of epoch %d gave %s", m.epoch, describe(got))
}

// rollBack shows the ledger a position beyond its head.
func (m *model) rollBack() {
	got := m.x.sync(m.x.b, m.name, store.Request{Epoch: m.epoch, Position: m.head + 1})
	m.x.expect(got.Epoch != m.epoch && got.Head == 0, "Sync from beyond the head of epoch %d gave %s", m.epoch, describe(got))
	m.epoch, m.head = got.Epoch, 0
	clear(m.marks)
}

func paging(x *trial) {
	m := x.begin(x.name)
	for _, n := range []int{store.MaxTags - 1, 2, store.MaxTags, store.MaxTags * 6 / 10, store.MaxTags * 6 / 10, 1} {
		m.mark(freshTags(n-n/3), freshTags(n/3))
	}
	for position := range m.head {
		m.expectFrom(position, store.Request{Epoch: m.epoch, Position: position})
	}
	m.expectFrom(0, store.Request{Epoch: m.otherEpoch()})
	m.expectFrom(0, store.Request{Epoch: m.epoch, Hard: freshTags(1)})
}

// A store that issued positions out of commit order would let the follower pass a mark by.
func concurrentAppends(x *trial) {
	const writers, each = 6, 20
	epoch := x.begin(x.name).epoch
	var made [writers][]store.Mark
	var seen []store.Mark
	var finished atomic.Int32
	x.together(writers+1, func(i int, s store.Shared) {
		var position uint64
		if i == writers {
			for last := false; !last; time.Sleep(time.Millisecond) {
				last = finished.Load() == writers
				got := x.sync(s, x.name, store.Request{Epoch: epoch, Position: position})
				x.expect(got.Epoch == epoch && got.From == position, "a follower at %d was given %s", position, describe(got))
				seen, position = append(seen, got.Marks...), got.Through
			}
			return
		}
		defer finished.Add(1)
		for range each {
			tags := freshTags(2)
			got := x.sync(s, x.name, store.Request{Epoch: epoch, Position: position, Hard: tags[:1], Soft: tags[1:]})
			x.expect(got.From == position && uint64(len(got.Marks)) == 2*(got.Head-position), "a writer at %d was given %s", position, describe(got))
			position = got.Head
			made[i] = append(made[i], store.Mark{Tag: tags[0], Position: position}, store.Mark{Tag: tags[1], Position: position, Soft: true})
		}
	})
	want := slices.SortedFunc(slices.Values(slices.Concat(made[:]...)), compareMarks)
	slices.SortFunc(seen, compareMarks)
	x.expect(len(seen) == len(want), "the follower saw %d marks of %d", len(seen), len(want))
	for i, w := range want {
		x.expect(compareMarks(seen[i], w) == 0 && w.Position == uint64(i/2+1), "mark %d was made as %+v and followed as %+v", i, w, seen[i])
	}
}

func find(x *trial) {
	m := x.begin(x.name)
	tags := freshTags(store.MaxTags)
	m.find(tags[0])
	m.mark(tags, nil)
	m.mark(nil, tags[1:])
	m.mark(freshTags(1), tags[2:4])
	for _, some := range [][]store.Tag{tags, tags[:1], tags[1:3], freshTags(2), append(freshTags(1), tags[3])} {
		got := m.find(some...)
		x.expect(got.From == 0, "Find gave %s, though nothing was trimmed", describe(got))
	}
}

func namesAreKeptApart(x *trial) {
	shared := freshTags(1)
	var models []*model
	for _, name := range x.awkward() {
		m := x.begin(name)
		m.mark(shared, freshTags(1))
		models = append(models, m)
	}
	// Nor do entries and ledgers share their names.
	x.set(x.name, []byte("value"), lasting)
	x.delete(x.name)
	models[0].rollBack()
	for _, m := range models {
		m.expectFrom(0, store.Request{Epoch: m.epoch})
		m.find(shared...)
	}
}

func cancelledLedgerCalls(x *trial) {
	m, ctx, tags := x.begin(x.name), x.cancelled(), freshTags(1)
	m.mark(tags, nil)
	x.returns("a ledger call with a cancelled context", func() {
		got, err := x.a.Sync(ctx, x.name, store.Request{Epoch: m.epoch})
		x.expect(err != nil || len(got.Marks) == 1, "a cancelled Sync gave %s and no error", describe(got))
		got, err = x.a.Find(ctx, x.name, tags)
		x.expect(err != nil || len(got.Marks) == 1, "a cancelled Find gave %s and no error", describe(got))
	})
	m.mark(tags, nil)
}

func isZero(u store.Update) bool {
	return u.Epoch|u.From|u.Through|u.Head|u.Acknowledged == 0 && len(u.Marks) == 0
}
