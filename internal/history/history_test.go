//go:build linux

package main

import (
	"flag"
	"strings"
	"testing"
)

var seed = flag.Uint64("seed", 1, "seed of the short run's schedule")

func TestMain(m *testing.M) {
	obey(ordersVariable, runNode)
	obey(coldVariable, readCold)
	m.Run()
}

// SQLite is left to the long run, because the race detector makes it too slow to read from.
func TestShortRun(t *testing.T) {
	var rows strings.Builder
	r := run{seed: *seed, pace: gentlePace, report: newReport(&rows)}
	for _, s := range []stage{
		{name: "redis-trimmed", start: startRedis, trimmed: true, faults: []fault{longPause, fallBehind, rollBack, flushUnheard}},
		{name: "sentinel", start: startSentinel, faults: []fault{failOver}},
		{name: "postgres", start: startPostgres, faults: []fault{restartStore, killNode}},
	} {
		t.Run(s.name, func(t *testing.T) { r.stage(t, s, 0) })
	}
	if r.report.total[reads] == 0 && !t.Failed() {
		t.Skip("no stage was run")
	}
	if err := r.report.finish(); err != nil {
		t.Error(err)
	}
	t.Logf("seed %d\n%s", r.seed, &rows)
	t.Log("MEASURED", r.report.summary())
}
