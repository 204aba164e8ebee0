//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
)

// These events are counted in one place and judged in another.
const (
	rightAnswer = "answer right"
	errorAnswer = "answer an error or broken off"
)

// required lists the events without which a run shows too little.
func required() []string {
	events := []string{
		"answer HIT", "answer MISS", "answer STALE", "answer BYPASS", "answer 206", "answer 304", "answer gzip", "answer HTTP/1.1", "answer HTTP/2.0",
		"reload good", "reload bad", "scrape", "memory full", "store hit", "CDN purge", "CDN failure",
	}
	for _, kind := range kinds {
		events = append(events, "request "+kind.name)
	}
	for _, name := range faults {
		events = append(events, "origin "+name)
	}
	for _, way := range ways {
		events = append(events, "invalidation "+way.name)
	}
	return events
}

// A tally counts events, and keeps the first few failures.
type tally struct {
	mu       sync.Mutex
	counts   map[string]int
	failures []error
}

func newTally() *tally { return &tally{counts: map[string]int{}} }

func (t *tally) count(events ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, event := range events {
		t.counts[event]++
	}
}

func (t *tally) failf(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.failures) < 10 {
		t.failures = append(t.failures, fmt.Errorf(format, args...))
	}
}

func (t *tally) hasFailed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failures != nil
}

func (t *tally) missing() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if events := slices.DeleteFunc(required(), func(event string) bool { return t.counts[event] > 0 }); len(events) > 0 {
		return fmt.Errorf("these never happened: %q", events)
	}
	return nil
}

// report is for when nothing is being counted any more.
func (t *tally) report(out io.Writer) error {
	missing := t.missing()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, event := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(out, "%9d  %s\n", t.counts[event], event)
	}
	switch {
	case t.failures != nil:
		return errors.Join(t.failures...)
	case t.counts[errorAnswer] > t.counts[rightAnswer]/4: // a gateway that answers nothing gives no wrong body
		return fmt.Errorf("%d answers were errors, which is more than the origin's faults explain", t.counts[errorAnswer])
	}
	return missing
}
