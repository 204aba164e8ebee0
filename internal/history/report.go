//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// A report prints a row for each fault as it ends. A row includes the fleet's recovery.
type report struct {
	out    io.Writer
	total  tally
	faults int
}

var columns = []counter{reads, hits, misses, stale, unconfirmed, failedReads, decisive, excused, storeHits, writes, failedWrites, violations}

func newReport(out io.Writer) *report {
	r := &report{out: out}
	r.row("began", "store", "fault", "s", func(c counter) any { return c })
	return r
}

func (r *report) row(began, stage, fault, seconds string, cell func(counter) any) {
	fmt.Fprintf(r.out, "%-12s  %-17s  %-31s  %5s", began, stage, fault, seconds)
	for _, c := range columns {
		fmt.Fprintf(r.out, "  %*v", max(8, len(c.String())), cell(c))
	}
	fmt.Fprintln(r.out)
}

func (r *report) add(start time.Time, stage, name string, t tally) {
	r.total = r.total.plus(t)
	r.row(start.Format(clock), stage, name, fmt.Sprintf("%.1f", time.Since(start).Seconds()), func(c counter) any { return t[c] })
}

// finish prints the totals. It returns an error if the run did too little to mean anything.
func (r *report) finish() error {
	r.row("", "", "total", "", func(c counter) any { return r.total[c] })
	needed := []counter{hits, misses, stale, decisive, storeHits}
	var calls []string
	for call := callInvalidate; call < counters; call++ {
		needed = append(needed, call)
		calls = append(calls, fmt.Sprint(call, " ", r.total[call]))
	}
	fmt.Fprintln(r.out, "returned nil:", strings.Join(calls, ", "))
	fmt.Fprintln(r.out, r.summary())

	for _, c := range needed {
		if r.total[c] == 0 {
			return fmt.Errorf("the run did too little: no %v", c)
		}
	}
	if r.total[decisive] < r.total[reads]/200 {
		return fmt.Errorf("the run did too little: only %d of %d reads were decisive", r.total[decisive], r.total[reads])
	}
	return nil
}

func (r *report) summary() string {
	return fmt.Sprintf("%d violations in %d reads (%d decisive), with %d faults and %d invalidations that returned nil",
		r.total[violations], r.total[reads], r.total[decisive], r.faults, r.total[writes])
}
