package httpcache

import (
	"bytes"
	"slices"

	"github.com/larder-cache/larder/internal/engine"
)

// This file looks a request up in memory.

// A finding is what memory holds for a request.
type finding struct {
	// vary has the names in the URL's signpost, if it has one.
	vary   varyNames
	entry  *engine.Entry
	object *object // the entry's response, unless this request may not have it
	now    engine.Instant
}

// find looks the request up. id is the key's text, built in buffer, which for a
// URL that varies names the variant. Inside the finding, it would escape to the heap with the entry.
func (m *Middleware) find(q *request, buffer []byte) (found finding, id []byte) {
	id = q.appendKey(buffer)
	found.now = m.engine.Now()
	found.entry = m.lookup(q, id, found.now)
	if found.entry != nil {
		if names, ok := found.entry.Value.(varyNames); ok {
			id, found.vary = q.appendVariant(id, names), names
			found.entry = m.lookup(q, id, found.now)
		}
	}
	if found.entry != nil {
		if object := found.entry.Value.(*object); m.serves(q, found.entry, object) {
			found.object = object
		}
	}
	return found, id
}

func (m *Middleware) lookup(q *request, id []byte, now engine.Instant) *engine.Entry {
	if q.probe != nil {
		return q.probe.lookup(m.engine, q.route.space, id)
	}
	if entry := m.engine.LookupAt(engine.Key{Space: q.route.space, ID: borrow(id)}, now); entry != nil {
		return entry
	}
	for _, entry := range slices.Backward(q.copies) {
		if entry.Key().ID == borrow(id) && m.engine.MayServeCopy(entry) {
			return entry
		}
	}
	return nil
}

// serves reports whether a response stored under the request's key may and can be given to it.
func (m *Middleware) serves(q *request, entry *engine.Entry, object *object) bool {
	if !q.mayHave(object) {
		return false
	}
	if !object.recodable || q.accepts.has(object.coding) {
		return true
	}
	if q.probe != nil {
		return m.plainBody(object) != nil
	}
	return m.form(entry, object, identity) != nil
}

// isVariantFor reports whether an object was stored under the key that q would find it by.
func isVariantFor(q *request, key engine.Key, object *object) bool {
	var buffer keyBuffer
	return bytes.Equal(q.appendVariant(q.appendKey(buffer[:0]), object.vary), []byte(key.ID))
}

func (f finding) forwardReason() forwardReason {
	switch {
	case f.object != nil:
		return forwardStale
	case f.entry != nil:
		return forwardRequest
	case f.vary != nil:
		return forwardVaryMiss
	default:
		return forwardURIMiss
	}
}

// neverShared reports whether what is stored shows that another request's load would not serve this one.
func (f finding) neverShared() bool {
	return f.entry != nil && (f.object == nil || !shareable(f.entry.Lifetime))
}

// shareable is false for a response that must be validated for every use.
func shareable(l engine.Lifetime) bool { return l.MaxAge > 0 || l.StaleWhileRevalidate > 0 }

// look is find for a request that may also have a response of its own, though no rule says so.
func (x *exchange) look(buffer []byte) (found finding, id []byte) {
	if !x.route.renders || x.route.scope != "" {
		return x.find(&x.request, buffer)
	}
	x.personal = false
	if found, id = x.find(&x.request, buffer); found.object != nil || !x.mayBePersonal() {
		return found, id
	}
	hinted := x.engine.Markers.Has(x.urlKey(), personalClass, found.now)
	x.personal = true
	if own, ownID := x.find(&x.request, nil); hinted || own.entry != nil || own.vary != nil {
		return own, ownID
	}
	x.personal = false
	return found, id
}

func (q *request) urlKey() engine.Key {
	return engine.Key{Space: q.route.space, ID: string(q.appendURL(nil))}
}
