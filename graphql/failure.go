package graphql

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

// A verdict is what an answer's errors show of how far its operation got.
type verdict struct {
	// ran is set if it began to be executed.
	ran bool
	// invalid is set if it was refused for its document, for certain.
	invalid bool
	// hides is set if an error may have taken out of the data an object that a resolver returned.
	hides bool
}

// judge reads a JSON answer. A batch's has run if any of its members has, and so has one that cannot be read.
func judge(status int, body []byte) (v verdict) {
	type answer struct {
		Data   json.RawMessage
		Errors []struct {
			Path       []json.RawMessage
			Extensions struct{ Code any }
		}
	}
	answers := make([]answer, 1)
	if json.Unmarshal(body, &answers[0]) != nil && json.Unmarshal(body, &answers) != nil {
		return verdict{ran: status < http.StatusBadRequest, hides: true}
	}
	for _, a := range answers {
		located, invalid := false, false
		for _, e := range a.Errors {
			code, _ := e.Extensions.Code.(string)
			// gqlgen gives a bad variable a path.
			refusal := slices.Contains(refusalCodes, strings.ToUpper(code))
			located, invalid, v.hides = located || (len(e.Path) > 0 && !refusal), invalid || refusal, v.hides || len(e.Path) > 1
		}
		// A data member should mean that it ran, but gqlgen writes a null one into every refusal.
		hasData := a.Data != nil && string(a.Data) != "null"
		ran := hasData || located || (a.Data != nil && !invalid && status/100 != 4)
		v.ran, v.invalid = v.ran || ran, invalid && !ran
	}
	return v
}

// refusalCodes are those with which Apollo, Yoga, gqlgen, Hasura and Shopify refuse a document before they execute it.
var refusalCodes = []string{"GRAPHQL_PARSE_FAILED", "GRAPHQL_VALIDATION_FAILED", "COMPLEXITY_LIMIT_EXCEEDED", "VALIDATION-FAILED", "MAX_COST_EXCEEDED"}

// wasLost reports whether a write with a status, which is zero for none, may or may not have been made.
func wasLost(status int) bool {
	return status == 0 || status == http.StatusInternalServerError || status == http.StatusBadGateway || status == http.StatusGatewayTimeout
}
