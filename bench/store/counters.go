package main

import (
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/testserver"
)

// counters are what Redis says that it has done.
type counters struct {
	// commands includes those that scripts run.
	commands float64
	// networkReads counts read system calls. It is about the number of round trips.
	networkReads float64
	found        float64
	cpuSeconds   float64
}

// counted returns what Redis did while f ran.
func counted(t testserver.T, server *testserver.Redis, f func()) counters {
	before := info(t, server)
	f()
	after := info(t, server)
	change := func(name string) float64 {
		value, ok := after[name]
		if !ok {
			t.Fatalf("INFO has no %s", name)
		}
		return value - before[name]
	}
	return counters{
		commands:     change("total_commands_processed"),
		networkReads: change("total_reads_processed"),
		found:        change("keyspace_hits"),
		cpuSeconds:   change("used_cpu_sys") + change("used_cpu_user"),
	}
}

func info(t testserver.T, server *testserver.Redis) map[string]float64 {
	reply, err := server.Try("INFO", "stats", "cpu")
	check(t, err)
	fields := map[string]float64{}
	for line := range strings.FieldsSeq(reply.(string)) {
		name, text, _ := strings.Cut(line, ":")
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			fields[name] = value
		}
	}
	return fields
}
