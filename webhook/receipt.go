package webhook

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/protect"
)

// A Func may write, so a redelivery must not run it again. What it returned is kept as a
// value in the cache, a receipt, which nodes share through the store and load one at a time.
//
// A receipt does not say that the marks were recorded. They are made on every delivery,
// so that no receipt can cost an invalidation.

// receiptPolicy outlasts BigCommerce's 48 hours of retries. It has no stale window,
// in which the cache would load a receipt again by itself.
var receiptPolicy = larder.Policy{MaxAge: 72 * time.Hour}

const receiptPrefix = ownPrefix + "webhook:"

var (
	errFunc     = errors.New("the event's function failed")
	errAnswered = errors.New("the delivery has been answered")
)

// callOnce returns the marks that the rules' functions give for a delivery, now or the first time.
// It returns when ctx ends, even if they do not.
func (h *handler) callOnce(ctx context.Context, r *http.Request, rules []*rule, event *Event, templated marks) (marks, error) {
	payload := fmt.Sprintf("%x", sha256.Sum256(event.Payload))
	// The id and the name may be unsigned. With the payload in the key, a request
	// that borrows them cannot take the place of the delivery that they belong to.
	delivery := keys.Hash(fmt.Sprintf("%q", []string{r.Host, r.URL.RequestURI(), event.Name, event.ID, payload}))
	policy := receiptPolicy
	if event.ID == "" { // two changes that look alike cannot be told from a redelivery, and the second must not be skipped
		policy = larder.NoStore
	}

	call := func() (marks, error) {
		event.Repeated = !h.isFirstSight(ctx, payload)
		given, err := h.callFuncs(ctx, rules, event)
		if err != nil || ctx.Err() != nil {
			// There will be no receipt, or nobody to read it. The templates' marks are made
			// again if the answer has gone, because they must follow what was written.
			late := given
			if ctx.Err() != nil {
				late = union(given, templated)
			}
			_, _ = late.record(ctx, h.cache) // the answer is a 5xx whatever this returns
		}
		return given, err
	}
	// The cache may run a loader after Get has returned, when it must not call the functions.
	var pending atomic.Pointer[func() (marks, error)]
	pending.Store(&call)
	defer pending.Store(nil)
	receipt, err := larder.Get(ctx, h.cache, receiptPrefix+delivery, policy, func(context.Context) (marks, error) {
		if call := pending.Swap(nil); call != nil {
			return (*call)()
		}
		return marks{}, errAnswered
	})
	return receipt.Value, err
}

// isFirstSight notes a payload, and reports whether that was news.
func (h *handler) isFirstSight(ctx context.Context, payload string) bool {
	var first atomic.Bool
	_, err := larder.Get(ctx, h.cache, receiptPrefix+"payload:"+payload, receiptPolicy, func(context.Context) (bool, error) {
		first.Store(true)
		return true, nil
	})
	return err == nil && first.Load()
}

// callFuncs returns the marks of those that succeed, even if others fail.
func (h *handler) callFuncs(ctx context.Context, rules []*rule, event *Event) (given marks, err error) {
	scope := *engine.ScopeOf(ctx)
	scope.Unordered = true
	ctx = engine.WithScope(ctx, scope)
	for _, r := range rules {
		change, failure := r.call(ctx, event)
		if failure == nil {
			failure = given.add(change, h.config.URLTags)
		}
		if failure != nil {
			// Not wrapped: the cache would store an ErrNotFound as the receipt.
			err = errors.Join(err, fmt.Errorf("%w: %q: %s", errFunc, r.name, keys.Redact(failure.Error())))
		}
	}
	return given, err
}

func (r *rule) call(ctx context.Context, event *Event) (_ Change, err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %s\n%s", protect.Describe(panicked), debug.Stack())
		}
	}()
	return r.Func(ctx, event)
}
