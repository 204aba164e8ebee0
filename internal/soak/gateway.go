//go:build linux

package main

import (
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"text/template"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
)

const (
	webhookSecret = "only-for-the-soak"
	clientTimeout = time.Second
)

//go:embed larder.yaml
var fileText string

var fileTemplate = template.Must(template.New("").Parse(fileText))

func isPerUser(generation int) bool { return generation%2 == 0 }

func configuration(generation int) string {
	values := map[string]any{"Generation": generation, "Scope": "public", "Timeout": clientTimeout, "Secret": webhookSecret}
	if isPerUser(generation) {
		values["Scope"] = "user"
	}
	var text strings.Builder
	_ = fileTemplate.Execute(&text, values) // a failure leaves a file that the gateway refuses
	return text.String()
}

// A gateway is a running larder serve.
type gateway struct {
	name, address, url, admin string
	file, log                 string
	cmd                       *exec.Cmd
	process                   *testserver.Process

	// generation numbers the good files. Only reloads use it.
	generation int
	// perUserSince is the generation, if that is known to be in force and has /changing/ per user, or else zero.
	perUserSince atomic.Int64
	samples      []sample
}

func build(t testserver.T, dir string) (binary string) {
	binary = filepath.Join(dir, "larder")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", binary, "github.com/larder-cache/larder/cmd/larder").CombinedOutput(); err != nil {
		t.Fatalf("building the gateway: %v\n%s", err, out)
	}
	return binary
}

// startGateway gives it no variables but these, so that it cannot take a store or an origin from the user's own.
func startGateway(t testserver.T, binary, dir, name string, variables ...string) *gateway {
	address, admin := "127.0.0.1:"+testserver.Port(t), "127.0.0.1:"+testserver.Port(t)
	g := &gateway{
		name: name, address: address, url: "http://" + address, admin: "http://" + admin,
		file: filepath.Join(dir, name+".yaml"), log: filepath.Join(dir, name+".log"), generation: 1,
	}
	log, err := os.Create(g.log)
	if err = errors.Join(err, g.write(configuration(g.generation)), os.WriteFile(filepath.Join(dir, "schema.graphql"), []byte(schema), 0o600)); err != nil {
		t.Fatalf("%v", err)
	}
	defer log.Close()
	g.cmd = exec.Command(binary, "serve", "--config", g.file, "--listen", address, "--admin", admin)
	g.cmd.Env, g.cmd.Stdout, g.cmd.Stderr = append([]string{"GODEBUG=gctrace=1"}, variables...), log, log
	g.process = testserver.StartProcess(t, g.cmd)
	testserver.Await(t, name, func() error {
		if g.process.Exited() {
			t.Fatalf("%s exited:\n%s", name, g.logged())
		}
		return g.checkGeneration()
	})
	return g
}

func (g *gateway) write(file string) error { return os.WriteFile(g.file, []byte(file), 0o600) }

func (g *gateway) logged() string {
	text, _ := os.ReadFile(g.log) // what cannot be read holds nothing that is looked for
	return string(text)
}

func (g *gateway) get(path string) (string, error) {
	return call(http.MethodGet, g.admin+path, "", nil)
}

// stop reports a gateway that has crashed, has recovered from a panic, or does not drain.
func (g *gateway) stop() error {
	_ = g.cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
	err := eventually(func() error {
		if !g.process.Exited() {
			return errors.New("it is still running after SIGTERM")
		}
		return nil
	})
	log := g.logged()
	if at := strings.Index(log, "panic"); at >= 0 {
		return fmt.Errorf("%s logged: %.3000s", g.name, log[at:])
	}
	if err != nil || !g.process.Succeeded() {
		return errors.Join(err, fmt.Errorf("%s did not end well:\n%s", g.name, log[max(0, len(log)-3000):]))
	}
	return nil
}
