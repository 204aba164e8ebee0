package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/protect"
	"github.com/larder-cache/larder/store"
)

// This file has the nodes of a fleet take turns to load a key. The lock only saves
// work: a load that cannot get an answer about it goes ahead without it.

// A turn is a load's progress towards its key's lock. Only its leader uses it.
type turn struct {
	owner string
	// holders counts those that it has waited for, from first to last.
	holders     int
	first, last string
	// note is the one that was there at the first poll.
	polled    bool
	note      string
	waitBegan Instant
	// carried is the size of the value that came with the last answer.
	carried int
}

const pollTimePerByte = time.Microsecond

// maxHolders bounds the loads that one waits for in vain. A node that is busy with
// a key would otherwise always have the lock again before another's next poll.
const maxHolders = 3

// TakeTurn returns true when the leader of a load should ask the origin. It returns
// false if the load has ended instead, with another node's value or failure.
func (e *Engine) TakeTurn(load *Load) bool {
	if load.codec == nil || load.cutOff {
		return true
	}
	job := Job{Load: load, need: NeedServable}
	if load.patient {
		job.need = NeedFresh
	}
	ready, _ := e.takeTurns([]Job{job})
	return len(ready) > 0
}

// takeTurns waits until some of the jobs should ask the origin, or all have ended. A
// batch must not wait for the rest: two nodes could each hold keys that the other wants.
func (e *Engine) takeTurns(jobs []Job) (ready, waiting []Job) {
	for {
		if ready, waiting = e.tryLocks(jobs); len(ready) > 0 || len(waiting) == 0 {
			return ready, waiting
		}
		// Each poll brings the old value again, so a large one is polled for less often.
		carried := 0
		for i := range waiting {
			carried += waiting[i].turn.carried
		}
		timer := time.NewTimer(max(pollPause(e.Now()-waiting[0].turn.waitBegan), min(time.Duration(carried)*pollTimePerByte, store.LockPeriod/4)))
		select {
		case <-timer.C:
		case <-waiting[0].done:
			timer.Stop()
		}
		jobs = waiting
	}
}

// An attempt is one try at a lock.
type attempt struct {
	lock, note inquiry
	batch      *batch[*inquiry]
}

func (e *Engine) tryLocks(jobs []Job) (ready, waiting []Job) {
	s, attempts := e.shared, make([]attempt, len(jobs))
	for i := range jobs {
		if job, a := &jobs[i], &attempts[i]; !job.solitary && !job.Ended() && s.usable() {
			if job.turn.owner == "" {
				job.turn.owner = s.newOwner(forLoad)
			}
			a.lock = inquiry{key: job.key, tags: job.Load.tags, recipe: job.recipe, storeKey: job.key.inStore(), owner: job.turn.owner}
			a.batch = s.locks.add(&a.lock)
		}
	}
	for i := range jobs {
		if attempts[i].batch != nil {
			e.takeAnswer(&jobs[i], &attempts[i])
		}
	}
	ready = jobs[:0]
	for i, job := range jobs {
		switch mustWait := attempts[i].batch != nil && e.takeNote(&job, &attempts[i]); {
		case job.Ended():
		case mustWait:
			waiting = append(waiting, job)
		default:
			if job.turn.holders > 0 {
				job.restart()
			}
			ready = append(ready, job)
		}
	}
	return ready, waiting
}

// takeAnswer acts on what the store said of a lock and its key. If the job has
// had to wait and has no value yet, the attempt goes on to ask for the key's note.
func (e *Engine) takeAnswer(job *Job, a *attempt) {
	<-a.batch.done
	err := a.batch.err
	if a.batch = nil; err != nil {
		e.storeFailed(job.key, err)
		return
	}
	t := &job.turn
	t.carried = len(a.lock.data)
	switch holder := a.lock.holder; {
	case holder == t.owner:
		job.hold(t.owner)
	case t.holders == 0:
		t.holders, t.first, t.last, t.waitBegan = 1, holder, holder, e.Now()
		job.suspend()
	case holder != t.last:
		t.holders, t.last = t.holders+1, holder
	}
	if entry := e.copyIn(&a.lock, job.codec, job.private, job.Previous); entry != nil {
		// Another node's young value ends a refresh even if it has been expired, or each node would load once in MinAge.
		if now, view := e.Now(), (&View{}); entry.signpost() || job.need.metBy(view, entry, now) || view.spares(entry, job.minAge, now) {
			job.adopt(entry)
			return
		}
		job.Previous = entry
	}
	if t.holders > 0 && e.shared.usable() {
		a.note = inquiry{key: job.key, storeKey: job.key.noteInStore(), raw: true}
		a.batch = e.shared.reads.add(&a.note)
	}
}

// takeNote acts on how the loads that a job has waited for have ended, and reports whether it must go on waiting.
func (e *Engine) takeNote(job *Job, a *attempt) (mustWait bool) {
	<-a.batch.done
	if a.batch.err != nil {
		e.storeFailed(job.key, a.batch.err)
		return false
	}
	t, text := &job.turn, string(a.note.data)
	n, ok := parseNote(text)
	// An older note is about a load that had ended before this one began.
	// So is one of this node's, which has one load of a key at a time.
	if ok && (n.Owner == t.first || (t.polled && text != t.note)) && !strings.HasPrefix(n.Owner, forLoad+e.shared.node) {
		if err := n.failure(job.codec); err != nil && job.need != NeedReload {
			for _, tag := range n.Tags {
				job.trace.Tag(string(tag))
			}
			job.adoptFailure(err)
		}
		return false
	}
	if !t.polled {
		t.polled, t.note = true, text
	}
	// Batches can wait for one another across nodes, where no circle can be seen.
	overdue := e.Now() - t.waitBegan - store.LockPeriod
	stuck := overdue > e.loadTimeout || (overdue > 0 && e.waits.delaysBatch(job.Load))
	// A store that is full will take neither the holder's value nor its note.
	full := e.Now() < Instant(e.shared.refusingUntil.Load())
	return a.lock.holder != t.owner && t.holders <= maxHolders && !stuck && !full
}

// hold records that the load has its key's lock.
func (l *Load) hold(owner string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lock = (heldLock{l.key, owner}); !l.joinable {
		l.release(outgoing{}) // it ended while the store was answering
		return
	}
	if e := l.engine; !e.shared.renewing.Load() && !e.shared.renewing.Swap(true) {
		go e.renewLocks()
	}
}

// A heldLock has no owner once it has been released.
type heldLock struct {
	key   Key
	owner string
}

// MayNeverEnd says that the value is a stream of unknown length. Other nodes get
// nothing until it is whole, so they stop waiting for it after a while.
func (l *Load) MayNeverEnd() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.yieldAt = l.engine.Now() + store.LockPeriod
}

// renewLocks runs for as long as any load has a lock.
func (e *Engine) renewLocks() {
	s, ticker := e.shared, time.NewTicker(store.LockPeriod/4)
	defer ticker.Stop()
	for {
		select {
		case <-e.Closing():
			return
		case <-ticker.C:
		}
		// Cleared before the look: a lock that the look misses starts another renewer.
		s.renewing.Store(false)
		locks := e.heldLocks()
		last := len(locks) == 0 || s.renewing.Swap(true)
		e.renew(locks)
		if last {
			return
		}
	}
}

func (e *Engine) heldLocks() (locks []store.Lock) {
	now := e.Now()
	for _, l := range e.flights.all() {
		l.mu.Lock()
		switch {
		case l.lock.owner == "":
		case l.yieldAt != 0 && now >= l.yieldAt:
			l.release(outgoing{note: note{Kind: noteAlone}})
		default:
			locks = append(locks, store.Lock{Key: l.lock.key.inStore(), Owner: l.lock.owner})
		}
		l.mu.Unlock()
	}
	return locks
}

func (e *Engine) renew(locks []store.Lock) {
	ctx, cancel := context.WithTimeout(e.open, store.LockPeriod/2)
	defer cancel()
	for some := range slices.Chunk(locks, store.MaxBatch) {
		// If it fails, the lock runs out, and another node may load the key too.
		_ = protect.Call(func() error { return e.shared.store.Renew(ctx, some) })
	}
}
