package quota

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/larder-cache/larder/internal/pace"
)

// drainSeconds is how long a full REST bucket takes to drain, which no header
// gives: 40 calls drain at 2 a second, and larger plans scale both.
const drainSeconds = 20

func readShopifyREST(report *pace.Report, h http.Header) bool {
	before, after, _ := strings.Cut(field(h, "X-Shopify-Shop-Api-Call-Limit"), "/")
	used, ok := number(before)
	capacity, _ := number(after)
	if !ok || capacity == 0 {
		return false
	}
	report.Scope, report.Resource = pace.PerCredential, ""
	report.Quotas = []pace.Quota{{Limit: capacity, Remaining: units(capacity - used), Refill: capacity / drainSeconds}}
	return true
}

type shopifyAnswer struct {
	Errors     []struct{ Extensions struct{ Code string } }
	Extensions struct {
		Cost struct {
			RequestedQueryCost float64
			ThrottleStatus     struct{ MaximumAvailable, CurrentlyAvailable, RestoreRate float64 }
		}
	}
}

func readShopifyGraphQL(report *pace.Report, body []byte) bool {
	if !bytes.Contains(body, []byte(`"throttleStatus"`)) {
		return false
	}
	var answer shopifyAnswer
	_ = json.Unmarshal(body, &answer) // a field of another type leaves the rest filled in
	var tooCostly bool
	for _, e := range answer.Errors {
		tooCostly = tooCostly || e.Extensions.Code == "MAX_COST_EXCEEDED"
	}

	cost := answer.Extensions.Cost
	q := pace.Quota{Limit: units(cost.ThrottleStatus.MaximumAvailable), Refill: units(cost.ThrottleStatus.RestoreRate)}
	if q.Limit == 0 || q.Refill == 0 {
		// The Storefront API throttles one buyer and reports no bucket, so the scope stays unstated.
		return false
	}
	q.Remaining = min(units(cost.ThrottleStatus.CurrentlyAvailable), q.Limit)
	// No wait would let such a query through, and it says nothing of what the next will cost.
	if !tooCostly {
		q.Cost = min(units(cost.RequestedQueryCost), q.Limit)
	}
	report.Scope, report.Resource, report.Quotas = pace.PerCredential, graphQL, []pace.Quota{q}
	if report.Refused {
		report.RetryAfter = seconds((q.Cost - q.Remaining) / q.Refill)
	}
	return true
}
