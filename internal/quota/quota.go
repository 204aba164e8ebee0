// Package quota reads what a response says of its origin's rate limits, and
// tells which of those limits a request falls under.
package quota

import (
	"net/http"
	"time"

	"github.com/larder-cache/larder/internal/pace"
)

// Read returns what r says of rate limits, which is the zero Report if it says
// nothing. It may replace r.Body, with one that gives the same bytes and errors.
// now is used only if r has no Date.
func Read(r *http.Response, now time.Time) pace.Report {
	report := pace.Report{Resource: pace.AnyResource}
	switch r.StatusCode {
	case http.StatusTooManyRequests:
		report.RetryAfter, _ = retryAfter(r.Header, now)
		report.Refused = true
	case http.StatusForbidden, http.StatusServiceUnavailable:
		report.RetryAfter, report.Refused = retryAfter(r.Header, now)
	}

	// What a cache has kept is out of date, and may be about another client.
	if age, _ := number(field(r.Header, "Age")); age == 0 {
		readLimits(&report, r, now)
	}
	if !report.Refused && len(report.Quotas) == 0 {
		report = pace.Report{}
	}

	switch r.StatusCode {
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		report.Failed = true
	case http.StatusServiceUnavailable:
		report.Failed = !report.Refused
	}
	return report
}

// readLimits takes the first dialect that r speaks: an origin that sends
// several describes the same quota in each.
func readLimits(report *pace.Report, r *http.Response, now time.Time) {
	if readGitHub(report, r, now) || readBigCommerce(report, r.Header) ||
		readShopifyREST(report, r.Header) {
		return
	}
	if isGraphQLAnswer(r) {
		body := peek(r)
		if IsThrottled(body) {
			report.Refused = true
			report.RetryAfter, _ = retryAfter(r.Header, now)
		}
		if readShopifyGraphQL(report, body) {
			return
		}
	}
	if report.Quotas = ietfQuotas(r.Header, now); report.Quotas != nil {
		return
	}
	for _, names := range commonFields {
		if q, ok := names.read(r.Header, now); ok {
			report.Quotas = []pace.Quota{q}
			return
		}
	}
}
