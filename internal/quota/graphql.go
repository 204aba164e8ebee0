package quota

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"strings"
)

type graphQLKey struct{}

// WithGraphQL returns a context whose requests are known to be GraphQL, whatever their path.
// operation names what they ask for, which their URL does not.
func WithGraphQL(ctx context.Context, operation func() string) context.Context {
	return context.WithValue(ctx, graphQLKey{}, operation)
}

// Operation returns what tells r from other requests for its URL, if it is known to be GraphQL.
func Operation(r *http.Request) string {
	if operation, ok := r.Context().Value(graphQLKey{}).(func() string); ok {
		return operation()
	}
	return ""
}

func isGraphQLAnswer(r *http.Response) bool {
	return r.StatusCode == http.StatusOK && r.Request != nil && (IsGraphQL(Path(r.Request)) || r.Request.Context().Value(graphQLKey{}) != nil)
}

// IsThrottled reports whether a GraphQL answer has an error whose code is one that servers give to a rate limit.
func IsThrottled(body []byte) bool {
	if !bytes.Contains(body, []byte(`"errors"`)) {
		return false
	}
	var answer struct {
		Errors []struct {
			Type       string
			Extensions struct{ Code string }
		}
	}
	_ = json.Unmarshal(body, &answer) // a field of another type leaves the rest filled in
	for _, e := range answer.Errors {
		for _, code := range [...]string{e.Extensions.Code, e.Type} {
			switch strings.ToUpper(code) {
			case "THROTTLED", "RATE_LIMITED", "RATE_LIMIT", "RATE_LIMIT_EXCEEDED", "REQUEST_RATE_LIMITED", "TOO_MANY_REQUESTS":
				return true
			}
		}
	}
	return false
}
