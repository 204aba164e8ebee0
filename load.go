package larder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
)

// This file is the engine's way to a query's loaders.

// A call is what the engine hands back with each load.
type call[K any] struct {
	key K
	notebook
}

// loaderValues keeps one caller's credentials out of a value that others will get.
func (q *Query[K, V]) loaderValues(caller context.Context) context.Context {
	if q.policy.Private {
		return context.WithoutCancel(caller)
	}
	return q.engine.Carried(caller, q.space)
}

// packError leaves out the errors whose kind callers test for. Each node then gets its own from the origin.
func (q *Query[K, V]) packError(err error) (text string, ok bool) {
	remote := engine.RemoteError{Text: keys.Redact(err.Error()), Timeout: errors.Is(err, context.DeadlineExceeded)}
	remote.Stale, remote.Fallback = q.excuses(err)
	return remote.Pack(), !errors.Is(err, errNoLoader) && !isNotFound(err) && !isDenied(err)
}

func (q *Query[K, V]) excuses(err error) (stale, fallback bool) {
	if remote, ok := err.(*engine.RemoteError); ok { //nolint:errorlint // wrapped, it is a nested read's, which another query judged
		return remote.Stale, remote.Fallback && q.options.Fallback != nil
	}
	if errors.Is(err, ErrRateLimited) {
		return true, q.options.Fallback != nil // whatever status the refusal had
	}
	answered := isNotFound(err) || isDenied(err)
	if stale = !answered; q.options.StaleIf != nil {
		stale = q.options.StaleIf(err)
	}
	// An error that the application takes for a passing one is that, whatever its status.
	return stale, q.options.Fallback != nil && (stale || !answered)
}

var errNoLoader = errors.New("has no loader, and nothing is stored for the key")

// An outcome is what a loader said about one key.
type outcome[V any] struct {
	value V
	tags  []string
	err   error
	notes
	took time.Duration
}

func (q *Query[K, V]) loadOne(ctx context.Context, jobs []engine.Job) {
	job := &jobs[0]
	if q.load == nil {
		job.Err = fmt.Errorf("larder: query %q %w", q.space.Name, errNoLoader)
		return
	}
	c, began := job.Arg.(*call[K]), q.engine.Now()
	c.notes.copyOnRead = q.options.CopyOnRead
	var o outcome[V]
	if q.options.Budget == nil {
		o.value, o.err = q.load(ctx, c.key)
	} else {
		o.value, began, o.err = q.loadPaced(ctx, c.key)
	}
	o.took = q.engine.Now() - began
	c.use(func(n *notes) { o.notes = *n })
	q.settle(job, &o)
}

// loadPaced is apart from loadOne because what a budget's call captures has to be allocated.
func (q *Query[K, V]) loadPaced(ctx context.Context, key K) (value V, began engine.Instant, err error) {
	began = q.engine.Now()
	err = q.paced(ctx, key, func(ctx context.Context) (err error) {
		began = q.engine.Now()
		value, err = q.load(ctx, key)
		return err
	})
	return value, began, err
}

func (q *Query[K, V]) loadMany(ctx context.Context, jobs []engine.Job) {
	lead, began := jobs[0].Arg.(*call[K]), q.engine.Now()
	lead.notes.batched = true
	scope := engine.ScopeOf(ctx)
	keys, outcomes, indexOf := make([]K, len(jobs)), make([]outcome[V], len(jobs)), make(map[string]int, len(jobs))
	for i := range jobs {
		keys[i], indexOf[jobs[i].Key().ID], outcomes[i].err = jobs[i].Arg.(*call[K]).key, i, ErrNotFound
	}

	var mu sync.Mutex
	found := func(key K, value V, tags ...string) {
		var buffer idBuffer
		id, err := q.appendID(buffer[:0], scope, &key)
		mu.Lock()
		defer mu.Unlock()
		if i, asked := indexOf[string(id)]; asked && err == nil {
			outcomes[i] = outcome[V]{value: value, tags: append(outcomes[i].tags, tags...)}
		}
	}
	err := q.paced(ctx, keys[0], func(ctx context.Context) error {
		began = q.engine.Now()
		return q.options.LoadMany(ctx, keys, found)
	})
	mu.Lock()
	indexOf = nil // a goroutine that the loader left behind finds nothing to write to
	mu.Unlock()

	took := q.engine.Now() - began
	for i := range jobs {
		o := &outcomes[i]
		o.err, o.took = cmp.Or(err, o.err), took
		lead.use(func(n *notes) { o.notes = *n })
		q.settle(&jobs[i], o)
	}
}

// settle gives a job its content or its error.
func (q *Query[K, V]) settle(job *engine.Job, o *outcome[V]) {
	policy, err := q.policy, error(nil)
	if o.policy != nil {
		policy, err = o.policy.settled()
	}
	var previous *record[V]
	// Not Confirmable, which may have changed its mind since the loader asked.
	if job.Previous != nil && job.Previous.Value.(*record[V]).Err == nil {
		previous = job.Previous.Value.(*record[V])
	}
	r := &record[V]{validator: o.validator, period: policy.MaxAge, LoadTime: o.took}
	unmodified := errors.Is(o.err, ErrNotModified)

	switch {
	case err != nil:
		job.Err = fmt.Errorf("larder: query %q: SetPolicy: %w", q.space.Name, err)
		return
	case o.mistyped:
		job.Err = fmt.Errorf("larder: query %q: Previous must be called as Previous[%v]", q.space.Name, reflect.TypeFor[V]())
		return
	case unmodified && (previous == nil || o.batched):
		job.Err = fmt.Errorf("larder: query %q: the loader returned ErrNotModified, but Previous had no value for it", q.space.Name)
		return
	case unmodified:
		r.Value, r.validator = previous.Value, cmp.Or(o.validator, previous.validator)
		job.Trace().Renew(job.Previous)
	case o.err == nil:
		r.Value = o.value
	default:
		stale, _ := q.excuses(o.err)
		if stale || !isNotFound(o.err) {
			if job.Err, job.Revoked = o.err, !stale && isDenied(o.err); job.Revoked {
				job.Err = as(ErrDenied, o.err)
			}
			return
		}
		r.Err = as(ErrNotFound, o.err)
	}

	if policy.AdaptiveMaxAge > 0 && previous != nil {
		r.period = policy.adapt(previous.period, unmodified || reflect.DeepEqual(previous.Value, r.Value))
	}
	job.Content = r.content(&policy, o.conditional || unmodified)
	job.Content.Tags = o.tags
}
