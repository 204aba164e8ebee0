package httpcache

import (
	"context"
	"net/http"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/router"
)

// An exchange is one client's request on its way to an answer.
type exchange struct {
	*Middleware
	request
	next http.Handler
	w    http.ResponseWriter // nil in a background fetch

	view  engine.View
	meter meter
	// forward is why the request could not be answered from memory.
	forward forwardReason
	// routing is a router's state before the handler was first called, if the middleware is inside one.
	routing *router.Progress
}

// maxWaits bounds the loads that a request waits for in vain, for another user,
// variant or ledger position, before it makes one of its own.
const maxWaits = 4

func (x *exchange) serve() {
	if x.meter.begin(&x.request); x.bypass != "" {
		x.pass(x.bypass)
		return
	}
	if x.need == engine.NeedReload && x.order() == nil && !x.claimReload() {
		x.need = engine.NeedServable
	}
	if x.view = x.engine.ViewFor(x.Context(), x.need); x.need == engine.NeedReload {
		x.offerRecipe()
		x.reload()
		return
	}
	var buffer keyBuffer
	for waits, fetches, fetched := 0, 0, ""; ; {
		found, id := x.look(buffer[:0])
		if x.serveStored(&found) {
			return
		}
		x.offerRecipe()
		x.meter.wait(found.now)
		x.keepNormalQuery()
		key := engine.Key{Space: x.route.space, ID: string(id)}
		unshareable := x.engine.Markers.Has(key, x.class(), found.now)
		// Asked again only for another key, which a signpost has led to.
		if x.engine.Shared() && !unshareable && fetched != key.ID && fetches < maxWaits {
			fetched, fetches = key.ID, fetches+1
			if entry := x.engine.Fetch(x.Context(), &x.view, key, x.tags(), found.entry); entry != nil {
				x.copies = append(x.copies, entry)
				continue
			}
		}
		x.forward = found.forwardReason()
		x.noteMiss(key, found)
		if why := x.whyNoLoad(); why == detailOnlyIfCached {
			x.refuse(http.StatusGatewayTimeout, outcome{status: engine.Miss, detail: why})
			return
		} else if why != "" {
			x.pass(why)
			return
		}

		if unshareable || found.neverShared() || waits >= maxWaits {
			x.fetchAlone(key, found, unshareable)
			return
		}
		load, role := x.engine.Begin(&x.view, key, found.entry, x.tags())
		switch {
		case role == engine.Late:
			waits++
		case role == engine.Leader && x.engine.TakeTurn(load):
			x.fetchShared(key, load)
			return
		default: // a leader too, if another node's load has ended its own
			switch x.wait(load) {
			case answered:
				return
			case loadAlone:
				waits = maxWaits
			case lookAgain:
				waits++
			}
		}
	}
}

// whyNoLoad says why a request that nothing stored can answer may not fill the cache either, if so.
func (x *exchange) whyNoLoad() detail {
	switch {
	case x.onlyIfCached:
		return detailOnlyIfCached
	case x.noStore:
		return detailRequestNoStore
	case x.engine.Closed():
		return detailClosed
	case x.call != nil && x.Method == http.MethodHead:
		return detailHead // a client's signature may cover the method, and it has not asked for a download
	}
	return ""
}

// claimReload reports whether a reload that the client has asked for is to be made. Its
// limit is on the key before any Vary, which a client could otherwise change at will.
func (x *exchange) claimReload() bool {
	return x.whyNoLoad() == "" && x.engine.Markers.Claim(x.reloadKey(), engine.ReloadClass, x.engine.Now(), x.route.refresh.Interval)
}

func (q *request) reloadKey() engine.Key {
	return engine.Key{Space: q.route.space, ID: string(q.appendKey(nil))}
}

// reload joins no load, since one that is running may have read what the client wants gone.
func (x *exchange) reload() {
	found, id := x.look(nil)
	x.forward = forwardRequest
	x.meter.wait(found.now)
	x.fetchAlone(engine.Key{Space: x.route.space, ID: string(id)}, found, false)
}

// storedOutcome reports whether a response is fresh, or may be served while it is refreshed.
func (x *exchange) storedOutcome(found *finding) (_ outcome, servable bool) {
	switch {
	case found.object == nil:
	case x.view.Fresh(found.entry, found.now):
		return outcome{status: engine.Hit}, true
	case x.need == engine.NeedServable && x.view.Servable(found.entry, found.now):
		cause := x.view.Cause(found.entry, nil)
		return outcome{status: engine.Stale, detail: staleDetail(cause), cause: cause}, true
	}
	return outcome{}, false
}

// serveStored answers from memory if it can.
func (x *exchange) serveStored(found *finding) bool {
	o, servable := x.storedOutcome(found)
	if !servable {
		return false
	}
	if o.status == engine.Stale && !x.noStore && x.view.WantsRefresh(found.entry, found.now) && found.entry.ClaimRefresh(found.now) {
		background, key := x.detach(), found.entry.Key()
		x.engine.Refresh(&x.view, found.entry, x.tags(), func(load *engine.Load) {
			if background.engine.TakeTurn(load) {
				background.fetchShared(key, load)
			}
		})
	}
	x.send(found.entry, found.object, o, found.now)
	return true
}

// detach returns a copy of the exchange, without its client, that asks for the
// whole response and may outlive the request.
func (x *exchange) detach() *exchange {
	r := x.Clone(context.WithoutCancel(x.Context()))
	r.Body = http.NoBody
	delete(r.Header, "Range")
	delete(r.Header, "If-Range")
	x.noteRouting()
	background := &exchange{Middleware: x.Middleware, next: x.next, request: x.request, view: x.view, meter: x.meter, routing: x.routing}
	background.Request, background.ranged, background.copies = r, false, nil
	return background
}

// standIn returns the stored response that may replace a failure of the origin.
// It looks again, because the one found before the load may have been invalidated since.
func (x *exchange) standIn(failure *originError) (finding, bool) {
	found, _ := x.find(&x.request, nil)
	return found, found.object != nil && x.view.ServableOnError(found.entry, found.now) &&
		(failure.unreachable() || failure.held != nil || (found.object.staleIfError && failure.allowsStale()))
}

func (x *exchange) sendStandIn(found finding, failure *originError, collapsed bool) {
	x.noteUnstored(failure.detail())
	o := outcome{status: engine.Stale, forward: forwardStale, originStatus: failure.status, collapsed: collapsed, detail: failure.detail()}
	if o.cause = x.view.Cause(found.entry, failure); failure.held != nil {
		o.originStatus = 0 // the origin may not have been asked
	}
	switch {
	case x.view.Unconfirmed(found.entry):
		o.detail = detailUnconfirmed
	case found.entry.Fresh(found.now):
		o = outcome{status: engine.Hit} // another load has succeeded meanwhile
	}
	x.send(found.entry, found.object, o, x.engine.Now())
}

// send answers the client from a whole response.
func (x *exchange) send(entry *engine.Entry, object *object, o outcome, now engine.Instant) {
	if outer := engine.TraceOf(x.Context()); outer != nil && entry != nil {
		if outer.Rest(entry); x.oneUsers() || o.perUser { // see tagOuterLoad
			outer.MakePrivate()
		}
	}
	o.time(entry, now)
	x.record(&o)
	x.deliver(entry, object, o, now)
}

// deliver is send for an answer that has been recorded.
func (x *exchange) deliver(entry *engine.Entry, object *object, o outcome, now engine.Instant) {
	if c, ok := x.w.(*capture); ok {
		c.part = part{entry: entry, object: object, outcome: o}
		return
	}
	reply := x.reply(&x.request, entry, object, o, now)
	if p, ok := x.w.(*pipe); ok {
		p.deliver(x.response(&reply, p.request))
		return
	}
	x.settleHop(entry, object)
	if unpin := x.pinWhileSent(&reply); unpin != nil {
		defer unpin()
	}
	reply.writeHead(x.w)
	if len(reply.body) > 0 {
		_, _ = x.w.Write(reply.body) // a client that has left needs no answer
	}
}

// tagOuterLoad gives a response's tags and privacy to the load, if any, that made the request.
// Otherwise what it builds from the response would outlive the response's invalidation.
func (x *exchange) tagOuterLoad(load *engine.Load) {
	if outer := engine.TraceOf(x.Context()); outer != nil {
		outer.Tag(x.tags()...)
		if outer.Adopt(load.Trace()); x.oneUsers() {
			outer.MakePrivate()
		}
	}
}

// record counts an answer, and tells the load that made the request, if any, of a stale one.
func (x *exchange) record(o *outcome) {
	if x.meter.count(x.engine, o, x.copies != nil); o.status != engine.Stale {
		return
	}
	if outer := engine.TraceOf(x.Context()); outer != nil {
		outer.Inherit(engine.Answer{Status: engine.Stale, Age: o.age, Err: o.cause})
	}
}

// refuse answers with an error of Larder's own.
func (x *exchange) refuse(status int, o outcome) {
	x.meter.count(x.engine, &o, false)
	x.writeRefusal(status, o)
}

func (x *exchange) writeRefusal(status int, o outcome) {
	o.stamp(x.w.Header())
	x.w.Header().Set("Cache-Control", "no-store")
	x.withholdFromEdges(x.w.Header())
	http.Error(x.w, http.StatusText(status), status)
}
