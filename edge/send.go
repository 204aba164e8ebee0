package edge

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/protect"
)

// This file makes the calls to a CDN.

const (
	callTimeout = 30 * time.Second
	minBackoff  = 100 * time.Millisecond
	maxBackoff  = 5 * time.Second
	// maxRetryAfter bounds what a CDN can ask for, in case it is mistaken.
	maxRetryAfter = 10 * time.Minute
	forever       = time.Duration(math.MaxInt64)
)

// send makes one call at a time until ctx is done. No error makes it drop an item:
// a token that is refused today may be put right tomorrow.
func (p *purger) send(ctx context.Context) {
	pace, backoff := newPacer(&p.Limits), minBackoff
	for ctx.Err() == nil {
		began := time.Now()
		batch, full, wait := p.nextBatch(&pace, began)
		if batch == nil {
			sleep(ctx, wait, p.wake)
			continue
		}
		err := p.call(ctx, batch)
		if ctx.Err() != nil {
			return
		}
		if p.settle(batch, began, err) {
			p.announceLate()
		}
		if err == nil {
			pace.spend(time.Now(), len(batch))
			if backoff = minBackoff; !full {
				sleep(ctx, p.Limits.Gather-time.Since(began), nil) // or a trickle would cost a call for each item
			}
			continue
		}
		wait, backoff = backoff, min(2*backoff, maxBackoff)
		taken := len(batch) // if only the answer was lost, they are billed
		if limited, ok := errors.AsType[*larder.RateLimitError](err); ok {
			wait, taken = max(wait, min(limited.RetryAfter, maxRetryAfter)), 0
		}
		pace.spend(time.Now(), taken)
		sleep(ctx, wait, nil)
	}
}

// sleep ends early when ctx is done, or when wake, which may be nil, is signalled.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
}

// nextBatch returns the items for a call and whether more are due, or else how long to wait.
func (p *purger) nextBatch(pace *pacer, now time.Time) (batch []*item, more bool, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	due, next := p.queue.due(now)
	switch {
	case due == 0 && next.IsZero():
		return nil, false, forever
	case due == 0:
		return nil, false, next.Sub(now)
	case due > pace.capacity(now):
		p.collapse(now)
		due, _ = p.queue.due(now)
	}
	room, wait := pace.room(now)
	if room == 0 {
		return nil, false, wait
	}
	batch = p.queue.take(room)
	return batch, due > len(batch), 0
}

func (p *purger) call(ctx context.Context, batch []*item) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	names := make([]string, len(batch))
	for i, it := range batch {
		names[i] = it.name // a target never changes, so it needs no lock
	}
	return protect.Call(func() error { return p.Purge(ctx, names, batch[0].soft) })
}

// settle reports whether a backlog has ended that was older than the last repeat of a CDN that had none.
func (p *purger) settle(batch []*item, began time.Time, err error) (late bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.changed()
	for _, it := range batch {
		p.late = p.late || (it.sending != nothing && time.Since(it.owedAt) >= p.engine.LoadTimeout())
	}
	p.queue.settle(batch, began, err == nil)
	c := &p.counts
	if err != nil {
		if c.Error == "" {
			p.engine.Log.Error("larder: a CDN could not be purged; it is tried until it can", "cdn", p.Name, "error", err)
		}
		c.Failures, c.Error = c.Failures+1, err.Error()
		return false
	}
	if c.Error != "" {
		p.engine.Log.Info("larder: the CDN can be purged again", "cdn", p.Name)
	}
	c.Calls, c.Items, c.Error = c.Calls+1, c.Items+int64(len(batch)), ""
	p.engine.Log.Debug("larder: purged", "cdn", p.Name, "items", len(batch), "soft", batch[0].soft)
	if late = p.late && p.queue.hard.first.Len()+p.queue.soft.first.Len() == 0; late {
		p.late = false
	}
	return late
}

// lateTag is marked when a CDN has been purged late. Those in front of it may have refilled from it meanwhile.
func (c *CDN) lateTag() string { return "larder:late:" + c.Name }

func (p *purger) announceLate() {
	if p.behindAnother {
		_ = p.engine.Mark(p.open, ledger.Hard, p.lateTag()) // a node that is cut off sends it later
	}
}
