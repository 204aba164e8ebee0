package sqlite

import (
	"cmp"
	"time"

	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/internal/sqlstore"
)

// A ledger is one cache's marks and leases, within a transaction. Without an epoch it is all zeros.
type ledger struct {
	t                             *session
	id, epoch, head, floor, marks int64

	acknowledged int64
	skewed       bool // a lease ends more than its period from now
	orphans      bool // nodes may hold leases in the file that this one replaced
}

// load needs s.mu, which every session holds.
func (s *Store) load(t *session, name string) *ledger {
	l := &ledger{t: t, orphans: time.Since(s.replaced) < store.LeasePeriod}
	if t.row("SELECT id, epoch, head, floor, marks FROM ledgers WHERE name = ?", []any{sqlstore.Digest(name)},
		&l.id, &l.epoch, &l.head, &l.floor, &l.marks) {
		l.readLeases()
	}
	return l
}

func (l *ledger) readLeases() {
	l.t.row("SELECT coalesce(min(position), ?), coalesce(max(expires) > ?, 0) FROM leases WHERE ledger = ? AND expires > ?",
		[]any{l.head, leaseEnd(l.t), l.id, l.t.now}, &l.acknowledged, &l.skewed)
	if l.orphans {
		l.acknowledged = 0
	}
}

// serves reports whether there is an epoch, which the request does not show to have been rolled back.
func (l *ledger) serves(r store.Request) bool {
	return l.epoch != 0 && l.known(r) <= l.head
}

// known is how much of this epoch the request's node has applied.
func (l *ledger) known(r store.Request) int64 {
	if r.Epoch != uint64(l.epoch) {
		return 0
	}
	return sqlstore.Position(r.Position)
}

func (l *ledger) beginEpoch(name string) {
	rolledBack := l.epoch != 0
	l.epoch, l.head, l.floor, l.marks = sqlstore.NewEpoch(), 0, 0, 0
	if !rolledBack {
		l.id = l.t.number("INSERT INTO ledgers VALUES (NULL, ?, ?, 0, 0, 0) RETURNING id", sqlstore.Digest(name), l.epoch)
		return
	}
	l.save()
	l.t.exec("DELETE FROM marks WHERE ledger = ?", l.id)
	l.t.exec("DELETE FROM leases WHERE ledger = ?", l.id)
	// This lease, with a name that no node can have, stands for all those of the last epoch.
	l.hold("", 0)
}

func (l *ledger) save() {
	l.t.exec("UPDATE ledgers SET epoch = ?, head = ?, floor = ?, marks = ? WHERE id = ?", l.epoch, l.head, l.floor, l.marks, l.id)
}

func (l *ledger) mark(hard, soft []store.Tag) {
	l.head++
	for isSoft, tags := range [][]store.Tag{hard, soft} {
		for _, tag := range tags {
			earlier := l.t.number(`INSERT INTO marks VALUES (?, ?, ?, ?, 0, ?)
				ON CONFLICT DO UPDATE SET earlier = position, position = excluded.position, made = excluded.made
				RETURNING earlier`, l.id, int64(tag), isSoft, l.head, l.t.now)
			if earlier == 0 {
				l.marks++
			}
		}
	}
}

// trim drops whole positions, never the newest, and only so many at once in case the cap was lowered.
func (l *ledger) trim(most int64) {
	if l.marks <= most {
		return
	}
	cut := l.t.number("SELECT max(position) FROM (SELECT position FROM marks WHERE ledger = ? AND position < ? ORDER BY position LIMIT ?)",
		l.id, l.head, min(l.marks-most, 4*store.MaxTags))
	l.marks -= l.t.exec("DELETE FROM marks INDEXED BY marks_by_position WHERE ledger = ? AND position <= ?", l.id, cut)
	l.floor = max(l.floor, cut)
}

func (l *ledger) lease(r store.Request) {
	switch {
	case r.Lease == "":
	case r.Release:
		l.t.exec("DELETE FROM leases WHERE ledger = ? AND lease = ?", l.id, r.Lease)
	case r.Epoch == uint64(l.epoch):
		l.hold(r.Lease, l.known(r))
	default:
		l.hold(r.Lease, l.head)
	}
}

func (l *ledger) hold(lease string, position int64) {
	l.t.exec("REPLACE INTO leases VALUES (?, ?, ?, ?)", l.id, lease, position, leaseEnd(l.t))
}

// stretch is step 4 of Sync. marked says that the call made the marks at the head.
func (l *ledger) stretch(r store.Request, marked bool) store.Update {
	from := l.known(r)
	if r.Epoch == 0 || from < l.floor {
		if from = l.head; marked {
			from--
		}
	}
	if from == l.head {
		return l.update(from, from)
	}
	through := cmp.Or(l.t.number("SELECT position FROM marks WHERE ledger = ? AND position > ? ORDER BY position LIMIT 1 OFFSET ?",
		l.id, from, store.MaxTags-1), l.head)
	update := l.update(from, through)
	update.Marks = l.marksWhere("position > ? AND position <= ? ORDER BY position", from, through)
	return update
}

func (l *ledger) update(from, through int64) store.Update {
	return store.Update{
		Epoch: uint64(l.epoch), From: uint64(from), Through: uint64(through),
		Head: uint64(l.head), Acknowledged: uint64(l.acknowledged),
	}
}

func (l *ledger) marksWhere(condition string, args ...any) (marks []store.Mark) {
	var m store.Mark
	var tag, made int64
	l.t.each("SELECT tag, soft, position, earlier, made FROM marks WHERE ledger = ? AND "+condition,
		append([]any{l.id}, args...), []any{&tag, &m.Soft, &m.Position, &m.Earlier, &made}, func() bool {
			m.Tag, m.Age = store.Tag(tag), 0
			if m.Soft {
				m.Age = time.Duration(max(l.t.now-made, 0)) * time.Microsecond
			}
			marks = append(marks, m)
			return true
		})
	return marks
}
