//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/testserver"
)

// settings are a part of the gateway's file, which is written as JSON.
type settings = map[string]any

// ruleSettings has the fields that the cases use. Every rule's policy is larder.Long.
func ruleSettings(rules []httpcache.Rule) []settings {
	written := []settings{}
	for _, rule := range rules {
		s := settings{"path": rule.Path, "policy": "long", "esi": rule.ESI}
		if rule.Scope != "" {
			s["scope"] = rule.Scope
		}
		if rule.Tags != nil {
			s["tags"] = rule.Tags
		}
		written = append(written, s)
	}
	return written
}

func (t *trial) file(content []byte) string {
	path := filepath.Join(tempDir(t), "file")
	t.check(os.WriteFile(path, content, 0o600))
	return path
}

// configFile starts the origin, and returns the path of a file that names it.
func (t *trial) configFile(origin http.Handler, s settings) string {
	server := httptest.NewServer(origin)
	t.Cleanup(server.Close)
	s["origin"] = server.URL
	return t.file(must(json.MarshalIndent(s, "", " ")))
}

// command keeps the user's LARDER_ variables from choosing another store or gateway.
func (t *trial) command(args ...string) *exec.Cmd {
	cmd := exec.Command(t.rig.larder(), args...)
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "LARDER_") || strings.HasPrefix(v, "OTEL_") })
	return cmd
}

// A gateway is a running larder serve.
type gateway struct {
	*trial
	addr, admin string
	cmd         *exec.Cmd
	process     *testserver.Process
	logPipe     *os.File
	log         *bufio.Scanner
}

func (t *trial) serve(origin http.Handler, s settings) *gateway {
	return t.serveFile(t.configFile(origin, s))
}

func (t *trial) serveFile(config string) *gateway {
	g := &gateway{trial: t, addr: "127.0.0.1:" + testserver.Port(t), admin: "127.0.0.1:" + testserver.Port(t)}
	g.cmd = t.command("serve", "--config", config, "--listen", g.addr, "--admin", g.admin)
	read, write, err := os.Pipe()
	t.check(err)
	t.Cleanup(func() { read.Close() })
	g.cmd.Stderr, g.logPipe, g.log = write, read, bufio.NewScanner(read)
	g.process = testserver.StartProcess(t, g.cmd)
	write.Close()
	g.awaitLog("msg=serving")
	return g
}

func (g *gateway) awaitLog(text string) {
	g.check(g.logPipe.SetReadDeadline(time.Now().Add(time.Minute)))
	last := ""
	for g.log.Scan() {
		if last = g.log.Text(); strings.Contains(last, text) {
			return
		}
	}
	g.Fatalf("the gateway did not log %s; its last line is %q", text, last)
}

// ignoreLog keeps a full pipe from stopping the gateway.
func (g *gateway) ignoreLog() *gateway {
	g.check(g.logPipe.SetReadDeadline(time.Time{}))
	go func() {
		for g.log.Scan() {
		}
	}()
	return g
}

// front sends the requests for every host to the gateway.
func (g *gateway) front() front {
	transport := &http.Transport{DisableCompression: true, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, g.addr)
	}}
	g.Cleanup(transport.CloseIdleConnections)
	return g.ignoreLog().client(transport)
}
