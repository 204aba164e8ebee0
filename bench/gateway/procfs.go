//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// clockTick is the unit of CPU time in /proc (USER_HZ), whatever the kernel's own tick.
const clockTick = 10 * time.Millisecond

type processStat struct {
	parent int
	cpu    time.Duration // of all its threads, and of the children it has reaped
}

// cpuTime is the user and system time of pid and its descendants: Varnish and
// nginx do their work in child processes.
func cpuTime(pid int) (time.Duration, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return 0, err
	}
	stats := map[int]processStat{}
	for _, entry := range entries {
		id, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		line, err := os.ReadFile(filepath.Join("/proc", entry.Name(), "stat"))
		if err != nil {
			continue // It exited after the listing.
		}
		if stats[id], err = parseStat(string(line)); err != nil {
			return 0, err
		}
	}
	if _, running := stats[pid]; !running {
		return 0, errors.New("the process has exited")
	}
	return treeCPU(stats, pid), nil
}

func treeCPU(stats map[int]processStat, root int) time.Duration {
	total := stats[root].cpu
	for id, stat := range stats {
		if stat.parent == root {
			total += treeCPU(stats, id)
		}
	}
	return total
}

func parseStat(line string) (processStat, error) {
	// Fields are counted from after the command name, which may itself hold
	// spaces and parentheses.
	const parentField, utimeField, cstimeField = 1, 11, 14
	fields := strings.Fields(line[strings.LastIndexByte(line, ')')+1:])
	if len(fields) <= cstimeField {
		return processStat{}, fmt.Errorf("short line in /proc: %q", line)
	}
	parent, err := strconv.Atoi(fields[parentField])
	if err != nil {
		return processStat{}, err
	}
	stat := processStat{parent: parent}
	for _, field := range fields[utimeField : cstimeField+1] {
		ticks, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return processStat{}, err
		}
		stat.cpu += time.Duration(ticks) * clockTick
	}
	return stat, nil
}

func peakRSS(pid int) (int64, error) {
	value, err := procValue(fmt.Sprintf("/proc/%d/status", pid), "VmHWM")
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(strings.TrimSuffix(value, " kB"), 10, 64)
	return n * kib, err
}

// pickCores takes the first and last core this process may use, because
// neighbouring numbers are often two threads of one physical core.
func pickCores() (server, load int, err error) {
	list, err := procValue("/proc/self/status", "Cpus_allowed_list")
	if err != nil {
		return 0, 0, err
	}
	bounds := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '-' })
	if len(bounds) < 2 {
		return 0, 0, errors.New("two cores are needed, one for the server and one for the load")
	}
	server, firstErr := strconv.Atoi(bounds[0])
	load, lastErr := strconv.Atoi(bounds[len(bounds)-1])
	return server, load, errors.Join(firstErr, lastErr)
}

// procValue reads a file of "key: value" lines.
func procValue(path, key string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("no %s in %s", key, path)
}
