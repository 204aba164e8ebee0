package larder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/parallel"
	"github.com/larder-cache/larder/internal/protect"
)

const (
	warmingLoads = 4
	// warmingBatch is the most keys that Warm gives to one call of LoadMany.
	warmingBatch = 100

	// keepWarmCheck is how soon KeepWarm notices an invalidation or an eviction.
	keepWarmCheck      = time.Second
	maxKeepWarmBackoff = time.Minute
)

// Warming configures Query.Warm. The zero Warming works.
type Warming struct {
	// Concurrency bounds the loader calls that run at once. The default is 4.
	Concurrency int
	// Progress is called, from one goroutine at a time, as keys are finished. done includes failed.
	Progress func(done, failed, total int)
}

// Warm loads the keys that have no fresh value, in batches of 100 if the query
// has Options.LoadMany. A key that fails does not stop the others; the error
// counts them and wraps the first reason. A key that is not found has not failed.
// With a Budget it takes what readers leave, and waits for that for as long as ctx allows.
func (q *Query[K, V]) Warm(ctx context.Context, keys []K, warming Warming) error {
	if warming.Concurrency < 0 {
		return errors.New("larder: Warming.Concurrency is negative")
	}
	if q.err != nil || q.policy.NoStore {
		return q.err
	}
	size := 1
	if q.many != nil {
		size = warmingBatch
	}
	var (
		mu           sync.Mutex
		done, failed int
		first        error
	)
	parallel.Each((len(keys)+size-1)/size, cmp.Or(warming.Concurrency, warmingLoads), func(n int) {
		batch := keys[n*size : min(len(keys), (n+1)*size)]
		results, all := make([]Result[V], len(batch)), make([]int, len(batch))
		for i := range all {
			all[i] = i
		}
		q.warmBatch(ctx, batch, all, results)
		mu.Lock()
		defer mu.Unlock()
		for i := range results {
			if err := results[i].failure(); err != nil {
				failed, first = failed+1, cmp.Or(first, err)
			}
		}
		if done += len(batch); warming.Progress != nil {
			warming.Progress(done, failed, len(keys))
		}
	})
	if failed > 0 {
		return fmt.Errorf("larder: query %q: %d of %d keys could not be warmed: %w", q.space.Name, failed, len(keys), first)
	}
	return nil
}

// warmRefusals is how often the origin itself may refuse a batch before its keys have failed.
const warmRefusals = 3

// warmBatch waits out a rate limit between attempts, and not inside a load, which a reader might join.
func (q *Query[K, V]) warmBatch(ctx context.Context, keys []K, pending []int, results []Result[V]) {
	for refusals := 0; refusals < warmRefusals; {
		q.readMany(ctx, engine.ScopeOf(ctx), keys, pending, engine.NeedFresh, results)
		var last *RateLimitError
		pending = slices.DeleteFunc(pending, func(i int) bool {
			limited, ok := errors.AsType[*RateLimitError](results[i].failure())
			last = cmp.Or(limited, last)
			return !ok
		})
		if last == nil {
			return
		}
		if last.Err != nil || !last.IsCounted() {
			refusals++
		}
		pause := max(10*time.Millisecond, cmp.Or(last.RetryAfter, time.Second))
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < pause {
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		case <-q.engine.Closing():
			return
		}
		for _, i := range pending {
			if refusals < warmRefusals {
				results[i] = Result[V]{}
			}
		}
	}
}

// failure returns why a read that wanted a fresh answer got none.
func (r *Result[V]) failure() error {
	if r.Err != nil && !errors.Is(r.Err, ErrNotFound) {
		return r.Err
	}
	return r.Cause
}

// KeepWarm keeps a few expensive keys fresh whether or not anyone reads them: it
// reloads each shortly before it would go stale, and within a second of an
// invalidation. Failed loads are logged, and retried after 1 second to 1 minute.
//
// It returns nil once ctx is done or the cache is closed, so run it on a goroutine of its own.
func (q *Query[K, V]) KeepWarm(ctx context.Context, keys ...K) error {
	scope := engine.ScopeOf(ctx)
	for _, key := range keys {
		if _, err := q.request(scope, key); err != nil {
			return err
		}
	}
	if q.err != nil || q.policy.NoStore {
		return q.err
	}
	if q.policy.MaxAge == 0 {
		return fmt.Errorf("larder: query %q has no MaxAge, so its values are never fresh", q.space.Name)
	}
	slots := make(chan struct{}, warmingLoads)
	parallel.Each(len(keys), len(keys), func(i int) {
		for backoff := keepWarmCheck; ; {
			slots <- struct{}{}
			pause, kept := q.rewarm(ctx, scope, keys[i])
			<-slots
			if kept {
				backoff = keepWarmCheck
			} else {
				pause, backoff = backoff, min(2*backoff, maxKeepWarmBackoff)
			}
			select {
			case <-ctx.Done():
				return
			case <-q.engine.Closing():
				return
			case <-time.After(pause):
			}
		}
	})
	return nil
}

// rewarm loads a key if that is due. It reports whether memory now holds a
// lasting value, and when to look again if so.
func (q *Query[K, V]) rewarm(ctx context.Context, scope *engine.Scope, key K) (pause time.Duration, kept bool) {
	var result Result[V]
	entry := q.read(ctx, scope, key, engine.NeedLasting, &result)
	if err := result.failure(); err != nil && ctx.Err() == nil && !q.engine.Closed() {
		q.engine.Log.Warn("larder: a key could not be kept warm", "query", q.space.Name, "error", protect.Loggable(err))
	}
	if entry == nil || q.engine.Lookup(entry.Key()) != entry {
		return 0, false
	}
	due := entry.UntilDue(q.engine.Now())
	return min(due, keepWarmCheck), due > 0
}
