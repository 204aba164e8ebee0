//go:build linux

package main

import "testing"

func TestCheckHitRatio(t *testing.T) {
	for _, tc := range []struct {
		name           string
		share          float64
		originRequests int64
		ok             bool
	}{
		{"all hits", 0, 0, true},
		{"one miss among hits", 0, 1, false},
		{"a mix with requests in flight", 0.1, 10_000 + connections, true},
		{"a mix that loses its popular URLs", 0.1, 11_000, false},
		{"all misses", 1, 100_000, true},
		{"misses that were hits", 1, 90_000, false},
	} {
		if err := checkHitRatio(tc.share, 100_000, tc.originRequests); (err == nil) != tc.ok {
			t.Errorf("%s: got %v", tc.name, err)
		}
	}
}

func TestCheckResponseSize(t *testing.T) {
	for _, tc := range []struct {
		name     string
		meanBody float64
		received int64
		ok       bool
	}{
		{"a body and headers", 1536, 1800, true},
		{"a 304", 0, 300, true},
		{"a 200 for a 304", 0, 1800, false},
		{"a redirect for a 200", 1536, 300, false},
		{"plain text for gzip", 3500, 16_700, false},
	} {
		err := checkResponseSize(tc.meanBody, loadResult{requests: 100_000, bytes: 100_000 * tc.received})
		if (err == nil) != tc.ok {
			t.Errorf("%s: got %v", tc.name, err)
		}
	}
}
