//go:build linux

package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A cost is in nanoseconds and bytes. The CPU time is that of this process and of
// all that it has started, such as stores and gateways; the bytes are only its own.
type cost struct{ wall, cpu, bytes float64 }

func (c *cost) add(more cost) {
	*c = cost{c.wall + more.wall, c.cpu + more.cpu, c.bytes + more.bytes}
}

func (c cost) dividedBy(n int) cost {
	return cost{c.wall / float64(n), c.cpu / float64(n), c.bytes / float64(n)}
}

// A meter holds the readings at the start of some work.
type meter struct {
	others map[int]int64
	bytes  uint64
	cpu    int64
	began  time.Time
}

// startMeter takes the costly readings first, and stop takes them last, so that they are not counted.
func startMeter() meter {
	return meter{descendantsCPU(), allocated(), ownCPU(), time.Now()}
}

func (m meter) stop() cost {
	wall, cpu, bytes := time.Since(m.began), ownCPU()-m.cpu, allocated()-m.bytes
	for pid, now := range descendantsCPU() {
		cpu += now - m.others[pid]
	}
	return cost{float64(wall), float64(cpu), float64(bytes)}
}

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

// ownCPU includes the commands that have ended.
func ownCPU() int64 {
	var ended unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &ended) // fails only for bad arguments
	own, _ := processCPU(os.Getpid())
	return own + ended.Utime.Nano() + ended.Stime.Nano()
}

// processCPU reads the clock of clock_getcpuclockid(3), since /proc counts in steps of 10 ms.
func processCPU(pid int) (nanoseconds int64, running bool) {
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &t)
	return t.Nano(), err == nil
}

func descendantsCPU() map[int]int64 {
	times := map[int]int64{}
	for pids := childrenOf(os.Getpid()); len(pids) > 0; pids = pids[1:] {
		if cpu, running := processCPU(pids[0]); running {
			times[pids[0]] = cpu
			pids = append(pids, childrenOf(pids[0])...)
		}
	}
	return times
}

func childrenOf(parent int) (pids []int) {
	for _, path := range must(filepath.Glob("/proc/" + strconv.Itoa(parent) + "/task/*/children")) {
		list, _ := os.ReadFile(path) // The thread may have ended.
		for pid := range strings.FieldsSeq(string(list)) {
			pids = append(pids, must(strconv.Atoi(pid)))
		}
	}
	return pids
}
