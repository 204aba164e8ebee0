package main

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"net/http"
)

// seeded is how many transactions each user has in the example's schema.sql.
const seeded = 10

// An account is what the API must show a user who has written. Every write is of the user's newest transaction.
type account struct {
	created int
	id      int64
	status  string
	// newest is that transaction, as the last write's answer had it.
	newest []byte
}

// next returns the request for a step's write, which always changes something.
func (a *account) next(s step) (method, path, body string) {
	path = fmt.Sprint("/transactions/", a.id)
	switch {
	case s.kind == creates || a.created == 0:
		a.created++
		return http.MethodPost, "/transactions", fmt.Sprintf(`{"provider": %q, "cents": 1250}`, s.provider)
	case s.kind == changesMetadata:
		return http.MethodPatch, path, fmt.Sprintf(`{"metadata": {"note": "%v"}}`, s.at)
	case a.status == "completed":
		return http.MethodPatch, path, `{"status": "failed"}`
	default:
		return http.MethodPatch, path, `{"status": "completed"}`
	}
}

func (a *account) record(answer []byte) error {
	var t struct {
		ID     int64  `json:"id"`
		Status string `json:"status"`
	}
	err := json.Unmarshal(answer, &t)
	a.id, a.status, a.newest = t.ID, t.Status, answer
	return err
}

// shownBy reports whether a history starts with the last write, or statistics count every transaction.
func (a *account) shownBy(endpoint string, body []byte) (bool, error) {
	if endpoint == history {
		return bytes.HasPrefix(body, append([]byte("["), a.newest...)), nil
	}
	var stats struct {
		Count int `json:"count"`
	}
	err := json.Unmarshal(body, &stats)
	return stats.Count == seeded+a.created, err
}
