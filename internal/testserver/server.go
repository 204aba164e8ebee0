package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// server is a program that listens on one port and keeps its files in one directory.
type server struct {
	// Addr is the host and port that it listens on.
	Addr string
	// Dir is its working directory.
	Dir string

	t            T
	port         string
	path         string
	args         []string
	unprivileged bool
	ping         func() error
	process      *Process
}

// newServer prepares a server, which is sent quit when t cleans up.
func newServer(t T, path string, quit os.Signal) *server {
	t.Helper()
	port := Port(t)
	// Not in t.TempDir, which another user cannot enter.
	dir, err := os.MkdirTemp("", "larder-"+filepath.Base(path)+"-")
	must(t, err)
	s := &server{Addr: loopback(port), Dir: dir, t: t, port: port, path: path}
	t.Cleanup(func() {
		if s.process != nil {
			s.process.stop(quit)
		}
		os.RemoveAll(dir)
	})
	return s
}

// Freeze stops the server with SIGSTOP. Its connections stay open and are not answered.
func (s *server) Freeze() { s.process.Freeze() }

// Thaw undoes Freeze.
func (s *server) Thaw() { s.process.Thaw() }

// Kill ends the server as a crash would.
func (s *server) Kill() { s.process.Kill() }

// Restart kills the server if it is running, and starts it on the same port and in
// the same directory. The arguments are added for this start only.
func (s *server) Restart(args ...string) {
	s.t.Helper()
	s.Kill()
	s.start(args...)
}

func (s *server) start(args ...string) {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.Dir, "log"))
	must(s.t, err)
	defer log.Close()
	cmd := s.command(s.path, slices.Concat(s.args, args)...)
	cmd.Stdout, cmd.Stderr = log, log
	s.process = spawn(s.t, cmd)

	Await(s.t, s.path, func() error {
		err := s.ping()
		if err == nil {
			return nil
		}
		exited := s.process.Exited()
		output, _ := os.ReadFile(log.Name())
		if exited {
			s.t.Fatalf("%s exited:\n%s", s.path, output)
		}
		return fmt.Errorf("%w\n%s", err, output)
	})
}

func (s *server) command(path string, args ...string) *exec.Cmd {
	s.t.Helper()
	cmd := exec.Command(path, args...)
	cmd.Dir = s.Dir
	if s.unprivileged {
		dropRoot(s.t, cmd)
	}
	return cmd
}

// write makes a file in the server's directory, which alone keeps other users out.
func (s *server) write(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.Dir, name)
	must(s.t, os.WriteFile(path, []byte(content), 0o644))
	must(s.t, os.Chmod(path, 0o644)) // whatever the umask
	return path
}

// find looks for a program on the PATH, and then in the last directory that matches the pattern.
func find(t T, name, pattern string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	paths, _ := filepath.Glob(filepath.Join(pattern, name))
	if len(paths) == 0 {
		missing(t, name)
	}
	return paths[len(paths)-1]
}
