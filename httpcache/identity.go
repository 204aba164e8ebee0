package httpcache

import (
	"net/http"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/engine"
)

// This file tells whether a request says who is asking.

func (q *request) user() string { return engine.ScopeOf(q.Context()).User }

func (q *request) certificate() []byte {
	if q.TLS == nil || len(q.TLS.PeerCertificates) == 0 {
		return nil
	}
	return q.TLS.PeerCertificates[0].Raw
}

// identifiedOutside reports whether something besides its header says who is asking.
func (q *request) identifiedOutside() bool {
	return q.call == nil && (q.user() != "" || q.certificate() != nil)
}

// identified reports whether the request has something that is known to say who is asking.
func (q *request) identified() bool {
	// A token comes first, since it spares the reading of the cookies.
	return q.tokens != 0 || q.credentials() != 0 || q.identifiedOutside() ||
		slices.ContainsFunc(q.route.varyHeaders, func(name string) bool { return roles[name] == roleUnknown && q.Header[name] != nil })
}

// namesNobody reports whether it has nothing that might.
func (q *request) namesNobody() bool { return q.unknown == 0 && !q.claimed && !q.identified() }

// anonymous reports whether the handler sees nothing that might.
func (q *request) anonymous() bool { return q.route.scope == ScopePublic || q.namesNobody() }

// noteOuter reads the header that outer middleware has begun. One that starts a session
// usually puts it in the context too, where the handler finds it and no key has it.
func (q *request) noteOuter(h http.Header) {
	if len(h) == 0 || !q.route.renders {
		return
	}
	for _, line := range h["Set-Cookie"] {
		set, _, _ := strings.Cut(line, ";")
		renewed := false
		for _, text := range cookies(q.cookies) {
			renewed = renewed || text == trim(set)
		}
		q.newSession = q.newSession || !renewed
	}
	q.claimed = q.newSession || isPrivate(h)
	if scope := q.route.scope; (scope == ScopeAuto || scope == ScopeUser) && (q.newSession || (q.claimed && !q.identified())) {
		q.passFor(detailSetCookie)
	}
}

// mayBePersonal reports whether a key can tell whose the request is.
func (q *request) mayBePersonal() bool { return q.identified() && !q.newSession }

// oneUsers reports whether the key says who is asking.
func (q *request) oneUsers() bool {
	return q.personal || (q.route.scope == ScopeAuto && q.identified())
}

// unkeyedCredentials returns those that the handler sees and that a key, which is one user's or not, does not have.
func (q *request) unkeyedCredentials(personal bool) credentialSet {
	switch {
	case personal || q.route.scope != "":
		return 0
	case q.identifiedOutside() || q.newSession:
		return allCredentials // no Vary can name it, so the response must say that it is for everyone
	}
	return q.credentials()
}

// mayHave reports whether a response that is stored under the request's key may be given to it.
func (q *request) mayHave(o *object) bool {
	if o.ruling != nil && o.ruling.Anonymous && (!q.anonymous() || q.user() != "") {
		return false
	}
	return o.allows == allCredentials || q.unkeyedCredentials(q.personal)&^o.allows == 0
}
