package httpcache

import (
	"cmp"
	"strings"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
)

// This file counts each request's outcome.

// A meter is what the statistics need of a request besides that.
type meter struct {
	space *engine.Space
	// operation is nil unless the request stands for a GraphQL one.
	operation *engine.Tally
	// waited is set once memory has failed to answer, at the time began and for the reason missed.
	waited bool
	began  engine.Instant
	missed string
	// passed is set if it goes to the origin without a load.
	passed bool
}

func (m *meter) begin(q *request) {
	if m.space = q.route.space; q.call != nil || q.route.standsIn {
		m.operation = engine.OperationOf(q.Context(), q.call != nil)
	}
}

// label returns what the statistics call a route.
func (r *route) label() string {
	if scope, ok := strings.CutPrefix(r.name, engine.StandIn); ok {
		return "(GraphQL, " + scope + ")"
	}
	return cmp.Or(r.name, larder.NoRule)
}

func (m *meter) wait(now engine.Instant) {
	if !m.waited {
		m.waited, m.began = true, now
	}
}

func (m *meter) count(e *engine.Engine, o *outcome, fromStore bool) {
	if o.status == engine.Hit && !m.waited {
		if m.space.CountHit(); m.operation != nil {
			m.operation.CountHit()
		}
		return
	}
	c := engine.Count{Status: o.status, FromStore: fromStore, Waited: m.waited, Passed: m.passed, Reason: cmp.Or(string(o.detail), m.missed, string(o.forward), engine.ReasonCold)}
	if m.waited {
		c.Took = e.Now() - m.began
	}
	if m.space.Count(c); m.operation != nil {
		m.operation.Count(c)
	}
}

// noteMiss is for a request that neither memory nor the store has answered.
func (x *exchange) noteMiss(key engine.Key, found finding) {
	if x.meter.missed != "" || x.forward == forwardRequest {
		return
	}
	x.meter.missed = x.engine.WhyMissed(&x.view, key, found.entry)
	engine.TellMiss(x.Context(), x.meter.missed)
	// Users are meant to have entries of their own, so there only what else differs for one token counts.
	if x.meter.missed != engine.ReasonCold || x.call != nil || (x.personal && x.tokens == 0) || (x.route.scope == "" && found.vary == nil) {
		return
	}
	var buffer keyBuffer
	url := append(x.appendSubject(buffer[:0]), x.Host...) // each site has pages of its own
	for _, name := range credentialHeaders {
		if x.personal && name != "Cookie" {
			url = appendParts(url, x.Header[name]...)
		}
	}
	if x.route.space.NoteVariant(borrow(url), func(note func(name, value string)) {
		x.ingredients(found.vary, func(i ingredient) { note(i.label(), i.value) })
	}) {
		x.meter.missed = reasonSplit
	}
}

// reasonSplit is that of a miss whose URL has just been loaded under another key.
const reasonSplit = "split-key"
