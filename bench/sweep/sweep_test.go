//go:build linux

package main

import (
	"regexp"
	"strings"
	"testing"
)

func tiny(run string) options { return options{run: regexp.MustCompile(run), calls: 1, scale: 0.05} }

func TestAFewCasesRun(t *testing.T) {
	var out strings.Builder
	run := `^(memory/GetMany|sqlite/hit in the store, tags|Transport/.*(cookies|entities)|middleware/.*ESI|library/(nested|purge))`
	if err := sweep(&out, tiny(run), tables()); err != nil {
		t.Fatal(err)
	}
	const figures = `[\d.]+ [nµm]?s, [\d.]+ [nµm]?s, [\d.]+ [KM]?B \**×[\d.]+\**`
	for _, want := range []string{
		`\| hit in the store, tags \| 2 \| ×10 \| \| \| \| ` + figures + ` \| \|\n`,
		`\| query hit, entities \| 25 \| ×10 \| \| ` + figures,
		`\| purge, tags \| 50 \| ×10 \| ` + figures,
	} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("no line matches %s in:\n%s", want, &out)
		}
	}
}

var kept []byte

func TestFaultsAreShown(t *testing.T) {
	var out strings.Builder
	err := sweep(&out, tiny(""), []table{{"Faults", []string{"memory"}, []row{
		{"wrong", 20, flat, func(t *trial, n int) func() { return func() { t.want("n", n, 1) } }, nil},
		{"quadratic", 20, linear, func(_ *trial, n int) func() { return func() { kept = make([]byte, n*n<<16) } }, nil},
	}}})
	if err == nil || err.Error() != "memory/wrong: n is 10, not 1" {
		t.Errorf("the error is %v", err)
	}
	if !regexp.MustCompile(`wrong .* \*\*failed\*\* \|\n\| quadratic .* \*\*×`).MatchString(out.String()) {
		t.Errorf("the failure or the growth is not flagged in:\n%s", &out)
	}
	if err := sweep(&out, tiny("nothing"), tables()); err == nil {
		t.Error("a pattern that matches nothing is no error")
	}
}
