package edge

import (
	"container/heap"
	"container/list"
	"math"
	"time"
)

// A position is one of the ledger's.
type position = int64

const (
	// lost is before every position: the CDN may hold anything.
	lost position = -1
	// nothing is after every position.
	nothing position = math.MaxInt64
)

// A target is a tag or a path, and how it is to be purged.
type target struct {
	name string
	soft bool
}

// An item is a target that has purges to come: its first, or a repeat.
type item struct {
	target
	// markedAt is when every node had its latest mark, which comes after the position since.
	markedAt time.Time
	since    position
	// once is set if no response that it reaches can be on its way.
	once bool

	// unsent is before the earliest of its marks that no call has had, and sending before the earliest in the
	// call under way. Either may be nothing. owedAt is the time of the earlier.
	unsent, sending position
	owedAt          time.Time

	// It is either in a line, at element, or in the heap until it is due.
	due     time.Time
	line    *list.List
	element *list.Element
	index   int
}

func (it *item) owed() position { return min(it.unsent, it.sending) }

// A queue holds what is to be purged. A mark on a target takes the place of
// the earlier ones, so a hot tag costs no more than any other.
type queue struct {
	// passes say how long after its latest mark a target is purged, in order.
	passes []time.Duration

	items map[target]*item
	later byDue
	// hard and soft are due. In each, first purges go before repeats.
	hard, soft lines
}

type lines struct{ first, repeats list.List }

func (q *queue) lines(soft bool) *lines {
	if soft {
		return &q.soft
	}
	return &q.hard
}

func (q *queue) item(t target) *item {
	it := q.items[t]
	if it == nil {
		if q.items == nil {
			q.items = map[target]*item{}
		}
		it = &item{target: t, unsent: nothing, sending: nothing, index: -1}
		q.items[t] = it
	}
	return it
}

// recall asks only for the repeats of a target that had been purged once by some time.
func (q *queue) recall(t target, since position, sentAt time.Time) {
	if it := q.item(t); it.owed() == nothing && sentAt.After(it.markedAt) {
		it.markedAt, it.since = sentAt, since
		q.repeat(it, sentAt.Add(q.passes[0]))
	}
}

// mark asks for a target to be purged for a mark after a position.
func (q *queue) mark(t target, since position, now time.Time) *item {
	it := q.item(t)
	// One that is owed keeps its turn, or a tag that is marked all the time would never have one.
	if it.owed() == nothing {
		it.owedAt = now
		q.schedule(it, now.Add(q.passes[0]))
	}
	it.markedAt, it.since, it.once, it.unsent = now, since, false, min(it.unsent, since)
	return it
}

func (q *queue) schedule(it *item, due time.Time) {
	q.unlink(it)
	it.due = due
	heap.Push(&q.later, it)
}

func (q *queue) unlink(it *item) {
	if it.line != nil {
		it.line.Remove(it.element)
		it.line = nil
	} else if it.index >= 0 {
		heap.Remove(&q.later, it.index)
	}
}

// due lines up the items whose time has come. It returns how many are in line, and when the next will be, if any will.
func (q *queue) due(now time.Time) (n int, next time.Time) {
	for len(q.later) > 0 && !q.later[0].due.After(now) {
		it := heap.Pop(&q.later).(*item)
		if it.line = &q.lines(it.soft).first; it.owed() == nothing {
			it.line = &q.lines(it.soft).repeats
		}
		it.element = it.line.PushBack(it)
	}
	if len(q.later) > 0 {
		next = q.later[0].due
	}
	return len(q.items) - len(q.later), next
}

// take returns up to n items for one call. They stay in line until it is settled.
func (q *queue) take(n int) (batch []*item) {
	head := earlier(&q.hard.first, &q.soft.first)
	if head == nil {
		head = earlier(&q.hard.repeats, &q.soft.repeats)
	}
	lines := q.lines(head.soft)
	for _, line := range [...]*list.List{&lines.first, &lines.repeats} {
		for e := line.Front(); e != nil && len(batch) < n; e = e.Next() {
			it := e.Value.(*item)
			it.sending, it.unsent = it.unsent, nothing
			batch = append(batch, it)
		}
	}
	return batch
}

func earlier(lines ...*list.List) (head *item) {
	for _, line := range lines {
		if e := line.Front(); e != nil && (head == nil || e.Value.(*item).due.Before(head.due)) {
			head = e.Value.(*item)
		}
	}
	return head
}

// settle ends a call that began at a time.
func (q *queue) settle(batch []*item, began time.Time, accepted bool) {
	for _, it := range batch {
		switch {
		case q.items[it.target] != it: // the queue has collapsed meanwhile
		case !accepted:
			it.unsent, it.sending = it.owed(), nothing
		case it.unsent != nothing: // marked again during the call
			it.sending, it.owedAt = nothing, began
			q.schedule(it, began.Add(q.passes[0]))
		default:
			it.sending = nothing
			q.repeat(it, began)
		}
	}
}

// repeat leaves out the passes that a late purge has stood for.
func (q *queue) repeat(it *item, purged time.Time) {
	for _, pass := range q.passes {
		if due := it.markedAt.Add(pass); due.After(purged) && !it.once {
			q.schedule(it, due)
			return
		}
	}
	q.unlink(it)
	delete(q.items, it.target)
}

// collapse puts one target that reaches all responses in the place of every item.
func (q *queue) collapse(everything string, now time.Time) {
	all := item{target: target{everything, true}, since: nothing, unsent: nothing, sending: nothing, owedAt: now, index: -1}
	for _, it := range q.items {
		all.soft, all.since, all.unsent = all.soft && it.soft, min(all.since, it.since), min(all.unsent, it.owed())
		if it.markedAt.After(all.markedAt) {
			all.markedAt = it.markedAt
		}
		if it.owed() != nothing && it.owedAt.Before(all.owedAt) {
			all.owedAt = it.owedAt
		}
	}
	q.clear()
	q.items = map[target]*item{all.target: &all}
	q.schedule(&all, now)
}

func (q *queue) clear() { *q = queue{passes: q.passes} }

// A progress says how far a queue has got.
type progress struct {
	// Every mark up to sent has been purged once, and up to done for the last time.
	sent, done position
	pending    int
	// oldest is when the first of the pending was marked.
	oldest time.Time
}

// progress is for a queue that has been given all marks through a position.
func (q *queue) progress(through position) progress {
	p := progress{sent: through, done: through}
	for _, it := range q.items {
		p.sent, p.done = min(p.sent, it.owed()), min(p.done, it.since)
		if it.owed() != nothing {
			p.wait(1, it.owedAt)
		}
	}
	return p
}

func (p *progress) wait(n int, since time.Time) {
	if p.pending += n; p.oldest.IsZero() || since.Before(p.oldest) {
		p.oldest = since
	}
}

type byDue []*item

func (h byDue) Len() int           { return len(h) }
func (h byDue) Less(i, j int) bool { return h[i].due.Before(h[j].due) }

func (h byDue) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *byDue) Push(x any) {
	x.(*item).index = len(*h)
	*h = append(*h, x.(*item))
}

func (h *byDue) Pop() any {
	last := len(*h) - 1
	it := (*h)[last]
	it.index, (*h)[last], *h = -1, nil, (*h)[:last]
	return it
}
