//go:build linux

package main

import (
	_ "embed"
	"strings"
	"testing"
	"time"
)

//go:embed testdata/wrk.txt
var wrkOutput string

func TestParseWrk(t *testing.T) {
	got, err := parseWrk(wrkOutput)
	want := loadResult{requests: 123782, bytes: 33297358, elapsed: 1001619 * time.Microsecond, p99: 7482 * time.Microsecond}
	if err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestParseWrkRejectsBadRounds(t *testing.T) {
	for _, tc := range []struct{ old, replacement, wantErr string }{
		{"connect=0", "connect=1", "connect 1"},
		{"read=0", "read=2", "read 2"},
		{"write=0", "write=3", "write 3"},
		{"timeout=0", "timeout=4", "timeout 4"},
		{"status=0", "status=5", "5 of 123782"},
		{"requests=123782", "requests=0", "no request"},
		{"requests=123782", "requests=100000000", "limit"},
		{"totals", "", "no totals"},
		{" status=0", "", "no totals"},
	} {
		_, err := parseWrk(strings.Replace(wrkOutput, tc.old, tc.replacement, 1))
		if err == nil || !strings.Contains(err.Error(), tc.wantErr) {
			t.Errorf("with %q for %q: got %v, want an error with %q", tc.replacement, tc.old, err, tc.wantErr)
		}
	}
}
