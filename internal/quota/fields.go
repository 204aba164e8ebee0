package quota

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/pace"
)

const (
	// maxWait keeps one mistaken header from closing an origin for good.
	maxWait = 24 * time.Hour
	// maxUnits is small enough for a float64 to count down from by ones.
	maxUnits = 1e15

	// A reset is a delay up to three years, then a Unix time in seconds, then one in milliseconds.
	minEpochSeconds, minEpochMillis = 1e8, 1e11
)

// field is Header.Get for a name that is already canonical.
func field(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return strings.TrimSpace(values[0])
	}
	return ""
}

// number parses a decimal. A negative one is zero, since some origins go on
// counting down once the quota is spent.
func number(text string) (float64, bool) {
	// ParseFloat would also take "NaN", "Inf" and hexadecimal, and allocates its errors.
	if text == "" || strings.Trim(text, "-.0123456789") != "" || strings.ContainsAny(text, "xX_") {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	return units(n), err == nil || math.IsInf(n, 0)
}

func units(n float64) float64 { return min(max(n, 0), maxUnits) }

func seconds(n float64) time.Duration {
	return time.Duration(math.Round(min(max(n, 0), maxWait.Seconds()) * float64(time.Second)))
}

// originTime is the time by the origin's clock, which may be far from ours.
// Date is rounded down, so a wait that is measured from it is never too short.
func originTime(h http.Header, now time.Time) time.Time {
	if date, err := http.ParseTime(field(h, "Date")); err == nil {
		return date
	}
	return now
}

func retryAfter(h http.Header, now time.Time) (time.Duration, bool) {
	text := field(h, "Retry-After")
	if n, ok := number(text); ok {
		return seconds(n), true
	}
	return untilDate(text, h, now)
}

func untilDate(text string, h http.Header, now time.Time) (time.Duration, bool) {
	if text == "" {
		return 0, false
	}
	date, err := http.ParseTime(text)
	if err != nil {
		if date, err = time.Parse(time.RFC3339, text); err != nil {
			return 0, false
		}
	}
	return seconds(date.Sub(originTime(h, now)).Seconds()), true
}

// untilReset reads a reset in any of the forms that origins give it.
func untilReset(text string, h http.Header, now time.Time) (time.Duration, bool) {
	n, ok := number(text)
	switch {
	case !ok:
		return untilDate(text, h, now)
	case n < minEpochSeconds:
		return seconds(n), true
	case n >= minEpochMillis:
		n /= 1000
	}
	from := originTime(h, now)
	return seconds(n - float64(from.Unix()) - float64(from.Nanosecond())/1e9), true
}

// fixedWindow returns a quota that comes back all at once. A reset of zero has
// been rounded down, or the origin would have reported the next window.
func fixedWindow(limit, remaining float64, reset, precision time.Duration) pace.Quota {
	if limit > 0 {
		remaining = min(remaining, limit)
	}
	return pace.Quota{Limit: limit, Remaining: remaining, Reset: max(reset, precision), Precision: precision}
}

// A triple names the three headers in which most origins give a quota.
type triple struct{ limit, remaining, reset string }

var (
	xRateLimit   = triple{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"}
	commonFields = [...]triple{xRateLimit, {"X-Rate-Limit-Limit", "X-Rate-Limit-Remaining", "X-Rate-Limit-Reset"}}
)

// read needs the reset: without it, a spent quota would never come back.
func (t triple) read(h http.Header, now time.Time) (pace.Quota, bool) {
	remaining, ok := number(field(h, t.remaining))
	if !ok {
		return pace.Quota{}, false
	}
	reset, ok := untilReset(field(h, t.reset), h, now)
	// Early drafts, and the proxies that follow them, list policies after the limit.
	first, _, _ := strings.Cut(field(h, t.limit), ",")
	first, _, _ = strings.Cut(first, ";")
	limit, _ := number(first)
	// A limit of -1 or 0 is how some origins say that there is none.
	return fixedWindow(limit, remaining, reset, time.Second), ok && !strings.HasPrefix(first, "-") && first != "0"
}
