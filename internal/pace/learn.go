package pace

import (
	"cmp"
	"maps"
	"time"
)

// This file folds what the origin has said into a record.

// A quota is the latest that is known of one of the origin's limits.
type quota struct {
	Resource  string  `json:"resource"`
	Limit     float64 `json:"limit"`
	Remaining float64 `json:"remaining"`
	Cost      float64 `json:"cost"`
	Refill    float64 `json:"refill,omitempty"`
	// At is when the last answer that counts arrived.
	At instant `json:"at"`
	// The window ends between these two.
	EarliestReset instant       `json:"earliest_reset,omitempty"`
	ResetAt       instant       `json:"reset_at,omitempty"`
	Window        time.Duration `json:"window,omitempty"`
	// Opening is the most that the fleet has seen left in this window, of which the reserves are parts.
	Opening float64 `json:"opening,omitempty"`
	// NextProbe spaces out the calls that find out what a new window allows.
	NextProbe instant `json:"next_probe,omitempty"`
	// Unmentioned counts the probes in a row whose answers said nothing of it.
	Unmentioned int `json:"unmentioned,omitempty"`
}

func (q *quota) lapsed(at instant) bool { return q.Refill == 0 && at >= q.ResetAt }

// period is how long the whole quota takes to come back.
func (q *quota) period() time.Duration {
	if q.Refill > 0 {
		return seconds(q.Limit / q.Refill)
	}
	return q.Window
}

func (q *quota) left(at instant) float64 {
	if q.Refill == 0 {
		return q.Remaining
	}
	return min(q.Limit, q.Remaining+q.Refill*max(0, at-q.At).Seconds())
}

// A hold stops calls after a refusal. When it ends they go one at a time, until one gets through.
type hold struct {
	Until     instant `json:"until"`
	Strikes   int     `json:"strikes,omitempty"`
	NextProbe instant `json:"next_probe,omitempty"`
}

const (
	probeEvery = time.Second
	maxStrikes = 6
	// maxUnmentioned is more than one because error pages and cached answers carry no quota.
	maxUnmentioned = 10
	// maxQuotas bounds a record, whatever names the origin makes up.
	maxQuotas = 64
)

// An answer is how one call ended. Its Report has quotas and a refusal only for the lane that they are about.
type answer struct {
	Report
	// resource is the one that the call was counted under.
	resource      string
	sent, arrived instant
	// unmade is set if the call was granted, and then not made.
	unmade bool
}

func (r *record) learn(a *answer) {
	exhausted := false
	for _, seen := range a.Quotas {
		if seen.Remaining < max(seen.Cost, 1) {
			if exhausted = true; a.RetryAfter > 0 {
				seen.Reset = min(seen.Reset, a.RetryAfter) // which takes priority
			}
		}
		r.learnQuota(a, seen)
	}
	switch {
	case a.unmade:
		// It may have been the probe, so another may go.
		for _, h := range r.Holds {
			h.NextProbe = 0
		}
		for _, q := range r.Quotas {
			q.NextProbe = 0
		}
	case a.Refused && (a.RetryAfter > 0 || a.RefusesAll || !exhausted):
		r.learnRefusal(a)
	case a.Refused:
	case a.Failed:
		for _, q := range r.Quotas {
			if applies(q.Resource, a.resource) && len(a.Quotas) == 0 {
				q.Remaining -= q.Cost // it may have been counted
			}
		}
	default:
		maps.DeleteFunc(r.Holds, func(resource string, h *hold) bool { return applies(resource, a.resource) && a.sent >= h.Until })
		// The origin no longer speaks of these.
		maps.DeleteFunc(r.Quotas, func(_ string, q *quota) bool {
			if applies(q.Resource, a.resource) && q.lapsed(a.sent) && q.At < a.sent {
				q.Unmentioned, q.NextProbe = q.Unmentioned+1, 0
			}
			return q.Unmentioned >= maxUnmentioned
		})
	}
}

func (r *record) learnQuota(a *answer, seen Quota) {
	key := a.Resource + " " + seen.Name
	next := &quota{
		Resource: a.Resource, Limit: cmp.Or(seen.Limit, seen.Remaining+1), Remaining: seen.Remaining, Cost: max(seen.Cost, 1),
		Refill: seen.Refill, At: a.arrived, Opening: seen.Remaining + 1,
	}
	if seen.Refill == 0 {
		next.EarliestReset, next.ResetAt, next.Window = a.sent+seen.Reset-seen.Precision, a.arrived+seen.Reset, max(seen.Window, seen.Reset)
	}
	known := r.Quotas[key]
	if known == nil {
		if len(r.Quotas) < maxQuotas {
			r.Quotas[key] = next
		}
		return
	}
	// The next call's cost is not known. That of a dear one is forgotten slowly.
	next.Window, next.Cost = max(next.Window, known.Window), max(next.Cost, known.Cost*3/4)
	if next.EarliestReset <= known.ResetAt && !known.lapsed(a.sent) {
		next.Opening = max(next.Opening, known.Opening)
	}
	if seen.Limit == 0 {
		next.Limit = max(next.Limit, known.Limit)
	}
	switch {
	case a.sent > known.At || (seen.Refill == 0 && next.EarliestReset > known.ResetAt):
		// It was counted after all that are known, or in a later window.
		r.Quotas[key] = next
	case seen.Refill == 0 && next.ResetAt < known.EarliestReset:
		// It is late news of an earlier window.
	default:
		// The calls overlapped, so the origin may have counted them in either order.
		next.At, next.ResetAt = max(next.At, known.At), max(next.ResetAt, known.ResetAt)
		next.Remaining = min(next.Remaining, known.left(next.At))
		r.Quotas[key] = next
	}
}

func (r *record) learnRefusal(a *answer) {
	resource := a.Resource
	if a.RefusesAll {
		resource = AnyResource
	}
	h := r.Holds[resource]
	switch {
	case h == nil && len(r.Holds) >= maxQuotas:
		return
	case h == nil:
		h = new(hold)
		r.Holds[resource] = h
	case a.sent >= h.Until: // not for the calls that were under way together
		h.Strikes = min(h.Strikes+1, maxStrikes)
	}
	h.Until, h.NextProbe = max(h.Until, a.arrived+cmp.Or(a.RetryAfter, cmp.Or(a.Backoff, time.Second)<<h.Strikes)), 0
}
