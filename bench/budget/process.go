package main

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/larder-cache/larder/bench/internal/checkout"
	"github.com/larder-cache/larder/internal/testserver"
)

// startNodes runs each node's command line, and returns once all of them listen.
func startNodes(t testserver.T, prepare func(addr, dir string) (argv []string)) (addrs []string) {
	for range *nodes {
		addr, dir := "127.0.0.1:"+testserver.Port(t), tempDir(t)
		argv := prepare(addr, dir)
		output, err := os.Create(filepath.Join(dir, "log"))
		check(t, err)
		t.Cleanup(func() { output.Close() })
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Stdout, cmd.Stderr = output, output
		// A LARDER_ setting left in the shell must not change what is measured.
		cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LARDER_") })
		process := testserver.StartProcess(t, cmd)
		testserver.Await(t, argv[0], func() error {
			if process.Exited() {
				logged, _ := os.ReadFile(output.Name()) // The exit is the error, with or without a log.
				t.Fatalf("%s exited:\n%s", argv[0], logged)
			}
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return err
			}
			return conn.Close()
		})
		addrs = append(addrs, addr)
	}
	return addrs
}

func installed(t testserver.T, program string) string {
	// Debian puts servers in /usr/sbin, which only root has in PATH.
	for _, candidate := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not installed. On Debian or Ubuntu: sudo apt-get install varnish nginx-light", program)
	return ""
}

func buildLarder(t testserver.T) string {
	path := filepath.Join(tempDir(t), "larder")
	check(t, checkout.BuildLarder(context.Background(), path))
	return path
}

func tempDir(t testserver.T) string {
	dir, err := os.MkdirTemp("", "larder-budget-")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) }) // What is left is only litter.
	// Under root, nginx's workers are another user.
	check(t, os.Chmod(dir, 0o755))
	return dir
}

func writeFile(t testserver.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}
