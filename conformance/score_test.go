package conformance

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// The suite's kinds of test. A check only records a behaviour: neither answer is wrong.
const (
	required = "required"
	optimal  = "optimal"
	check    = "check"
)

const minOptimalPercent = 90

// A verdict is what run.mjs reports for one of the suite's tests.
type verdict struct {
	ID, Name, Kind string
	Passed         bool
	Failure        string
}

func (v verdict) String() string { return fmt.Sprintf("%s (%s): %s", v.ID, v.Name, v.Failure) }

// An exception lists tests that Larder fails on purpose.
type exception struct {
	Reason string
	Tests  []string
}

// A tally counts the tests of one kind.
type tally struct {
	passed, excepted int
	failed           []verdict
}

// counted is the number of tests that are not exceptions.
func (t tally) counted() int { return t.passed + len(t.failed) }

// score tallies the verdicts by kind and returns every way in which they fall short.
func score(verdicts []verdict, exceptions []exception) (tallies map[string]tally, problems []string) {
	problem := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }

	unmet := make(map[string]bool)
	for _, e := range exceptions {
		for _, id := range e.Tests {
			if e.Reason == "" {
				problem("exception %s has no reason", id)
			}
			unmet[id] = true
		}
	}

	tallies = make(map[string]tally)
	for _, v := range verdicts {
		t := tallies[v.Kind]
		switch {
		case v.Passed:
			t.passed++
			if unmet[v.ID] {
				problem("exception %s passes", v.ID)
			}
		case unmet[v.ID]:
			t.excepted++
		default:
			t.failed = append(t.failed, v)
		}
		tallies[v.Kind] = t
		delete(unmet, v.ID)
	}

	for _, id := range slices.Sorted(maps.Keys(unmet)) {
		problem("exception %s is not in the suite", id)
	}
	for _, v := range tallies[required].failed {
		problem("required test fails: %v", v)
	}
	if t := tallies[optimal]; 100*t.passed < minOptimalPercent*t.counted() {
		problem("only %d of %d optimal tests pass, under %d%%", t.passed, t.counted(), minOptimalPercent)
	}
	for _, kind := range []string{required, optimal} {
		if tallies[kind].counted() == 0 {
			problem("no %s test ran", kind)
		}
	}
	return tallies, problems
}

func TestScore(t *testing.T) {
	// One required test and 9 of 10 optimal ones pass: just enough.
	enough := slices.Concat(
		[]verdict{{ID: "good", Kind: required, Passed: true}, {ID: "missing", Kind: optimal}, {ID: "no", Kind: check}},
		slices.Repeat([]verdict{{Kind: optimal, Passed: true}}, 9),
	)
	failing := func(kind string) []verdict { return append(slices.Clone(enough), verdict{ID: "bad", Kind: kind}) }
	except := func(id string) []exception { return []exception{{Reason: "the RFC differs", Tests: []string{id}}} }

	for _, c := range []struct {
		name       string
		verdicts   []verdict
		exceptions []exception
		want       string
	}{
		{"enough", enough, nil, ""},
		{"required failure", failing(required), nil, "required test fails: bad"},
		{"excepted required failure", failing(required), except("bad"), ""},
		{"optimal failure", failing(optimal), nil, "only 9 of 11 optimal"},
		{"excepted optimal failure", failing(optimal), except("bad"), ""},
		{"exception that passes", enough, except("good"), "exception good passes"},
		{"exception that does not exist", enough, except("gone"), "exception gone is not in the suite"},
		{"exception without a reason", failing(required), []exception{{Tests: []string{"bad"}}}, "exception bad has no reason"},
		{"empty run", nil, nil, "no required test ran"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, problems := score(c.verdicts, c.exceptions)
			if got := strings.Join(problems, "\n"); (got == "") != (c.want == "") || !strings.HasPrefix(got, c.want) {
				t.Errorf("problems = %q, want %q", got, c.want)
			}
		})
	}
}
