package httpcache

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/pace"
)

// An outcome is how a request ended, and why. X-Cache, Cache-Status and the
// statistics are all rendered from it.
type outcome struct {
	status       engine.Status
	forward      forwardReason // empty if the origin was not asked
	originStatus int           // set when the client gets another status than the origin gave
	collapsed    bool
	stored       bool
	perUser      bool // the handler has read per-user data
	detail       detail
	// degraded is set if a fragment has failed, and its alt or nothing is in its place.
	degraded bool
	cause    error // of a stale answer

	// timed is set when the answer comes from a storable response, which has these.
	timed    bool
	age, ttl time.Duration
	// ofValue is set when the answer is a query's result, whose lifetime is not known here.
	ofValue bool
}

// A forwardReason is a value of Cache-Status's fwd parameter (RFC 9211, 2.2).
type forwardReason string

const (
	forwardBypass   forwardReason = "bypass"
	forwardMethod   forwardReason = "method"
	forwardURIMiss  forwardReason = "uri-miss"
	forwardVaryMiss forwardReason = "vary-miss"
	forwardRequest  forwardReason = "request"
	forwardStale    forwardReason = "stale"
)

// A detail is a value of Cache-Status's detail parameter. docs/explain.md explains each.
type detail string

const (
	// Why a request skipped the cache.
	detailMethod         detail = "method"
	detailRequestBody    detail = "request-body"
	detailUpgrade        detail = "upgrade"
	detailPrecondition   detail = "precondition"
	detailHopByHop       detail = "connection-header"
	detailRequestNoStore detail = "request-no-store"
	detailOnlyIfCached   detail = "only-if-cached"
	detailClosed         detail = "closed"
	detailBypass         detail = "bypass"
	detailRule           detail = "rule"
	detailCookie         detail = "cookie"
	detailNoUser         detail = "no-user"

	// Why a response was not stored.
	detailNoStore     detail = "no-store"
	detailPrivate     detail = "private"
	detailSetCookie   detail = "set-cookie"
	detailVaryStar    detail = "vary-star"
	detailCredentials detail = "credentials"
	detailStatus      detail = "status"
	detailStream      detail = "stream"
	detailNoFreshness detail = "no-freshness"
	detailTooLarge    detail = "too-large"
	detailNoMemory    detail = "memory-full"
	detailTooSlow     detail = "too-slow"
	detailPartial     detail = "partial"
	detailHead        detail = "head"
	detailUnkeyed     detail = "request-changed"
	detailUnvouched   detail = "origin-behind"

	// What became of a page's includes.
	detailFragment detail = "fragment-failed"

	// Why an answer is stale.
	detailAged        detail = "aged"
	detailExpired     detail = "expired"
	detailUnconfirmed detail = "unconfirmed"
	detailUnreachable detail = "origin-unreachable"
	detailOriginError detail = "origin-error"
	detailRateLimited detail = "rate-limited"
	detailStalePart   detail = "stale-part"
)

func staleDetail(cause error) detail {
	switch {
	case errors.Is(cause, engine.ErrUnconfirmed):
		return detailUnconfirmed
	case errors.Is(cause, engine.ErrAged):
		return detailAged
	case errors.Is(cause, engine.ErrExpired):
		return detailExpired
	default:
		return asOriginError(cause).detail()
	}
}

// inherit marks the response of a load whose handler was given per-user data, a
// stale value or a fallback. It returns the age of the oldest stale value.
func (o *outcome) inherit(load *engine.Load) time.Duration {
	if o.perUser = load.Exclusive(); o.perUser {
		o.status, o.detail = engine.Bypass, detailPrivate
	}
	return o.admitStale(load.Trace())
}

// admitStale marks the response of a handler that was given a stale value or a fallback, and returns the
// age of the oldest. That is said even of a response that would not have been stored anyway.
func (o *outcome) admitStale(trace *engine.Trace) time.Duration {
	part := trace.Inherited()
	if part.Status != 0 && (o.status == engine.Miss || o.status == engine.Bypass) {
		o.status, o.detail, o.cause = engine.Stale, partDetail(part.Err), part.Err
	}
	return part.Age
}

func partDetail(cause error) detail {
	if errors.Is(cause, engine.ErrUnconfirmed) {
		return detailUnconfirmed
	}
	return detailStalePart
}

// time gives the outcome the age of an entry, if there is one.
func (o *outcome) time(entry *engine.Entry, now engine.Instant) {
	if entry != nil {
		o.timed, o.age, o.ttl = true, entry.Age(now), entry.TTL(now)
	}
}

func (o *outcome) label() string {
	switch o.status {
	case engine.Hit:
		return "HIT"
	case engine.Miss:
		return "MISS"
	case engine.Stale:
		return "STALE"
	default:
		return "BYPASS"
	}
}

// appendCacheStatus appends Larder's member of Cache-Status.
func (o *outcome) appendCacheStatus(dst []byte) []byte {
	dst = append(dst, "larder"...)
	if o.forward != "" {
		dst = append(append(dst, "; fwd="...), o.forward...)
	} else if o.timed || o.ofValue {
		dst = append(dst, "; hit"...)
	}
	if o.originStatus != 0 {
		dst = strconv.AppendInt(append(dst, "; fwd-status="...), int64(o.originStatus), 10)
	}
	if o.timed {
		// Rounded up, as Age is rounded down, so that the two add up to the lifetime.
		ttl := (o.ttl + time.Second - 1) / time.Second
		if o.ttl <= 0 {
			ttl = o.ttl / time.Second
		}
		dst = strconv.AppendInt(append(dst, "; ttl="...), int64(ttl), 10)
	}
	if o.stored {
		dst = append(dst, "; stored"...)
	}
	if o.collapsed {
		dst = append(dst, "; collapsed"...)
	}
	if o.degraded {
		dst = append(dst, "; degraded"...)
	}
	// fwd=method needs no detail, but a stale answer always says why.
	if o.detail != "" && (o.forward != forwardMethod || o.status == engine.Stale) {
		dst = append(append(dst, "; detail="...), o.detail...)
	}
	return dst
}

// stamp marks a response that does not come from a stored one.
func (o *outcome) stamp(h http.Header) {
	var buffer [128]byte
	status := buffer[:0]
	for _, upstream := range h["Cache-Status"] {
		status = append(append(status, upstream...), ", "...)
	}
	values := []string{o.label(), string(o.appendCacheStatus(status)), "0"}
	h["X-Cache"], h["Cache-Status"] = values[0:1:1], values[1:2:2]
	if h["Age"] == nil {
		if h["Age"] = values[2:]; o.status == engine.Stale {
			values[2] = wholeSeconds(o.age)
		}
	}
}

// readOutcome undoes stamp. A response that Larder has not seen is a bypass.
func readOutcome(h http.Header) outcome {
	_, own := cutOwnStatus(strings.Join(h["Cache-Status"], ", "))
	o := outcome{status: engine.Bypass, age: arrivalAge(h, 0, 0)}
	for _, status := range [...]engine.Status{engine.Hit, engine.Miss, engine.Stale} {
		if own != "" && (&outcome{status: status}).label() == first(h["X-Cache"]) {
			o.status = status
		}
	}
	for parameter := range split(own, ";") {
		name, value, _ := strings.Cut(parameter, "=")
		switch number, _ := strconv.Atoi(value); name {
		case "fwd":
			o.forward = forwardReason(value)
		case "fwd-status":
			o.originStatus = number
		case "ttl":
			o.timed, o.ttl = true, time.Duration(number)*time.Second
		case "collapsed":
			o.collapsed = true
		case "degraded":
			o.degraded = true
		case "detail":
			o.detail = detail(value)
		}
	}
	return o
}

// cutOwnStatus splits a Cache-Status before its last member, if that is Larder's.
func cutOwnStatus(line string) (upstream, own string) {
	comma := strings.LastIndexByte(line, ',')
	if own = trim(line[comma+1:]); own != "larder" && !strings.HasPrefix(own, "larder;") {
		return line, ""
	}
	return line[:max(0, comma)], own
}

// An originError is a load that failed in a way that may pass.
type originError struct {
	status int // zero if no whole response came
	// anonymous is set if the request had no credentials that could have caused it.
	anonymous bool
	// held is set if a budget held the call back or the origin refused it: see holdOf.
	held error
	// asker identifies the request's credentials, if they are known.
	asker string
}

func (e *originError) Error() string {
	if e.held != nil {
		return "httpcache: " + e.held.Error()
	}
	return "httpcache: " + string(e.detail())
}

func (e *originError) Unwrap() error { return e.held }

func isOriginError(status int) bool {
	return status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// asOriginError reads any other error, such as a load's timeout, as no response.
func asOriginError(err error) *originError {
	if failure, ok := errors.AsType[*originError](err); ok {
		return failure
	}
	return &originError{held: holdOf(err)}
}

// unreachable includes what a proxy, Larder's or one beyond it, says of an origin that gives no response.
func (e *originError) unreachable() bool {
	return e.status == 0 || e.status == http.StatusBadGateway || e.status == http.StatusGatewayTimeout
}

// allowsStale is the meaning of "error" in RFC 5861, and a rate limit.
func (e *originError) allowsStale() bool {
	return e.unreachable() || e.status == http.StatusInternalServerError ||
		e.status == http.StatusServiceUnavailable || e.status == http.StatusTooManyRequests
}

func (e *originError) detail() detail {
	switch {
	case errors.Is(e.held, pace.ErrRateLimited):
		return detailRateLimited
	case e.held != nil || e.unreachable():
		return detailUnreachable
	default:
		return detailOriginError
	}
}
