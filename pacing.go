package larder

import (
	"context"
	"errors"

	"github.com/larder-cache/larder/internal/engine"
)

// Budget decides when an origin may be called. Package budget has the one to use.
type Budget interface {
	// Spend runs call when the origin may be asked once more, and returns its error. Or it
	// returns a *RateLimitError or ErrOriginDown without running it.
	Spend(ctx context.Context, credential string, call func(context.Context) error) error
}

// paced makes one call of a loader, for a key or a batch that starts with it, within the query's budget.
func (q *Query[K, V]) paced(ctx context.Context, key K, load func(context.Context) error) error {
	if q.options.Budget == nil {
		return load(ctx)
	}
	var answer error
	err := q.options.Budget.Spend(ctx, q.credential(ctx, key), func(ctx context.Context) error {
		switch err := load(ctx); {
		case statusOf(err) == statusTooManyRequests && !errors.Is(err, ErrRateLimited):
			return &RateLimitError{Err: err}
		case isAnswer(err):
			answer = err
			return nil
		default:
			return err
		}
	})
	if err == nil {
		return answer
	}
	return err
}

func (q *Query[K, V]) credential(ctx context.Context, key K) string {
	if q.options.Credential != nil {
		return q.options.Credential(key)
	}
	return engine.ScopeOf(ctx).User
}

const statusTooManyRequests = 429

// isAnswer reports whether an error shows an origin that is working.
func isAnswer(err error) bool {
	status := statusOf(err)
	return !engine.IsHeldBack(err) && (isNotFound(err) || isDenied(err) || errors.Is(err, ErrNotModified) || (status >= 400 && status < 500))
}
