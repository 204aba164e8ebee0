package storetest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/larder-cache/larder/store"
)

// A model is a ledger that one goroutine writes, with what that ledger should hold.
type model struct {
	x           *trial
	name        string
	epoch, head uint64
	marks       map[markKey]modelMark
}

type markKey struct {
	tag  store.Tag
	soft bool
}

type modelMark struct {
	store.Mark
	// It was made between these two times.
	sent, answered time.Time
}

// begin starts the first epoch of a ledger.
func (x *trial) begin(name string) *model {
	m := &model{x: x, name: name, marks: map[markKey]modelMark{}}
	got := x.sync(x.a, name, store.Request{})
	m.epoch = got.Epoch
	x.expect(got.Head == 0 && got.Through == 0 && len(got.Marks) == 0, "the new ledger %.60q is not empty: %s", name, describe(got))
	return m
}

// sync makes a call, and checks what is true of every answer.
func (x *trial) sync(s store.Shared, name string, request store.Request) store.Update {
	got, err := s.Sync(x.ctx, name, request)
	x.succeed("Sync", err)
	x.expectStretch("Sync", got)
	return got
}

func (x *trial) expectStretch(method string, got store.Update) {
	x.expect(got.Epoch != 0 && got.From <= got.Through && got.Through <= got.Head && got.Acknowledged <= got.Head,
		"%s gave %s", method, describe(got))
	last := got.From + 1
	for _, mark := range got.Marks {
		x.expect(last <= mark.Position && mark.Position <= got.Through, "%s gave %+v out of order in %s", method, mark, describe(got))
		last = mark.Position
	}
}

// sync makes a request that leaves the epoch as it is, and checks the marks that it returns.
func (m *model) sync(request store.Request) store.Update {
	sent := time.Now()
	got := m.x.sync(m.x.a, m.name, request)
	var own uint64
	if len(request.Hard)+len(request.Soft) > 0 {
		m.head++
		own = m.head
		m.record(request.Hard, false, sent)
		m.record(request.Soft, true, sent)
	}
	m.x.expect(got.Epoch == m.epoch && got.Head == m.head, "Sync gave %s, want epoch %d and head %d", describe(got), m.epoch, m.head)
	m.x.expect(got.Through == got.Head || len(got.Marks) >= store.MaxTags, "Sync stopped short with %s", describe(got))
	m.expectMarks("Sync", got, m.between(got.From, got.Through), own, sent)
	return got
}

// mark appends as a node that has applied everything.
func (m *model) mark(hard, soft []store.Tag) store.Update {
	return m.expectFrom(m.head, store.Request{Epoch: m.epoch, Position: m.head, Hard: hard, Soft: soft})
}

func (m *model) expectFrom(want uint64, request store.Request) store.Update {
	got := m.sync(request)
	m.x.expect(got.From == want, "Sync from epoch %d and position %d gave %s, want it from %d", request.Epoch, request.Position, describe(got), want)
	return got
}

func (m *model) record(tags []store.Tag, soft bool, sent time.Time) {
	for _, tag := range tags {
		key := markKey{tag, soft}
		mark := store.Mark{Tag: tag, Position: m.head, Soft: soft, Earlier: m.marks[key].Position}
		m.marks[key] = modelMark{mark, sent, time.Now()}
	}
}

func (m *model) between(from, through uint64) (marks []modelMark) {
	for _, mark := range m.marks {
		if from < mark.Position && mark.Position <= through {
			marks = append(marks, mark)
		}
	}
	return marks
}

// find checks all of the answer but its floor. Trimming may have left some of the marks at the floor.
func (m *model) find(tags ...store.Tag) store.Update {
	sent := time.Now()
	got, err := m.x.b.Find(m.x.ctx, m.name, tags)
	m.x.succeed("Find", err)
	m.x.expect(got.Epoch == m.epoch && got.Through == m.head && got.Head == m.head && got.From <= m.head,
		"Find gave %s, want epoch %d and head %d", describe(got), m.epoch, m.head)
	above := got
	above.Marks = slices.DeleteFunc(slices.Clone(got.Marks), func(mark store.Mark) bool { return got.From > 0 && mark.Position == got.From })
	want := slices.DeleteFunc(m.between(got.From, m.head), func(mark modelMark) bool { return !slices.Contains(tags, mark.Tag) })
	m.expectMarks("Find", above, want, 0, sent)
	return got
}

// expectMarks compares marks in any order. own is the position that the call made, if any, and sent is when it began.
func (m *model) expectMarks(method string, update store.Update, want []modelMark, own uint64, sent time.Time) {
	got := slices.SortedFunc(slices.Values(update.Marks), compareMarks)
	slices.SortFunc(want, func(a, b modelMark) int { return compareMarks(a.Mark, b.Mark) })
	m.x.expect(len(got) == len(want), "%s gave %s, want %d marks", method, describe(update), len(want))
	for i, w := range want {
		g := got[i]
		mayOmit := !w.Soft && w.Position != own
		if compareMarks(g, w.Mark) != 0 || g.Earlier != w.Earlier && (g.Earlier != 0 || !mayOmit) {
			m.x.expect(false, "%s gave %+v, want %+v", method, g, w.Mark)
		}
		least, most := max(slack, sent.Sub(w.answered))-slack, time.Since(w.sent)+slack
		if w.Soft && (g.Age < least || g.Age > most) {
			m.x.expect(false, "%s gave %+v, want an age from %v to %v", method, g, least, most)
		}
	}
}

func compareMarks(a, b store.Mark) int {
	order := cmp.Or(cmp.Compare(a.Position, b.Position), cmp.Compare(a.Tag, b.Tag))
	switch {
	case order != 0 || a.Soft == b.Soft:
		return order
	case a.Soft:
		return 1
	}
	return -1
}

// otherEpoch is an epoch that is neither zero nor current. A store that compared
// epochs as floating-point numbers would take it for the current one.
func (m *model) otherEpoch() uint64 { return max(m.epoch^1, 2) }

func freshTags(n int) []store.Tag {
	tags := make([]store.Tag, n)
	for i := range tags {
		tags[i] = store.Tag(rand.Uint64())
	}
	return tags
}

func describe(u store.Update) string {
	return fmt.Sprintf("{epoch %d, %d marks after %d through %d, head %d, acknowledged %d}",
		u.Epoch, len(u.Marks), u.From, u.Through, u.Head, u.Acknowledged)
}
