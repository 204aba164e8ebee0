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
}

func (q *request) newMeter() meter {
	m := meter{space: q.route.space}
	if q.call != nil || q.route.standsIn {
		m.operation = engine.OperationOf(q.Context(), q.call != nil)
	}
	return m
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
	c := engine.Count{Status: o.status, FromStore: fromStore, Waited: m.waited, Reason: cmp.Or(string(o.detail), m.missed, string(o.forward), engine.ReasonCold)}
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
	if x.meter.missed != engine.ReasonCold || x.call != nil || (x.personal && x.tokens == 0) || (x.route.scope == "" && !found.varies) {
		return
	}
	var urlBuffer, linesBuffer keyBuffer
	url, lines := x.appendURL(urlBuffer[:0]), linesBuffer[:0]
	if x.route.scope != "" {
		lines = x.appendKeyedLines(lines)
	}
	for _, name := range found.vary {
		lines = appendLine(lines, name, strings.Join(x.Header[name], "; "))
	}
	if x.personal {
		for name, value := range fieldLines(borrow(lines)) {
			if name != "Cookie" && credentialOf(name) != 0 {
				url = append(url, value...)
			}
		}
	}
	x.route.space.NoteVariant(borrow(url), func(yield func(name, value string) bool) {
		for name, value := range fieldLines(borrow(lines)) {
			if name != "Cookie" && !yield("the header "+name, value) {
				return
			}
			for cookie, text := range cookies([]string{value}) {
				// One without a name is all value, which may be a secret.
				if name == "Cookie" && cookie != text && !yield("the cookie "+cookie, text) {
					return
				}
			}
		}
	})
}
