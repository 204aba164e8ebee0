package engine

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/pace"
)

const (
	// refreshBackoff keeps every stale hit on a failing origin from becoming a call to it. It doubles with each failure.
	refreshBackoff    = time.Second
	maxRefreshBackoff = time.Minute
	// maxQueuedRefreshes bounds the backlog. A refresh that finds no room is
	// asked for again by the entry's next reader.
	maxQueuedRefreshes = 1024
)

// refreshState is the progress of an entry's background refresh.
type refreshState struct {
	running bool
	retryAt Instant
	err     error // of the last attempt
	// backoff is the pause after the last failure.
	backoff time.Duration
}

// with returns a copy of the state, which may be nil, that is running or not.
func (s *refreshState) with(running bool) *refreshState {
	if s == nil {
		return &refreshState{running: running}
	}
	return &refreshState{running: running, err: s.err, backoff: s.backoff}
}

// after returns the state that follows a refresh. If that succeeded, the entry is no longer read.
func (s *refreshState) after(load *Load) *refreshState {
	next, err := s.with(false), cmp.Or(load.err, load.inherited.Err)
	if next.err = err; load.Exclusive() {
		next.err = nil // or its error would be shown to every reader
	}
	pause := refreshBackoff
	if limited, ok := errors.AsType[*pace.Limited](err); ok && limited.RetryAfter > 0 {
		pause = pace.RefreshPause(limited.RetryAfter)
	} else if err != nil && !errors.Is(err, pace.ErrOriginDown) {
		next.backoff = min(max(refreshBackoff, 2*next.backoff), maxRefreshBackoff)
		pause = next.backoff
	}
	next.retryAt = load.engine.Now() + pause
	return next
}

func (e *Entry) refreshError() error {
	if state := e.refresh.Load(); state != nil {
		return state.err
	}
	return nil
}

// ClaimRefresh reports whether the caller should refresh the entry: no refresh
// is queued or running, and none has just failed. It must then call [Engine.Refresh].
func (e *Entry) ClaimRefresh(now Instant) bool {
	e.staleReads.Add(1)
	state := e.refresh.Load()
	if state != nil && (state.running || now < state.retryAt) {
		return false
	}
	return e.refresh.CompareAndSwap(state, state.with(true))
}

// Refresh queues a background load for a claimed entry. run must end the load.
func (e *Engine) Refresh(view *View, stale *Entry, tags []string, run func(*Load)) {
	terms := view.terms(stale.key)
	terms.patient = true
	e.refresh([]Job{{stale: stale, tags: tags}}, terms, func(begun []Job) { run(begun[0].Load) })
}

// refresh queues one background call for the jobs' claimed entries.
func (e *Engine) refresh(jobs []Job, terms loadTerms, run func(begun []Job)) {
	unclaim := func(stale *Entry) { stale.refresh.Store(stale.refresh.Load().with(false)) }
	queued := e.refreshes.submit(func() {
		// The loads begin only now, so that no reader waits on a queued one.
		begun := jobs[:0]
		for _, job := range jobs {
			var role Role
			if job.Load, role = e.beginLoad(job.stale.key, job.stale, job.tags, terms, true); role == Leader && !job.Ended() {
				begun = append(begun, job)
			} else {
				unclaim(job.stale)
			}
		}
		if len(begun) == 0 {
			return
		}
		// On its own goroutine, so that a loader that ignores its deadline does not keep the worker.
		go run(slices.Clone(begun))
		for _, job := range begun {
			<-job.done
			job.stale.refresh.Store(job.stale.refresh.Load().after(job.Load))
		}
	})
	if !queued {
		for _, job := range jobs {
			unclaim(job.stale)
		}
	}
}

// workers runs jobs in order on at most limit goroutines, which exist only while there is work.
type workers struct {
	limit int

	crew
	queue []func()
}

func (w *workers) submit(job func()) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.running < w.limit:
		w.running++
		go w.work(job)
	case len(w.queue) < maxQueuedRefreshes:
		w.queue = append(w.queue, job)
	default:
		return false
	}
	return true
}

func (w *workers) work(job func()) {
	for ; job != nil; job = w.next() {
		job()
	}
}

func (w *workers) next() func() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 {
		w.retire()
		return nil
	}
	job := w.queue[0]
	w.queue[0], w.queue = nil, w.queue[1:]
	return job
}
