//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// A program is something that has to be installed for the benchmark to run.
type program struct {
	name          string
	debianPackage string
	versionFlag   string
}

var (
	tasksetProgram = program{"taskset", "util-linux", ""}
	varnishProgram = program{"varnishd", "varnish", "-V"}
	nginxProgram   = program{"nginx", "nginx", "-v"}
	wrkProgram     = program{"wrk", "wrk", "-v"}
	h2loadProgram  = program{"h2load", "nghttp2-client", "--version"}
	nodeProgram    = program{"node", "nodejs", "--version"}
)

// path is empty when the program is not installed.
func (p program) path() string {
	// Debian puts servers in /usr/sbin, which only root has in PATH.
	for _, candidate := range []string{p.name, "/usr/sbin/" + p.name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)

func (p program) version(ctx context.Context) string {
	// The exit status says nothing: wrk fails after printing its version.
	out, _ := exec.CommandContext(ctx, p.path(), p.versionFlag).CombinedOutput()
	if v := versionNumber.Find(out); v != nil {
		return string(v)
	}
	return "(unknown version)"
}

func neededPrograms(o options) []program {
	needed := []program{tasksetProgram}
	if o.includes(varnishName) {
		needed = append(needed, varnishProgram)
	}
	if o.includes(nginxName) {
		needed = append(needed, nginxProgram)
	}
	if slices.ContainsFunc(o.scenarios, func(sc scenario) bool { return !sc.http2 }) {
		needed = append(needed, wrkProgram)
	}
	if slices.ContainsFunc(o.scenarios, func(sc scenario) bool { return sc.http2 }) {
		needed = append(needed, h2loadProgram)
	}
	if o.hasGraphQL() {
		needed = append(needed, nodeProgram)
	}
	return needed
}

func requirePrograms(o options) error {
	var names, packages []string
	for _, p := range neededPrograms(o) {
		if p.path() == "" {
			names = append(names, p.name)
			packages = append(packages, p.debianPackage)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("not installed: %s. On Debian or Ubuntu: sudo apt-get install %s",
		strings.Join(names, ", "), strings.Join(packages, " "))
}
