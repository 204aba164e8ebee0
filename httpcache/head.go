package httpcache

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/ledger"
)

// receiveHead decides what becomes of a response, as soon as its head is known.
func (f *fetch) receiveHead(status int, h http.Header) {
	if len(h["Date"]) == 0 {
		h["Date"] = []string{time.Now().UTC().Format(http.TimeFormat)}
	}
	f.receiveHop(h)
	f.load.NoteResponse(status)
	switch held := f.heldBack(status); {
	case held != nil:
		f.receiveRefusal(status, h, held)
		return
	case status == http.StatusNotModified && f.previous != nil:
		f.revalidated(h)
		return
	case status == http.StatusPartialContent:
		f.receivePartial(h)
		return
	case isOriginError(status) && f.receiveFailure(status):
		return
	}
	if why := statementOf(f.load.Trace()).refusal; why != "" {
		f.load.Fail(f.failure(status))
		f.passOn(status, h, why)
		return
	}

	f.judged = f.judgeResponse(status, h, nil)
	why := f.judged.refusal
	switch {
	case why == "" && f.unvouched:
		why = detailUnvouched
		f.load.Abandon() // about this moment, not about the URL
	case why == "" && f.verbatim && f.Method == http.MethodHead:
		why = detailHead
		f.engine.Markers.Clear(f.key, f.class())
		f.load.Abandon()
	case why == "":
		if why = f.beginFill(status, h, f.judged); why == "" {
			return
		}
		f.decline(why)
	case isOriginError(status):
		f.load.Fail(f.failure(status))
	case status == http.StatusNotModified || status == http.StatusRequestedRangeNotSatisfiable:
		f.load.Abandon() // about this request, not about the URL
	default:
		f.decline(why)
	}
	f.passOn(status, h, why)
}

// judgeResponse takes the policy of the response that a 304 confirms, if the handler has given no other.
func (f *fetch) judgeResponse(status int, h http.Header, confirmed *ruling) terms {
	said := statementOf(f.load.Trace())
	said.delay, said.hopControl = f.engine.Now()-f.load.Asked(), f.hopControl
	if confirmed != nil {
		said.policy, said.missedUser = cmp.Or(said.policy, confirmed.Declared), said.missedUser || confirmed.Anonymous
	}
	if err := checkPolicy(said.policy); err != nil {
		f.engine.WarnOnce(f.route.space, err.Error(), time.Minute, "larder: a page's policy contradicts itself, so it was not stored", "path", f.URL.Path, "error", err)
		return terms{refusal: detailNoStore}
	}
	if f.unkeyed {
		return terms{refusal: detailUnkeyed}
	}
	return f.judge(&f.request, status, h, said)
}

func (f *fetch) failure(status int) *originError {
	if f.unkeyed {
		return &originError{status: status}
	}
	return &originError{status: status, anonymous: f.credentials() == 0, asker: f.asker()}
}

// decline ends the load because its response cannot be shared. Its waiters and
// their successors then go to the origin side by side, not one after another.
func (f *fetch) decline(why detail) {
	if f.overdue.Load() {
		return // this says nothing about the URL
	}
	f.load.NoteRefusal(string(why))
	f.noteUnstored(why)
	// Set before the waiters wake.
	f.engine.Markers.Set(f.key, f.class(), f.engine.Now())
	if why != detailTooSlow {
		f.load.Discard()
	}
	if why != detailTooSlow && f.need == engine.NeedReload {
		// No commit will make the mark by which other nodes drop the old response. One that is cut off sends it later.
		_ = f.engine.Mark(f.Context(), ledger.Hard, f.tags()[0])
	}
	f.load.Abandon()
}

// receiveFailure reports whether a stored response stands in for an error status.
func (f *fetch) receiveFailure(status int) bool {
	failure := f.failure(status)
	if f.load.Ended() {
		failure.status = 0 // the handler is only reporting that its deadline has passed
	}
	found, ok := f.standIn(failure)
	// A refresh never replaces a response that is still being served with an error.
	if !ok && (f.w != nil || found.object == nil) {
		return false
	}
	f.load.Fail(failure)
	f.replaceWith(found, failure)
	return true
}

// replaceWith drops the response, and gives the client a stored one instead.
func (f *fetch) replaceWith(found finding, failure *originError) {
	f.drop()
	if f.w != nil {
		f.afterwards = func() { f.sendStandIn(found, failure, false) }
	}
}

// revalidated applies a 304 to the stored response (RFC 9111, 4.3.4).
func (f *fetch) revalidated(update http.Header) {
	stored, _ := f.previous.validators()
	if etag := first(update["Etag"]); f.unkeyed || (etag != "" && stored != "" && !sameETag(etag, stored)) {
		f.stage = refetching
		return
	}
	h := f.previous.updatedBy(update)
	t := f.judgeResponse(f.previous.status, h, f.previous.ruling)
	if was := f.previous.ruling; f.unvouched || (was != nil && was.Personal && !t.personal()) {
		f.stage = refetching // or one user's body would become everyone's
		return
	}
	if t.refusal != "" {
		t.ruling = nil
		f.guardUnstored(h, f.load.Trace(), t.refusal)
	}
	object := newObject(f.previous.status, h, t).with(f.previous.body)
	result := outcome{status: engine.Miss, forward: forwardStale, originStatus: http.StatusNotModified}
	if t.refusal != "" {
		// The body is still right, but these fields are for this client alone.
		f.decline(t.refusal)
		result.status, result.detail = engine.Bypass, t.refusal
	} else {
		// The body keeps its tags, whether or not the 304 repeats them.
		f.load.Trace().Renew(f.load.Previous)
		f.claimKey(object, h, t)
	}
	f.stage = dropping
	f.afterwards = func() {
		var entry *engine.Entry
		if t.refusal == "" {
			entry = f.store(object, t, t.age, &result)
		}
		if f.w != nil {
			f.send(entry, object, result, f.engine.Now())
		}
	}
}

// receivePartial passes a 206 on. If the whole could be stored, the load goes on
// in the background to fetch it, and its waiters get their ranges from that.
func (f *fetch) receivePartial(h http.Header) {
	_, total, _ := strings.Cut(first(h["Content-Range"]), "/")
	size, known := parseDigits(total, maxOffset)
	f.judged = f.judgeResponse(http.StatusOK, h, nil)
	why := f.judged.refusal
	switch {
	case why != "":
		f.decline(why)
	case !known || !f.ranged:
		why = detailPartial
		f.decline(why)
	case size > f.maxObjectSize:
		why = detailTooLarge
		f.decline(why)
	case f.alone:
		why = detailPartial
		f.load.Abandon()
	default:
		why, f.handedOn = detailPartial, true
		go f.detach().fetchShared(f.key, f.load)
	}
	f.passOn(http.StatusPartialContent, h, why)
}

// passOn gives a response that is not stored to the fetch's own client, if it has one.
func (f *fetch) passOn(status int, h http.Header, why detail) {
	if f.notePassed(status, why); f.w == nil {
		f.drop()
		return
	}
	if !f.beginPassing(why, h) {
		f.stage, f.afterwards = dropping, f.gaveUp
		return
	}
	// The origin was not shown the client's conditions or its HEAD, so they are applied here.
	if !f.verbatim {
		modified, _ := parseDate(first(h["Last-Modified"]))
		if f.held(&object{status: status, etag: first(h["Etag"]), modified: modified}) != 0 {
			f.passing.outcome.originStatus = status
			status, f.stage = http.StatusNotModified, dropping
		} else if f.Method == http.MethodHead {
			f.stage = dropping
		}
	}
	f.passing.WriteHeader(status)
}

// beginPassing reports false if the deadline has already cancelled the handler.
func (f *fetch) beginPassing(why detail, h http.Header) bool {
	// Under the lock, so that the deadline either has cancelled it or never will.
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.overdue.Load() {
		return false
	}
	f.tie()
	f.passed, f.stage = true, passingOn
	f.passing = passWriter{
		ResponseWriter: f.w,
		Middleware:     f.Middleware,
		meter:          f.meter,
		outcome:        outcome{status: engine.Bypass, forward: f.forward, detail: why},
	}
	f.passing.outcome.age = f.passing.outcome.admitStale(f.load.Trace())
	f.copyHeader(h)
	f.tagOuterLoad(f.load) // a Transport's caller goes on as soon as it has the head
	f.guardUnstored(f.w.Header(), f.load.Trace(), why)
	f.grantDownload(h, why)
	f.afterwards = f.passTrailers
	return true
}

// signpostLifetime is the least time for which a URL is remembered to vary.
const signpostLifetime = 24 * time.Hour

// claimUser puts the load under its user's key, or takes it from there, as the handler's policy has it.
func (f *fetch) claimUser(personal bool) {
	if f.route.renders && f.route.scope == "" {
		// Before the waiters wake, so that each begins a load under its own key.
		if personal {
			f.engine.Markers.Set(f.urlKey(), personalClass, f.engine.Now())
		} else if f.personal {
			f.engine.Markers.Clear(f.urlKey(), personalClass)
		}
	}
	f.mu.Lock() // the deadline looks the request up
	f.personal = personal
	f.mu.Unlock()
	if f.load.SetPersonal(personal); f.oneUsers() && f.user() != "" {
		f.load.Trace().Tag(engine.UserTag(f.user()))
	}
}

// claimKey records a storable response's tags, and moves the load to the key that
// its Vary gives it.
func (f *fetch) claimKey(o *object, h http.Header, t terms) {
	f.load.Trace().Tag(headerTags(h)...)
	f.load.Trace().Tag(f.userTags(o)...)
	f.claimUser(t.personal())
	var buffer keyBuffer
	id := f.appendKey(buffer[:0])
	if len(o.vary) == 0 && string(id) == f.key.ID {
		return
	}
	urlKey := engine.Key{Space: f.route.space, ID: string(id)}
	f.key.ID = string(f.appendVariant(id, o.vary))
	var signpost engine.Content
	if len(o.vary) > 0 {
		l := t.lifetime
		keep := max(signpostLifetime, l.MaxAge+max(l.StaleWhileRevalidate, l.StaleIfError, l.Keep))
		signpost = engine.Content{Value: o.vary, Size: o.vary.size(), Keep: keep}
	}
	f.load.Rekey(f.key, urlKey, signpost)
}

// store commits a whole response, and completes the outcome for the fetch's own client.
func (f *fetch) store(o *object, t terms, age time.Duration, result *outcome) (entry *engine.Entry) {
	if f.call == nil && f.route.shares() && !f.personal && f.load.Trace().MissedUser() {
		o.keepForAnonymous() // a template reads after the header has been written
	}
	if o.byDefault() && f.showsVisitor(o) {
		f.load.Trace().MakeExclusive()
	}
	// Before the commit wakes the waiters.
	if age = max(age, result.inherit(f.load)); result.perUser {
		f.engine.Markers.Set(f.key, f.class(), f.engine.Now())
	} else {
		f.engine.Markers.Clear(f.key, f.class())
	}
	entry, result.stored = f.load.Commit(engine.Content{Value: o, Size: sizeOf(o), Shared: &o.body.shared, Age: age, Lifetime: t.lifetime})
	f.noteCommitted(o, result)
	// So that the client's next request gets the new response from any node. One that is cut off sends its mark later.
	f.noteStored(result.stored, f.load.Announced(f.Context()))
	return entry
}
