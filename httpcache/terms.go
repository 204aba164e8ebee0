package httpcache

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
)

const (
	// A response with only Last-Modified is fresh for a tenth of its age, up to a limit.
	heuristicFraction = 10
	maxHeuristic      = time.Hour
	// keepForValidation is how long a stale response with a validator is kept for a conditional request.
	keepForValidation = time.Hour
)

// terms are what a response's head allows a shared cache to do with it.
type terms struct {
	// refusal says why it may not be stored, if so.
	refusal  detail
	lifetime engine.Lifetime
	// age is how old it was on arrival.
	age time.Duration
	// allows holds the credentials that a request may have and still be given it.
	allows credentialSet
	// staleIfError is set if the origin itself allowed stale on errors.
	staleIfError bool
	noTransform  bool
	// plain is set for a Transport, whose caller would take a made ETag or a guessed type for the origin's.
	plain bool
	vary  varyNames
	// date is its own or that of its arrival, and modified is what If-Modified-Since is compared with.
	date, modified time.Time
	ruling         *ruling
	// stray names the forwarding header that keeps it from the CDN, if one does.
	stray string
}

// A statement is what is known of a response besides its head.
type statement struct {
	// delay is how long it took to arrive.
	delay time.Duration
	// missedUser is set if its handler would have read per-user data, had there been a user.
	missedUser bool
	// hopControl is the policy of a Larder behind this one.
	hopControl []string

	// The rest is its handler's: see engine.Declaration.
	policy        *larder.Policy
	ceiling       *larder.Policy
	headerOnly    bool
	browser, edge time.Duration
	refusal       detail
}

func statementOf(trace *engine.Trace) statement {
	d := trace.Declared()
	said := statement{missedUser: trace.MissedUser(), headerOnly: d.Ceiling, browser: d.Browser, edge: d.Edge, refusal: detail(d.Refusal)}
	if said.policy, _ = d.Policy.(*larder.Policy); d.Ceiling {
		said.policy, said.ceiling = nil, said.policy
	}
	return said
}

// judge applies RFC 9111, sections 3 and 4.2, and the request's rule.
func (m *Middleware) judge(q *request, status int, h http.Header, said statement) (t terms) {
	standard := parseDirectives(h["Cache-Control"])
	d, expires := standard, h["Expires"]
	forced := false
	if q.call != nil {
		d, forced = q.call.directives(q.Request, status, d, &said)
	} else {
		for _, lines := range [...][]string{h["Cdn-Cache-Control"], said.hopControl} {
			if targeted, ok := parseTargeted(lines); ok {
				d, expires = targeted, nil
			}
		}
		d, forced = q.rule(&t, status, h, d, &said)
	}
	t.noTransform = d.noTransform || standard.noTransform
	t.vary = parseVary(h["Vary"])
	t.allows = allowedCredentials(d, standard, t.vary)
	if t.refusal = refusal(q, status, h, d, t); t.refusal != "" {
		return t
	}
	if t.plain = q.call != nil; t.plain {
		// The key has every other header already, so most URLs need no signpost.
		t.vary = slices.DeleteFunc(t.vary, func(name string) bool { return !isNeutral(name) })
	} else if t.ruling != nil {
		t.vary = q.variants(&t)
	}

	now := time.Now()
	date, dated := parseDate(first(h["Date"]))
	if !dated {
		date = now
	}
	if t.date, t.age = date, arrivalAge(h, now.Sub(date), said.delay); forced {
		t.age = 0 // a policy counts from the load, as a query's does: a CDN's Age could use all of it up
	}
	modified, hasModified := parseDate(first(h["Last-Modified"]))
	if t.modified = modified; !hasModified {
		t.modified = date.Truncate(time.Second)
	}

	var fresh time.Duration
	switch {
	case d.sMaxAge.present:
		fresh = d.sMaxAge.value
	case d.maxAge.present:
		fresh = d.maxAge.value
	case expires != nil:
		fresh = untilExpires(expires, date)
	case !d.public && !heuristicallyCacheable(status):
		t.refusal = detailStatus
		return t
	case hasModified && !parseDirectives(h["Pragma"]).noCache:
		fresh = min(date.Sub(modified)/heuristicFraction, maxHeuristic)
	}
	if c := said.ceiling; c != nil {
		fresh = min(fresh, c.MaxAge)
		d.staleWhileRevalidate.value, d.staleIfError.value = min(d.staleWhileRevalidate.value, c.StaleWhileRevalidate), min(d.staleIfError.value, c.StaleIfError)
	}
	t.lifetime = m.lifetime(d, max(0, fresh))
	t.staleIfError = d.staleIfError.present
	if status == http.StatusOK && (hasModified || first(h["Etag"]) != "") {
		t.lifetime.Keep = keepForValidation
	}
	if t.lifetime == (engine.Lifetime{}) {
		t.refusal = detailNoFreshness
	} else if t.ruling != nil && !t.plain {
		if q.completeRuling(&t, status, h, &said); t.stray != "" {
			m.engine.WarnOnce(q.route.space, t.stray, time.Hour, "larder: a response was kept from the CDN, because its request had a forwarding header "+
				"that a visitor may have set; if a proxy of yours always sets it, name it in edge_sets", "header", t.stray)
		}
	}
	return t
}

// untilExpires takes an invalid or repeated Expires to have passed.
func untilExpires(lines []string, date time.Time) time.Duration {
	if at, ok := parseDate(first(lines)); ok && len(lines) == 1 {
		return max(0, min(at.Sub(date), maxSeconds*time.Second))
	}
	return 0
}

func refusal(q *request, status int, h http.Header, d directives, t terms) detail {
	switch {
	case d.mustUnderstand && http.StatusText(status) == "":
		return detailStatus
	case d.noStore && !d.mustUnderstand:
		return detailNoStore
	case d.private:
		return detailPrivate
	case len(h["Set-Cookie"]) > 0 || len(h["Set-Cookie2"]) > 0:
		return detailSetCookie
	case t.vary.matchesNothing():
		return detailVaryStar
	case q.unkeyedCredentials(t.personal())&^t.allows != 0: // by the key that it would go under, not the one that was looked up
		return detailCredentials
	case q.route.renders && q.route.scope == "" && !t.personal() && !d.public && (d.noCache || !invitesSharing(h)) && !q.anonymous():
		// Nobody has said that it is shared, and a validator that two users share would give one the other's body.
		return detailCredentials
	case !storableStatus(status):
		return detailStatus
	case isStream(first(h["Content-Type"])), len(h["Trailer"]) > 0:
		return detailStream
	}
	return ""
}

func (t *terms) personal() bool { return t.ruling != nil && t.ruling.Personal }

func isStream(contentType string) bool {
	return isOneOf(mediaType(contentType), "text/event-stream", "multipart/x-mixed-replace")
}

func mediaType(contentType string) string {
	name, _, _ := strings.Cut(contentType, ";")
	return trim(name)
}

// allowedCredentials extends RFC 9111, 3.5, from Authorization to every credential.
func allowedCredentials(d, standard directives, vary varyNames) (allowed credentialSet) {
	if d.public || d.sMaxAge.present || ((standard.public || standard.sMaxAge.present) && !standard.private) {
		return allCredentials
	}
	for _, name := range vary {
		allowed |= credentialOf(name) &^ authorization
	}
	// Beside no-cache or without a lifetime, must-revalidate is meant as "do not
	// cache", and a validator that two users share would give one the other's body.
	if d.mustRevalidate && d.maxAge.value > 0 && !d.noCache {
		allowed |= authorization
	}
	return allowed
}

// storableStatus excludes answers to one request's own conditions or limits (RFC 6585).
func storableStatus(status int) bool {
	switch status {
	case http.StatusPartialContent, http.StatusNotModified, http.StatusRequestTimeout, http.StatusPreconditionFailed,
		http.StatusRequestedRangeNotSatisfiable, http.StatusPreconditionRequired, http.StatusTooManyRequests,
		http.StatusRequestHeaderFieldsTooLarge, http.StatusNetworkAuthenticationRequired:
		return false
	}
	return status >= 200 && status <= 599
}

// heuristicallyCacheable is the list in RFC 9110, 15.1.
func heuristicallyCacheable(status int) bool {
	switch status {
	case 200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501:
		return true
	}
	return false
}

// arrivalAge is the corrected initial age of RFC 9111, 4.2.3.
func arrivalAge(h http.Header, sinceDate, delay time.Duration) time.Duration {
	stated, _ := cutOutsideQuotes(first(h["Age"]), ",")
	// Date is rounded down to a second, which must not cost a short lifetime most of its length.
	return max(parseSeconds(stated)+delay, min(sinceDate, maxSeconds*time.Second)-time.Second)
}

func (m *Middleware) lifetime(d directives, fresh time.Duration) engine.Lifetime {
	switch {
	case d.noCache:
		return engine.Lifetime{}
	case d.mustRevalidate || d.proxyRevalidate:
		return engine.Lifetime{MaxAge: fresh}
	}
	l := engine.Lifetime{MaxAge: fresh, StaleWhileRevalidate: d.staleWhileRevalidate.value, StaleIfError: d.staleIfError.value}
	// s-maxage forbids stale that the origin did not ask for. So, here, does a
	// lifetime of zero: the origin never meant that response for a second client unchecked.
	if !d.staleIfError.present && !d.sMaxAge.present && fresh > 0 {
		l.StaleIfError = m.staleIfUnreachable
	}
	return l
}
