//go:build linux

package main

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"
	"time"
)

//go:embed testdata/h2load.txt
var h2loadOutput string

func TestParseH2load(t *testing.T) {
	got, err := parseH2load(h2loadOutput)
	want := loadResult{requests: 116786, bytes: 8291961, elapsed: time.Second}
	if err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestParseH2loadRejectsBadRounds(t *testing.T) {
	for _, tc := range []struct{ old, replacement, wantErr string }{
		{"0 failed", "1 failed", "1 failed"},
		{"0 errored", "2 errored", "2 errored"},
		{"0 timeout", "3 timeout", "3 timed out"},
		{"116786 succeeded", "0 succeeded", "no request"},
		{"finished in", "", "no summary"},
		{"traffic:", "", "no summary"},
	} {
		_, err := parseH2load(strings.Replace(h2loadOutput, tc.old, tc.replacement, 1))
		if err == nil || !strings.Contains(err.Error(), tc.wantErr) {
			t.Errorf("with %q for %q: got %v, want an error with %q", tc.replacement, tc.old, err, tc.wantErr)
		}
	}
}

func TestParseH2loadLog(t *testing.T) {
	var requestLog []byte
	for micros := 200; micros > 0; micros-- {
		requestLog = fmt.Appendf(requestLog, "1700000000000000\t200\t%d\n", micros)
	}
	got, err := parseH2loadLog(strings.NewReader(string(requestLog)))
	if want := 198 * time.Microsecond; err != nil || got != want {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}

	for _, bad := range []string{"", "1\t200\n", "1\t304\t5\n", "1\t-1\t5\n", "1\t200\tslow\n"} {
		if _, err := parseH2loadLog(strings.NewReader(bad)); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
