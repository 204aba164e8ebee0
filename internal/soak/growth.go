//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder"
)

// shortestTrend leaves the first quarter of a run long enough for memory to fill.
const shortestTrend = 2 * time.Minute

// A gauge has grown if it has gained more than a twentieth, and its slack.
type gauge struct {
	name  string
	slack float64
}

var gauges = [...]gauge{{"resident MiB", 2}, {"live heap MiB", 1}, {"goroutines", 10}, {"descriptors", 10}}

// A sample has a value for each of the gauges.
type sample [len(gauges)]float64

func (r *run) sample(int, *rand.Rand) {
	for _, g := range r.gateways {
		var stats larder.Stats
		text, err := g.get("/v1/stats")
		if err == nil {
			err = json.Unmarshal([]byte(text), &stats)
		}
		if err = errors.Join(err, g.measure()); err != nil {
			r.failf("sampling %s: %w", g.name, err)
			return
		}
		if r.count("scrape"); stats.Bytes+stats.OverheadBytes+stats.InFlightBytes > stats.MemoryBudget*9/10 {
			r.count("memory full")
		}
		if stats.StoreHits > 0 {
			r.count("store hit")
		}
	}
}

func (g *gateway) measure() error {
	proc := fmt.Sprint("/proc/", g.cmd.Process.Pid)
	status, statusErr := os.ReadFile(proc + "/status")
	descriptors, descriptorsErr := os.ReadDir(proc + "/fd")
	metrics, metricsErr := g.get("/metrics")
	// Not VmRSS, which also counts the pages of the binary as they are first used.
	resident, residentErr := valueOf(string(status), "RssAnon:")
	goroutines, goroutinesErr := valueOf(metrics, "go_goroutines")
	g.samples = append(g.samples, sample{resident / (1 << 10), g.liveHeap(), goroutines, float64(len(descriptors))})
	return errors.Join(statusErr, descriptorsErr, metricsErr, residentErr, goroutinesErr)
}

// collection matches the heap's sizes in a line of GODEBUG=gctrace=1: before a collection, after it, and live.
var collection = regexp.MustCompile(`\d+->\d+->(\d+) MB`)

// liveHeap returns the whole MiB that the last collection found. The heap in /metrics includes garbage.
func (g *gateway) liveHeap() (live float64) {
	log := g.logged()
	if all := collection.FindAllStringSubmatch(log[max(0, len(log)-64<<10):], -1); all != nil {
		live, _ = strconv.ParseFloat(all[len(all)-1][1], 64)
	}
	return live
}

// valueOf returns the number after the name that starts a line.
func valueOf(text, name string) (float64, error) {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			return strconv.ParseFloat(words[1], 64)
		}
	}
	return 0, fmt.Errorf("there is no %s", name)
}

// judgeGrowth compares the last quarter of a run with the second. It takes medians, which a burst does not move.
func judgeGrowth(out io.Writer, name string, samples []sample) error {
	var grown []error
	fmt.Fprintf(out, "\n%-14s %8s %8s %8s %8s %8s\n", name, "warm-up", "2nd", "3rd", "4th", "peak")
	for i, gauge := range gauges {
		var medians [4]float64
		peak := 0.0
		for quarter := range medians {
			var values []float64
			for _, s := range samples[len(samples)*quarter/4 : len(samples)*(quarter+1)/4] {
				values = append(values, s[i])
			}
			if slices.Sort(values); len(values) == 0 || values[len(values)/2] == 0 {
				return fmt.Errorf("%s: %s was not measured", name, gauge.name)
			}
			medians[quarter], peak = values[len(values)/2], max(peak, slices.Max(values))
		}
		fmt.Fprintf(out, "%-14s %8.1f %8.1f %8.1f %8.1f %8.1f\n", gauge.name, medians[0], medians[1], medians[2], medians[3], peak)
		if medians[3] > medians[1]*1.05+gauge.slack {
			grown = append(grown, fmt.Errorf("%s: %s grew from %.1f to %.1f", name, gauge.name, medians[1], medians[3]))
		}
	}
	return errors.Join(grown...)
}
