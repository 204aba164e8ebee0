//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
)

func main() {
	obey(ordersVariable, runNode)

	r := run{pace: fullPace}
	flag.Uint64Var(&r.seed, "seed", uint64(rand.Uint32()), "seed of the schedule")
	gentle := flag.Bool("gentle", false, "work at the short run's pace, for a busy machine")
	onlyFault := flag.String("fault", "", "inject only the fault of this `name` in the report")
	onlyStore := flag.String("store", "", "use only the store of this `name` in the report")
	wantReads := flag.Int64("reads", 10_000_000, "repeat faults until this many reads have been made")
	flag.Parse()
	if *gentle {
		r.pace = gentlePace
	}

	if err := r.all(*onlyStore, *onlyFault, *wantReads); err != nil {
		fmt.Fprintf(os.Stderr, "history: seed %d: %v\n", r.seed, err)
		os.Exit(1)
	}
}

func (r *run) all(onlyStore, onlyFault string, wantReads int64) error {
	var stages []stage
	var faults int64
	for _, s := range allStages {
		s.faults = slices.DeleteFunc(slices.Clone(s.faults), func(f fault) bool { return onlyFault != "" && onlyFault != f.name })
		if len(s.faults) > 0 && (onlyStore == "" || onlyStore == s.name) {
			stages = append(stages, s)
			faults += int64(len(s.faults))
		}
	}
	if len(stages) == 0 {
		return errors.New("no such store with such a fault")
	}

	start := time.Now()
	fmt.Println("seed", r.seed)
	r.report = newReport(os.Stdout)
	var failures []error
	for _, s := range stages {
		// A fast store's surplus counts for the slower ones after it.
		share := (wantReads - r.report.total[reads]) * int64(len(s.faults)) / faults
		faults -= int64(len(s.faults))
		if err := testserver.Run(func(t testserver.T) { r.stage(t, s, share) }); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
	}
	failures = append(failures, r.report.finish())
	fmt.Println("took", time.Since(start).Round(time.Second))
	return errors.Join(failures...)
}
