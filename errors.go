package larder

import (
	"database/sql"
	"errors"
	"fmt"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/fleet"
	"github.com/larder-cache/larder/internal/pace"
)

// Errors that a loader returns, or wraps, to say what the origin answered.
var (
	// ErrNotFound says that the key has no value. The stored value is removed, and
	// the answer is kept for Policy.NotFoundMaxAge. sql.ErrNoRows counts as this, as
	// does an error whose StatusCode or HTTPStatusCode method returns 404 or 410.
	ErrNotFound = errors.New("larder: not found")

	// ErrDenied says that the value may no longer be seen. The stored value is
	// removed. An error with a status code of 401 or 403 counts as this.
	ErrDenied = errors.New("larder: access denied")

	// ErrNotModified says that the value that Previous returned is still right.
	ErrNotModified = errors.New("larder: not modified")
)

// RateLimitError is the error of a read that a rate limit has left without a value, and
// the Cause of a stale one. A loader returns or wraps one to say that the origin refused it:
//
//	return Product{}, &larder.RateLimitError{RetryAfter: time.Minute, Err: err}
//
// Those are its only fields, and each may be zero: the wait may not be known, and Err is the origin's own error.
type RateLimitError = pace.Limited

// Errors of a [Budget].
var (
	// ErrRateLimited matches every *RateLimitError.
	ErrRateLimited = pace.ErrRateLimited
	// ErrOriginDown is for a load that was not made because the last few have all failed.
	ErrOriginDown = pace.ErrOriginDown
)

// The causes of a stale value, besides the error of a load.
var (
	// ErrAged is the Cause of a value that is older than its MaxAge.
	ErrAged = engine.ErrAged
	// ErrExpired is the Cause of a value that Expire made stale.
	ErrExpired = engine.ErrExpired
	// ErrSlow is the Cause of a value whose reload has passed Policy.SoftTimeout.
	ErrSlow = engine.ErrSlow
	// ErrUnconfirmed is in the Cause of a value that may have been invalidated, because
	// this process is cut off from the ledger or the ledger has been lost since its load.
	ErrUnconfirmed = engine.ErrUnconfirmed
)

// Errors of the cache's own.
var (
	// ErrClosed is returned once the cache is closed.
	ErrClosed = engine.ErrClosed

	// ErrNoUser is returned by a Private query for a context without a user.
	ErrNoUser = errors.New("larder: a per-user query needs a context from WithUser, with a user that is not empty")

	// ErrRefreshLimited is returned by Refresh for a key that was refreshed a moment ago.
	ErrRefreshLimited = errors.New("larder: the key was refreshed a moment ago")

	// ErrCutOff is wrapped by the error of an invalidation or a write that did not reach
	// the ledger. It has taken effect in this process, and is sent when the store is back.
	ErrCutOff = fleet.ErrCutOff

	// ErrNoLedger is returned by an invalidation of tags when the store has no
	// ledger to share it through. It has taken effect in this process only.
	ErrNoLedger = errors.New("larder: the store has no ledger, so the tags were invalidated in this process only")
)

func isNotFound(err error) bool {
	status := statusOf(err)
	return errors.Is(err, ErrNotFound) || errors.Is(err, sql.ErrNoRows) || status == 404 || status == 410
}

func isDenied(err error) bool {
	status := statusOf(err)
	return errors.Is(err, ErrDenied) || status == 401 || status == 403
}

// statusOf reads the HTTP status from the errors of the common API clients.
func statusOf(err error) int {
	var plain interface{ StatusCode() int }
	var aws interface{ HTTPStatusCode() int }
	switch {
	case errors.As(err, &plain):
		return plain.StatusCode()
	case errors.As(err, &aws):
		return aws.HTTPStatusCode()
	}
	return 0
}

// as lets callers test for ErrNotFound or ErrDenied, whichever way the loader said so.
func as(kind, err error) error {
	if errors.Is(err, kind) {
		return err
	}
	return fmt.Errorf("%w: %w", kind, err)
}
