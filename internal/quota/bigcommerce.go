package quota

import (
	"net/http"
	"time"

	"github.com/larder-cache/larder/internal/pace"
)

func readBigCommerce(report *pace.Report, h http.Header) bool {
	left, counted := number(field(h, "X-Rate-Limit-Requests-Left"))
	reset, hasReset := number(field(h, "X-Rate-Limit-Time-Reset-Ms"))
	if !hasReset {
		return false
	}
	// All of a store's apps share its quota.
	report.Scope = pace.Everyone
	if counted {
		limit, _ := number(field(h, "X-Rate-Limit-Requests-Quota"))
		window, _ := number(field(h, "X-Rate-Limit-Time-Window-Ms"))
		q := fixedWindow(limit, left, seconds(reset/1000), time.Millisecond)
		q.Window = seconds(window / 1000)
		report.Quotas = []pace.Quota{q}
	}
	if report.Refused && report.RetryAfter == 0 {
		report.RetryAfter = seconds(reset / 1000)
	}
	return true
}
