package httpcache

import (
	"net/http"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/explain"
)

// This file takes a request through the decisions of an exchange, up to the point where that would act.

// A probe stands between a request and the layers, so that looking it up changes nothing.
type probe struct {
	// memory and store have what each has been seen to hold, by a key's ID.
	memory, store map[string]engine.Glance
	// fetched has the IDs whose entries an exchange would by now have copied from the store.
	fetched map[string]*engine.Entry
}

func (p *probe) lookup(e *engine.Engine, space *engine.Space, borrowed []byte) *engine.Entry {
	id := string(borrowed)
	if entry := p.fetched[id]; entry != nil {
		return entry
	}
	if _, seen := p.memory[id]; !seen {
		p.memory[id] = e.GlanceAtMemory(engine.Key{Space: space, ID: id})
	}
	return p.memory[id].Entry
}

// plainBody is form for identity, without keeping what it decodes.
func (m *Middleware) plainBody(o *object) []byte {
	if o.coding == identity {
		return o.body.original
	}
	if form := o.body.derived[identity].Load(); form != nil {
		return *form
	}
	return m.coder.decode(o.body.original, o.coding)
}

// A forecast is an exchange that is never served.
type forecast struct {
	exchange
	// key is empty for a request that is not looked up.
	key   engine.Key
	found finding
	// outcome assumes, if the origin is to be asked, that it answers as it last did.
	outcome outcome
	// served is set if the answer is found.object.
	served bool
	// reason is a code of package reasons, and particulars add to its sentence.
	reason, particulars string
	// differences are those that keep the request from the response that its URL last had.
	differences []difference
}

func (m *Middleware) forecast(q request) *forecast {
	f := &forecast{Middleware: m, request: q}
	f.probe = &probe{memory: map[string]engine.Glance{}, store: map[string]engine.Glance{}, fetched: map[string]*engine.Entry{}}
	if f.bypass != "" {
		f.passes(f.bypass)
		return f
	}
	if f.need == engine.NeedReload && (f.whyNoLoad() != "" || f.engine.Markers.Has(f.reloadKey(), engine.ReloadClass, f.engine.Now())) {
		f.need = engine.NeedServable
	}
	f.view = f.engine.View(f.Context())
	switch f.lookEverywhere(); {
	case f.served:
		f.reason = string(f.outcome.detail)
	case f.need == engine.NeedReload:
		f.asksOrigin(forwardRequest)
	case f.whyNoLoad() == detailOnlyIfCached:
		f.outcome, f.reason = outcome{status: engine.Miss, detail: detailOnlyIfCached}, string(detailOnlyIfCached)
	case f.whyNoLoad() != "":
		f.passes(f.whyNoLoad())
	default:
		f.asksOrigin(f.found.forwardReason())
	}
	if f.served {
		f.outcome.time(f.found.entry, f.found.now)
	}
	return f
}

// lookEverywhere asks the store even when memory answers, but takes its entry only when an exchange would.
func (f *forecast) lookEverywhere() {
	for {
		found, id := f.look(nil)
		f.found, f.key = found, engine.Key{Space: f.route.space, ID: string(id)}
		if f.need != engine.NeedReload {
			f.outcome, f.served = f.storedOutcome(&found)
		}
		if _, asked := f.probe.store[f.key.ID]; asked {
			return
		}
		stored := f.engine.GlanceAtStore(f.Context(), &f.view, f.key, f.tags(), nil, found.entry)
		if f.probe.store[f.key.ID] = stored; f.served || !stored.Better || f.need == engine.NeedReload ||
			f.engine.Markers.Has(f.key, f.class(), found.now) {
			return
		}
		f.probe.fetched[f.key.ID] = stored.Entry
	}
}

func (f *forecast) passes(why detail) {
	f.outcome, f.reason = f.newPassWriter(nil, why).outcome, string(why)
	if why == detailCookie {
		for name, text := range cookies(f.cookies) {
			if f.route.bypassCookies.Has(name) {
				f.particulars = explain.NameOf(text)
			}
		}
	}
}

func (f *forecast) asksOrigin(forward forwardReason) {
	f.outcome = outcome{status: engine.Miss, forward: forward}
	why, ago := f.lastRefusal(f.fateClass())
	failure, failed := map[detail]*originError{
		detailUnreachable: {}, detailRateLimited: {}, detailOriginError: {status: http.StatusInternalServerError},
	}[why]
	switch {
	case why == "":
	case failed:
		if _, f.served = f.standIn(failure); f.served {
			f.outcome = outcome{status: engine.Stale, forward: forwardStale, detail: why}
		}
	case f.found.object != nil && why != detailStatus && why != detailStalePart:
		why = "" // it was about another key: this one's entry would have been discarded
	case why == detailStalePart || why == detailUnconfirmed:
		f.outcome.status = engine.Stale
	default:
		f.outcome.status = engine.Bypass
	}
	if f.reason, f.particulars = string(why), "as it was "+explain.Span(ago)+" ago"; why == "" {
		f.reason, f.particulars = f.whyMissed()
	}
}

// whyMissed is for a URL whose last response is not known to have been refused.
func (f *forecast) whyMissed() (reason, particulars string) {
	entry, memory, store := f.found.entry, f.probe.memory[f.key.ID], f.probe.store[f.key.ID]
	switch {
	case f.outcome.forward == forwardRequest:
		return string(forwardRequest), ""
	case entry != nil && (entry.MaxAge == 0 || f.view.Servable(entry, f.found.now)):
		return string(forwardStale), ""
	case entry != nil:
		return f.engine.WhyMissed(&f.view, f.key, entry), ""
	case memory.By != "" || store.By != "":
		return engine.ReasonInvalidated, "by the tag " + showTag(max(memory.By, store.By), f.secrets())
	case memory.Invalidated || store.Invalidated:
		return engine.ReasonInvalidated, ""
	}
	if reason, ago, known := f.engine.Fate(f.key); known {
		return reason, "noticed " + explain.Span(ago) + " ago"
	}
	f.differences = f.splitters(f.found.vary)
	switch particulars = listDifferences(f.differences); {
	case f.found.vary != nil:
		return string(forwardVaryMiss), particulars
	case f.differences != nil:
		return reasonSplit, particulars
	default:
		return engine.ReasonCold, ""
	}
}
