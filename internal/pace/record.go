package pace

import (
	"encoding/json"
	"maps"
	"slices"
	"time"
)

// An instant is a time in Unix nanoseconds. Records travel between nodes, so it is the wall clock's.
type instant = time.Duration

func now() instant { return instant(time.Now().UnixNano()) }

// A record is all that is known of one group of calls. With a store, every node reads and changes the same one.
type record struct {
	Version int `json:"v"`
	// Nodes holds what each has spent. A node only ever writes its own, so a record that is lost soon heals.
	Nodes map[string]*usage `json:"nodes"`
	// Quotas are by resource and name, and Holds by resource.
	Quotas map[string]*quota `json:"quotas"`
	Holds  map[string]*hold  `json:"holds"`
	// Paced is when the calls so far would have been made, had they been spread evenly over the configured period.
	Paced instant `json:"paced,omitempty"`
}

const recordVersion = 1

func newRecord() *record {
	return &record{Version: recordVersion, Nodes: map[string]*usage{}, Quotas: map[string]*quota{}, Holds: map[string]*hold{}}
}

// parseRecord takes what it cannot read for an empty record. The nodes and the origin will fill it again.
func parseRecord(data []byte) *record {
	r := newRecord()
	if json.Unmarshal(data, r) != nil || r.Version != recordVersion || r.Nodes == nil || r.Quotas == nil || r.Holds == nil {
		return newRecord()
	}
	return r
}

// usage is one node's part in a record.
type usage struct {
	Seen instant `json:"seen"`
	// Active is set while the node reports every heartbeat, so that its silence means that it is cut off or dead.
	Active bool `json:"active,omitempty"`
	Closed bool `json:"closed,omitempty"`
	// Flying counts its calls under way, and Waiting those in its queue, by resource.
	Flying  map[string]int `json:"flying,omitempty"`
	Waiting map[string]int `json:"waiting,omitempty"`
	// Outlasted counts the calls under way that were sent so long ago that they have left the configured period.
	Outlasted int `json:"outlasted,omitempty"`
	// Spent holds its finished calls, in order, until they leave the configured period.
	Spent []slot `json:"spent,omitempty"`
}

type slot struct {
	Until instant `json:"until"`
	Calls int     `json:"calls"`
}

const (
	heartbeat   = 500 * time.Millisecond
	silentAfter = 3 * heartbeat
	// presumedDead is how long a silent node's share is kept for it.
	presumedDead = time.Minute
	// remembered is how long an idle node counts in the size of the fleet, and a lapsed limit is kept.
	remembered = 10 * time.Minute
)

func (u *usage) silent(at instant) bool { return u.Active && at-u.Seen > silentAfter }

func (u *usage) flying(resource string) (calls int) {
	for name, n := range u.Flying {
		if applies(resource, name) {
			calls += n
		}
	}
	return calls
}

func (u *usage) spent() (calls int) {
	for _, s := range u.Spent {
		calls += s.Calls
	}
	return calls
}

func (u *usage) forget(at instant) {
	u.Spent = slices.DeleteFunc(u.Spent, func(s slot) bool { return s.Until <= at })
}

// spend rounds up, so that a period has a bounded number of slots.
func (u *usage) spend(until instant, period time.Duration) {
	grain := max(1, period/64)
	until = (until + grain - 1) / grain * grain
	if n := len(u.Spent); n > 0 && u.Spent[n-1].Until >= until {
		u.Spent[n-1].Calls++
	} else {
		u.Spent = append(u.Spent, slot{until, 1})
	}
}

func count(counts *map[string]int, resource string, change int) {
	if *counts == nil {
		*counts = map[string]int{}
	}
	if (*counts)[resource] += change; (*counts)[resource] == 0 {
		delete(*counts, resource)
	}
}

// applies reports whether a limit on one resource covers a call to another.
func applies(limit, call string) bool { return limit == AnyResource || limit == call }

// tidy removes what has lapsed, but never the usage of the node that calls it.
func (r *record) tidy(at instant, own *usage) {
	maps.DeleteFunc(r.Nodes, func(_ string, u *usage) bool {
		if u == nil {
			return true
		}
		u.forget(at)
		if u != own && u.Active && at-u.Seen > presumedDead {
			*u = usage{Seen: u.Seen, Closed: true, Spent: u.Spent}
		}
		return u != own && len(u.Spent) == 0 && (u.Closed || at-u.Seen > remembered)
	})
	maps.DeleteFunc(r.Quotas, func(_ string, q *quota) bool { return q == nil || at-max(q.ResetAt, q.At) > remembered })
	maps.DeleteFunc(r.Holds, func(_ string, h *hold) bool { return h == nil || at-h.Until > remembered })
}

// lifetime is how long the store must keep the record.
func (r *record) lifetime(at instant) time.Duration {
	last := at
	for _, u := range r.Nodes {
		if n := len(u.Spent); n > 0 {
			last = max(last, u.Spent[n-1].Until)
		}
	}
	for _, q := range r.Quotas {
		last = max(last, q.ResetAt)
	}
	for _, h := range r.Holds {
		last = max(last, h.Until)
	}
	return last - at + remembered
}

func (r *record) fleetSize() (nodes int) {
	for _, u := range r.Nodes {
		if !u.Closed {
			nodes++
		}
	}
	return max(1, nodes)
}
