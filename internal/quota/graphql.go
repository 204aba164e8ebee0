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
func WithGraphQL(ctx context.Context) context.Context {
	return context.WithValue(ctx, graphQLKey{}, true)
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
