package httpcache

import (
	"errors"
	"net/http"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/pace"
)

// This file is about calls that a budget has held back, or that the origin has refused for a rate limit.

// holdOf returns the *pace.Limited or pace.ErrOriginDown in err, or nil. It leaves
// out the origin's own error, since other users' requests are told of the hold.
func holdOf(err error) error {
	if limited, ok := errors.AsType[*pace.Limited](err); ok {
		return pace.Counted(limited.RetryAfter, nil)
	}
	if errors.Is(err, pace.ErrOriginDown) {
		return pace.ErrOriginDown
	}
	return nil
}

// timedOut is the failure of a load that has not ended in time, perhaps because it is being held back.
func timedOut(load *engine.Load) *originError { return &originError{held: holdOf(load.HeldBack())} }

// heldBack returns the hold for which a response is a refusal, if it is one.
func (f *fetch) heldBack(status int) error {
	held := holdOf(f.load.HeldBack())
	// A hold also reaches the loads around the one that met it. A handler that was given
	// something stale instead, or that confirms the stored response, has not been refused.
	if held == nil || status == http.StatusNotModified || (status < 400 && f.load.Trace().Inherited().Status != 0) {
		return nil
	}
	return held
}

// receiveRefusal leaves what is stored and what is known of the URL as they are:
// whatever its status and headers, a refusal says nothing about either.
func (f *fetch) receiveRefusal(status int, h http.Header, held error) {
	failure := f.failure(status)
	failure.held = held
	found, ok := f.standIn(failure)
	f.load.Fail(failure)
	if ok {
		f.replaceWith(found, failure)
	} else {
		f.passOn(status, h, failure.detail())
	}
}

// describeHold prepares Larder's own answer for a hold, and returns its status.
func describeHold(h http.Header, held error) int {
	limited, ok := errors.AsType[*pace.Limited](held)
	if !ok {
		return http.StatusServiceUnavailable
	}
	h.Set("Retry-After", pace.RetryAfter(limited))
	return http.StatusTooManyRequests
}
