//go:build linux

package main

import (
	"errors"
	"fmt"

	"github.com/larder-cache/larder"
)

// floors are what was known of a key's parts before a read began.
type floors struct {
	key           key
	gone, expired [maxParts]floor
}

func (b *board) floors(k key) floors {
	f := floors{key: k}
	for i, part := range k.parts() {
		f.gone[i] = floor(b.items[part.item].gone[part.query].Load())
		f.expired[i] = floor(b.items[part.item].expired[part.query].Load())
	}
	return f
}

// A verdict is what an answer counts as.
type verdict struct {
	status    counter
	excused   bool
	violation string
}

func (f *floors) judge(r larder.Result[value]) verdict {
	v := verdict{status: statusOf(r)}
	switch {
	case r.Err != nil:
		if f.key.query != batched || !fromOrigin(r.Err) {
			v.violation = fmt.Sprintf("promise 5: %v failed: %v", f.key, r.Err)
		}
		return v
	case v.status == failedReads || r.Value.Item != f.key.item || r.Value.Padding != padding:
		v.violation = fmt.Sprintf("wrong answer: %v is %+v (%s)", f.key, r.Value, r.Summary())
		return v
	case r.Status == larder.Stale && f.key.query == strict:
		v.violation = fmt.Sprintf("promise 2: %v has no stale window, and is %s", f.key, r.Summary())
	}
	for i, part := range f.key.parts() {
		lowest := f.gone[i]
		if r.Status != larder.Stale {
			lowest = max(lowest, f.expired[i])
		}
		switch got := r.Value.Versions[i]; {
		case got >= lowest.version():
		case v.status == unconfirmed:
			v.excused = true
		default:
			v.violation = fmt.Sprintf("promise 1: %v (%s) has version %d of %v, after node %d's %v of version %d",
				f.key, r.Summary(), got, part, lowest.node(), lowest.call(), lowest.version())
		}
	}
	return v
}

func statusOf(r larder.Result[value]) counter {
	switch {
	case r.Status == larder.Hit:
		return hits
	case r.Status == larder.Miss:
		return misses
	case r.Status != larder.Stale:
		return failedReads
	case errors.Is(r.Cause, larder.ErrUnconfirmed):
		return unconfirmed
	}
	return stale
}
