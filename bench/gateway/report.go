//go:build linux

package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/larder-cache/larder/bench/internal/stat"
)

const throughputHeader = `
| scenario | server | requests/s | slowest to fastest round | p99 (ms) | CPU (µs/request) | core busy | Larder's rate ÷ this |
|---|---|--:|--:|--:|--:|--:|--:|
`

func describeSetup(ctx context.Context, r *rig) string {
	cpu, err := procValue("/proc/cpuinfo", "model name")
	if err != nil {
		cpu = runtime.GOARCH // ARM kernels give no model name.
	}
	versions := []string{runtime.Version()}
	for _, p := range neededPrograms(r.options) {
		if p.versionFlag != "" {
			versions = append(versions, p.name+" "+p.version(ctx))
		}
	}
	setup := fmt.Sprintf("%s, %d cores; %s.\n", cpu, runtime.NumCPU(), strings.Join(versions, ", "))
	if len(r.scenarios) == 0 {
		return setup
	}
	files := "on tmpfs"
	if !r.onTmpfs {
		files = "on disk for want of a usable tmpfs, which may slow Varnish and nginx"
	}
	return setup + fmt.Sprintf("Medians of %d rounds of %v; %d connections unless a scenario has its own (%d streams each over HTTP/2); caches of %d MiB; files %s.\n"+
		"Where the server's core is not fully busy, the load generator is the limit: compare CPU per request.\n",
		r.rounds, r.duration, connections, streamsPerConnection, r.budget/mib, files)
}

func (c *contender) each(figure func(round) float64) []float64 {
	figures := make([]float64, len(c.rounds))
	for i, r := range c.rounds {
		figures[i] = figure(r)
	}
	return figures
}

func throughputRows(sc scenario, contenders []*contender) string {
	larder := slices.IndexFunc(contenders, func(c *contender) bool { return c.name == larderName || c.name == middlewareName })
	var rows []byte
	for i, c := range contenders {
		rates := c.each(round.rate)
		title, ratio := "", ""
		if i == 0 {
			title = sc.title
		}
		if larder >= 0 && i != larder {
			ratio = fmt.Sprintf("%.2f", stat.Median(contenders[larder].each(round.rate))/stat.Median(rates))
		}
		rows = fmt.Appendf(rows, "| %s | %s | %.0f | %.0f to %.0f | %.2f | %.1f | %.0f%% | %s |\n",
			title, c.name, stat.Median(rates), slices.Min(rates), slices.Max(rates),
			stat.Median(c.each(round.p99Millis)), stat.Median(c.each(round.cpuMicros)), 100*stat.Median(c.each(round.busy)), ratio)
	}
	return string(rows)
}

func memoryHeader(budget int64) string {
	return fmt.Sprintf(`
Larder with a budget of %d MiB, after %d times that in distinct bodies over %d connections:

| bodies | count | peak RSS (MiB) | limit (MiB) | within the limit |
|---|--:|--:|--:|---|
`, budget/mib, budgetsPushed, connections)
}

func memoryRow(mix bodyMix, result memoryResult, budget int64) string {
	verdict := "yes"
	if result.peakRSS > rssLimit(budget) {
		verdict = "**no**"
	}
	return fmt.Sprintf("| %s | %d | %.1f | %.1f | %s |\n",
		mix.title, result.bodies, float64(result.peakRSS)/mib, float64(rssLimit(budget))/mib, verdict)
}
