package quota

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/pace"
)

// secondaryBackoff is the least that GitHub asks for when it gives no Retry-After.
const secondaryBackoff = time.Minute

// A verdict is the kind of GitHub's limits that has refused a call.
type verdict uint8

const (
	allowed verdict = iota
	primary
	secondary
)

func readGitHub(report *pace.Report, r *http.Response, now time.Time) bool {
	resource := field(r.Header, "X-Ratelimit-Resource")
	if resource == "" && r.Header["X-Github-Request-Id"] == nil {
		return false
	}
	report.Scope = pace.PerCredential
	switch resource {
	case "":
		report.Resource = Resource(r.Request)
	case "core":
		report.Resource = ""
	default:
		report.Resource = resource
	}
	if q, ok := xRateLimit.read(r.Header, now); ok {
		report.Quotas = []pace.Quota{q}
	}
	remaining, counted := number(field(r.Header, xRateLimit.remaining))
	spent := counted && remaining == 0

	var v verdict
	switch {
	case r.StatusCode == http.StatusForbidden || r.StatusCode == http.StatusTooManyRequests:
		v = restVerdict(peek(r), report.Refused, spent)
	case isGraphQLAnswer(r):
		v = graphQLVerdict(peek(r))
	}
	if v != allowed {
		report.Refused = true
		report.RetryAfter, _ = retryAfter(r.Header, now)
	}
	if v == secondary {
		report.RefusesAll, report.Backoff = true, secondaryBackoff
	}
	return true
}

// restVerdict judges a 403 or a 429. refused says that its status or Retry-After already makes it a refusal.
func restVerdict(body []byte, refused, spent bool) verdict {
	var answer struct{ Message string }
	_ = json.Unmarshal(body, &answer) // without a message, the headers decide
	switch message := strings.ToLower(answer.Message); {
	case isSecondary(message), refused && !spent:
		return secondary
	// A call that is forbidden for another reason may happen to spend the last of the quota.
	case spent && (refused || message == "" || strings.Contains(message, "rate limit")):
		return primary
	}
	return allowed
}

func graphQLVerdict(body []byte) verdict {
	if !bytes.Contains(body, []byte(`"errors"`)) && !bytes.Contains(body, []byte("secondary rate")) {
		return allowed
	}
	var answer struct {
		Message string
		Errors  []struct{ Type, Code, Message string }
	}
	_ = json.Unmarshal(body, &answer) // a field of another type leaves the rest filled in
	if isSecondary(answer.Message) {
		return secondary
	}
	for _, e := range answer.Errors {
		limited := e.Type == "RATE_LIMITED" || e.Type == "RATE_LIMIT" || e.Code == "graphql_rate_limit"
		switch {
		// Other errors quote the query, so only their first words are GitHub's own.
		case limited && isSecondary(e.Message), strings.HasPrefix(e.Message, "You have exceeded a secondary rate"):
			return secondary
		case limited:
			return primary
		}
	}
	return allowed
}

// isSecondary also knows the older name of these limits, which GitHub Enterprise may still use.
func isSecondary(message string) bool {
	return strings.Contains(message, "secondary rate") || strings.Contains(message, "abuse detection")
}
