package httpcache

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/explain"
	"github.com/larder-cache/larder/internal/reasons"
)

// An Explanation says what a request would get, and why. docs/explain.md describes its fields.
type Explanation = explain.Explanation

// Explain says what the Middleware would do with a request now, and changes nothing. r is as a server
// reads it, after any outer middleware. Of its headers, cookies and query, only what cannot be secret is repeated.
func (m *Middleware) Explain(r *http.Request) Explanation {
	q := m.inspect(r)
	asked := q
	if q.route.esi && isRead(r.Method) {
		asked = q.whole()
	}
	f := m.forecast(asked)
	var e Explanation
	f.describeRule(&e)
	if f.key.Space != nil {
		f.describeKey(&e)
		f.describeLayers(&e)
		f.describeHistory(&e)
	}
	h := f.header()
	if f.served && q.route.esi {
		h = f.describePage(&e, h)
	}
	f.describeDownstream(&e, h)
	f.describeTags(&e)

	e.Because(f.outcome.label(), f.reason, f.particulars)
	switch e.Forward = string(f.outcome.forward); {
	case f.outcome.status != engine.Hit:
	case f.probe.fetched[f.key.ID] != nil:
		e.Why = "The store has a fresh response."
	default:
		e.Why = "Memory has a fresh response."
	}
	f.relateToOthers(&e)
	return e
}

// relateToOthers corrects the sentence and the fix by what is known of other requests for the URL.
func (f *forecast) relateToOthers(e *Explanation) {
	if f.differences != nil {
		e.Fix = fixDifferences(f.reason, f.differences)
	} else if why, class := f.othersRefusal(); why != "" {
		own := "Nothing is stored under this key, and"
		if f.served {
			own = strings.TrimSuffix(e.Why, ".") + " for this request, but"
		}
		e.Why = fmt.Sprintf("%s the last response to a request %s was not stored (%s).", own, class, why)
		_, e.Fix = reasons.Of(string(why))
	}
}

// header returns as much of the answer's as does not depend on the origin.
func (f *forecast) header() http.Header {
	h := make(http.Header)
	switch {
	case f.served:
		// In the coding that it has, since another would be made and kept.
		q, o := f.request, f.found.object
		q.prefers, q.ranged = o.coding.set(), q.ranged && o.coding == identity
		r := f.reply(&q, f.found.entry, o, f.outcome, f.found.now)
		r.setFields(h, r.lines())
	case f.outcome.detail == detailOnlyIfCached:
		h.Set("Cache-Control", "no-store")
		f.withholdFromEdges(h)
	case f.bypass == detailRule:
		f.guardUnstored(h, new(engine.Trace), f.bypass)
	}
	return h
}

func (f *forecast) describeLayers(e *Explanation) {
	memory, looked := f.probe.memory[f.key.ID]
	if !looked { // the store's signpost has led here
		memory = f.engine.GlanceAtMemory(f.key)
	}
	f.describeLayer(e, "Memory", memory)
	f.describeLayer(e, "Store", f.probe.store[f.key.ID])
}

func (f *forecast) describeLayer(e *Explanation, title string, g engine.Glance) {
	var o *object
	if g.Entry != nil {
		o, _ = g.Entry.Value.(*object)
	}
	switch {
	case g.Unread != "":
		e.Add(title, "state", "not read: "+g.Unread)
	case g.By != "":
		e.Add(title, "state", "invalidated by the tag "+showTag(g.By, f.secrets()))
	case g.Invalidated:
		e.Add(title, "state", "invalidated")
	case g.Entry == nil:
		e.Add(title, "state", "absent")
	case o == nil:
		e.Add(title, "state", "has variants of the URL")
	}
	if o == nil {
		return
	}
	entry, now, state := g.Entry, f.found.now, "fresh"
	if !f.view.Fresh(entry, now) {
		state = "stale: " + string(staleDetail(f.view.Cause(entry, nil)))
	}
	if !f.mayHave(o) {
		state += ", but not for a request that says who is asking"
	}
	e.Add(title, "state", state)
	e.Add(title, "response", fmt.Sprintf("%d, %d bytes", o.status, len(o.body.original)))
	e.Add(title, "age", explain.Span(entry.Age(now)))
	ttl := entry.TTL(now)
	if ttl > 0 {
		e.Add(title, "fresh for", explain.Span(ttl))
	} else {
		e.Add(title, "stale since", explain.Span(-ttl)+" ago")
	}
	if left := entry.StaleWhileRevalidate + min(ttl, 0); left > 0 {
		e.Add(title, "stale while refreshed", "for "+explain.Span(left))
	}
	if left := entry.StaleIfError + min(ttl, 0); left > 0 && o.staleIfError {
		e.Add(title, "stale if the origin fails", "for "+explain.Span(left))
	} else if left > 0 {
		e.Add(title, "stale if the origin is down", "for "+explain.Span(left))
	}
}

// describeHistory covers every class, since an operator's request may well lack the cookies that visitors have.
func (f *forecast) describeHistory(e *Explanation) {
	for class, label := range fateClasses {
		if why, ago := f.lastRefusal(uint8(class)); why != "" {
			e.Add("Last response that was not stored", label, fmt.Sprintf("%s, %s ago", why, explain.Span(ago)))
		}
	}
}

func (f *forecast) describeTags(e *Explanation) {
	if f.key.Space == nil {
		return
	}
	tags, label := f.tags(), "would have"
	if f.found.entry != nil {
		tags, label = f.found.entry.AllTags(), "has"
	}
	secrets := f.secrets()
	for _, tag := range tags[:min(len(tags), 200)] {
		e.Add(explain.Tags, label, showTag(tag, secrets))
	}
}

// secrets returns the values in the request that are not shown.
func (f *forecast) secrets() []string {
	_, query, _ := strings.Cut(f.target(), "?")
	texts := []string{query, f.user(), f.custom}
	for name, lines := range f.Header {
		if roles[name] == roleUnknown {
			texts = append(texts, lines...)
		}
	}
	return explain.Secrets(texts...)
}

func showTag(tag string, secrets []string) string {
	if user := engine.UserTag(""); strings.HasPrefix(tag, user) {
		return user + explain.Hidden
	}
	if path, _, queried := strings.Cut(tag, "?"); queried {
		tag = path + "?" + explain.Hidden
	}
	return explain.Conceal(tag, secrets)
}
