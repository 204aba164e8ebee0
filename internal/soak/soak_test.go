//go:build linux

package main

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestShortRun(t *testing.T) {
	if err := soak(t, settings{duration: 2 * time.Second, reloadEvery: 500 * time.Millisecond, seed: 1, memory: "2MiB", out: t.Output()}); err != nil {
		t.Error(err)
	}
}

func TestWrongAnswersAreTold(t *testing.T) {
	own := page{"/user/1", "ann"}
	right := own.body(5)
	for name, c := range map[string]struct {
		status int
		body   []byte
		broken bool
		want   error
	}{
		"right":                {200, right, false, nil},
		"newer":                {200, own.body(6), false, nil},
		"visibly broken off":   {200, right[:500], true, nil},
		"a range":              {206, right[100:400], false, nil},
		"an error":             {503, right[:100], false, nil},
		"older":                {200, own.body(4), false, errTooOld},
		"older and broken off": {200, own.body(4)[:500], true, errTooOld},
		"not modified":         {304, nil, false, errTooOld},
		"another URL's":        {200, page{"/user/2", "ann"}.body(5), false, errOtherURL},
		"another user's":       {200, page{"/user/1", "bob"}.body(5), false, errOtherUser},
		"nobody's":             {200, page{"/user/1", ""}.body(5), false, errOtherUser},
		"another's error":      {503, page{"/user/1", "bob"}.body(5), false, errOtherUser},
		"cut short":            {200, right[:500], false, errDamaged},
		"empty":                {200, nil, false, errDamaged},
		"two versions":         {200, slices.Concat(right[:500], own.body(6)[500:]), false, errDamaged},
		"another range":        {206, right[101:401], false, errDamaged},
	} {
		v := &visit{user: "ann", held: 4, header: http.Header{"If-None-Match": {etagOf(4)}}}
		got := &answer{&http.Response{StatusCode: c.status}, c.body, c.broken}
		if err := v.fault(got, []expectation{{page: own, floor: 5, from: 100, length: 300}}); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v; want %v", name, err, c.want)
		}
	}
}

func TestGrowthIsToldFromWarmUpAndBursts(t *testing.T) {
	for leaking, gauge := range gauges {
		flat, growing := make([]sample, 1200), make([]sample, 1200)
		for second := range flat {
			for i := range gauges {
				if flat[second][i] = float64(min(second, 40)); second%10 == 0 {
					flat[second][i] += float64(second)
				}
			}
			growing[second] = flat[second]
			growing[second][leaking] += float64(second / 30)
		}
		if err := judgeGrowth(io.Discard, "flat", flat); err != nil {
			t.Error(err)
		}
		if err := judgeGrowth(io.Discard, "growing", growing); err == nil || !strings.Contains(err.Error(), gauge.name) {
			t.Errorf("growth of %s gave %v", gauge.name, err)
		}
	}
}

func TestARunMustHaveEveryEventAndFewErrors(t *testing.T) {
	tally, events := newTally(), required()
	tally.count(events[1:]...)
	if err := tally.report(io.Discard); err == nil || !strings.Contains(err.Error(), events[0]) {
		t.Errorf("without %q: %v", events[0], err)
	}
	if tally.count(events[0], rightAnswer); tally.report(io.Discard) != nil {
		t.Errorf("with every event: %v", tally.report(io.Discard))
	}
	if tally.count(errorAnswer); tally.report(io.Discard) == nil {
		t.Error("half of the answers were errors, and it passed")
	}
}
