package quota

import (
	"net/http"
	"slices"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/larder-cache/larder/internal/pace"
)

// maxQuotas bounds what one response can make a budget remember.
const maxQuotas = 8

var draft6 = triple{"Ratelimit-Limit", "Ratelimit-Remaining", "Ratelimit-Reset"}

// ietfQuotas reads every form of draft-ietf-httpapi-ratelimit-headers since the sixth.
func ietfQuotas(h http.Header, now time.Time) []pace.Quota {
	var q pace.Quota
	var ok bool
	if state := h["Ratelimit"]; state != nil {
		if quotas := namedQuotas(items(state), items(h["Ratelimit-Policy"])); quotas != nil {
			return quotas
		}
		q, ok = draft7(state)
	}
	if !ok {
		if q, ok = draft6.read(h, now); !ok {
			return nil
		}
	}
	// These forms report the policy that is closest to running out, and only its limit says which that is.
	for _, policy := range items(h["Ratelimit-Policy"]) {
		if limit, ok := count(policy.Value); ok && limit == q.Limit {
			window, _ := parameter(policy, "w")
			q.Window = seconds(window)
			break
		}
	}
	return []pace.Quota{q}
}

// draft7 reads `limit=200, remaining=9, reset=20`.
func draft7(lines []string) (pace.Quota, bool) {
	d, err := httpsfv.UnmarshalDictionary(lines)
	if err != nil {
		return pace.Quota{}, false
	}
	get := func(name string) (float64, bool) {
		member, _ := d.Get(name)
		item, _ := member.(httpsfv.Item)
		return count(item.Value)
	}
	limit, _ := get("limit")
	remaining, hasRemaining := get("remaining")
	reset, hasReset := get("reset")
	return fixedWindow(limit, remaining, seconds(reset), time.Second), hasRemaining && hasReset
}

// namedQuotas reads `"api";r=9;t=20`, and the later `"api";a=9;w=20`.
func namedQuotas(states, policies []httpsfv.Item) (quotas []pace.Quota) {
	for _, state := range states {
		name, named := label(state.Value)
		remaining, counted := parameter(state, "r", "a")
		if !named || !counted || slices.ContainsFunc(quotas, func(q pace.Quota) bool { return q.Name == name }) {
			continue
		}
		limit, window, inRequests := policyOf(name, policies)
		reset, hasReset := parameter(state, "t", "w")
		if !inRequests || (!hasReset && window == 0) {
			continue
		}
		q := fixedWindow(limit, remaining, seconds(reset), time.Second)
		if !hasReset {
			q.Reset, q.Precision = window, window
		}
		q.Name, q.Window = name, window
		if quotas = append(quotas, q); len(quotas) == maxQuotas {
			break
		}
	}
	return quotas
}

func policyOf(name string, policies []httpsfv.Item) (limit float64, window time.Duration, inRequests bool) {
	for _, policy := range policies {
		if n, ok := label(policy.Value); !ok || n != name {
			continue
		}
		limit, _ = parameter(policy, "q")
		w, _ := parameter(policy, "w")
		value, hasUnit := policy.Params.Get("qu")
		unit, _ := label(value)
		// The drafts spell the default unit both ways.
		return limit, seconds(w), !hasUnit || unit == "requests" || unit == "request"
	}
	return 0, 0, true
}

// items returns nothing for a malformed list.
func items(lines []string) (found []httpsfv.Item) {
	list, err := httpsfv.UnmarshalList(lines)
	if err != nil {
		return nil
	}
	for _, member := range list {
		if item, ok := member.(httpsfv.Item); ok {
			found = append(found, item)
		}
	}
	return found
}

// parameter returns the first of the named parameters that item has.
func parameter(item httpsfv.Item, names ...string) (float64, bool) {
	for _, name := range names {
		if value, ok := item.Params.Get(name); ok {
			return count(value)
		}
	}
	return 0, false
}

func count(value any) (float64, bool) {
	if n, ok := value.(int64); ok && n >= 0 {
		return float64(n), true
	}
	return 0, false
}

func label(value any) (string, bool) {
	if token, ok := value.(httpsfv.Token); ok {
		return string(token), true
	}
	text, ok := value.(string)
	return text, ok
}
