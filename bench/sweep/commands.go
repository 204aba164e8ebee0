//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

func commandTable() table {
	return table{"Commands", []string{"larder"}, []row{
		{"version", 1, flat, func(t *trial, _ int) func() { return t.printing("larder", "version") }, nil},
		{"start-up, rules", 300, linear, func(t *trial, n int) func() { return startUp(t, withSections(n)) }, nil},
		{"start-up, rules with ESI", 100, linear, func(t *trial, n int) func() { return startUp(t, withESISections(n)) }, nil},
		{"start-up, GraphQL types", 500, linear, func(t *trial, n int) func() { return startUp(t, withTypes(n).settings(t)) }, nil},
		{"SIGHUP, rules", 300, linear, hangUp, nil},
		{"check, rules", 300, linear, checkFile, nil},
		{"invalidate, tags", 1000, linear, invalidateByAdmin, nil},
		{"invalidate --store, tags", 1000, linear, invalidateInStore, nil},
		{"explain, rules", 100, linear, explainURL, nil},
		{"stats, routes", 100, linear, showStats, nil},
		{"warm, pages", 300, linear, warmPages, nil},
		{"export, pages", 100, linear, exportPages, nil},
	}}
}

// printing returns work that runs a command, which must succeed and print the text.
func (t *trial) printing(text string, args ...string) func() {
	return func() {
		if out, err := t.command(args...).CombinedOutput(); err != nil || !strings.Contains(string(out), text) {
			t.Fatalf("larder %s did not print %q (%v): %.500s", args[0], text, err, out)
		}
	}
}

func withSections(n int) settings { return settings{"rules": ruleSettings(sections(n))} }

func withESISections(n int) settings {
	rules := sections(n)
	for i := range rules {
		rules[i].ESI = true
	}
	return settings{"rules": ruleSettings(rules)}
}

func startUp(t *trial, s settings) func() {
	config := t.configFile(withBody(1), s)
	return func() {
		g := t.serveFile(config)
		t.untimed(g.process.Kill)
	}
}

func hangUp(t *trial, n int) func() {
	g := t.serve(withBody(1), withSections(n))
	return func() {
		t.check(g.cmd.Process.Signal(syscall.SIGHUP))
		g.awaitLog("msg=reloaded")
	}
}

func checkFile(t *trial, n int) func() {
	return t.printing(fmt.Sprintf("/section%d/", n-1), "check", t.configFile(withBody(1), withSections(n)))
}

// invalidating checks that the command, given n tags, removes a page with the last.
func invalidating(g *gateway, n int, flags ...string) func() {
	ask, r := g.front(), get(fmt.Sprint("/section0/", n-1))
	invalidate := g.printing("invalidated", append(append([]string{"invalidate"}, flags...), numbered("page:%d", n)...)...)
	ask(r)
	return func() {
		invalidate()
		g.want("X-Cache", ask(r).header.Get("X-Cache"), "MISS")
	}
}

func invalidateByAdmin(t *trial, n int) func() {
	g := t.serve(withBody(1), withSections(1))
	return invalidating(g, n, "--admin", g.admin)
}

func invalidateInStore(t *trial, n int) func() {
	s := withSections(1)
	s["store"] = t.rig.redis().URL
	return invalidating(t.serve(withBody(1), s), n, "--store", t.rig.redis().URL)
}

func (t *trial) visited(routes int) *gateway {
	g := t.serve(withBody(1), withSections(routes))
	t.visit(g.front(), routes)
	return g
}

func explainURL(t *trial, n int) func() {
	return t.printing("HIT", "explain", "-H", "Accept:", "--admin", t.visited(n).admin, fmt.Sprintf("%s/section%d/1", site, n-1))
}

func showStats(t *trial, n int) func() {
	return t.printing("/section", "stats", "--admin", t.visited(n).admin)
}

func (t *trial) list(format string, n int) string {
	return t.file([]byte(strings.Join(numbered(site+format, n), "\n")))
}

func warmPages(t *trial, n int) func() {
	g, next := t.serve(withBody(1), withSections(1)).ignoreLog(), counter()
	return func() {
		list := t.list(fmt.Sprintf("/section0/%d-%%d", next()), n)
		t.printing(fmt.Sprint(n, " fetched"), "warm", "--gateway", "http://"+g.addr, list)()
	}
}

func exportPages(t *trial, n int) func() {
	g, list := t.serve(withBody(1), withSections(1)).ignoreLog(), t.list("/section0/%d", n)
	return func() {
		out := tempDir(t)
		t.printing(fmt.Sprint(n, " written"), "export", "--gateway", "http://"+g.addr, "--out", out, list)()
		page, err := os.ReadFile(filepath.Join(out, "section0", fmt.Sprint(n-1)))
		t.check(err)
		t.want("whether the last page is whole", json.Valid(page), true)
	}
}
