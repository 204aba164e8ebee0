package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/larder-cache/larder/outbox"
)

// scriptVariables put this binary on the PATH as larder. With port 0 as its default
// address, a command that is given no other cannot reach a server of the developer's.
func scriptVariables(t *testing.T) []string {
	self, err := os.Executable()
	must(t, err)
	bin := t.TempDir()
	must(t, os.Symlink(self, filepath.Join(bin, "larder")))
	return []string{
		"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"), "RUN_AS_LARDER=1", "GORACE=atexit_sleep_ms=0",
		"LARDER_LISTEN=127.0.0.1:0", "LARDER_ADMIN=127.0.0.1:0",
	}
}

// TestScripts runs testdata/script. Each script has an origin at $ORIGIN (see scriptOrigin), and these commands:
//
//	exits N ARGS...       runs larder, which must end with that status
//	serve ARGS...         starts a gateway, and sets $GATEWAY (a URL), $GATEWAY_ADDRESS and $ADMIN
//	shutdown              interrupts it, and it must end with 0
//	finds PATH=LABEL...   asks it for each path, whose X-Cache must be that label
//	json                  the last output must be one JSON value and nothing else
func TestScripts(t *testing.T) {
	t.Parallel()
	variables := scriptVariables(t)
	repository, err := filepath.Abs("../..")
	must(t, err)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			origin := httptest.NewServer(http.HandlerFunc(scriptOrigin))
			env.Defer(origin.Close)
			env.Vars = append(append(env.Vars, variables...), "ORIGIN="+origin.URL)
			env.Values["gateway"] = new(exec.Cmd)
			env.Setenv("REPOSITORY", repository)
			return os.WriteFile(filepath.Join(env.WorkDir, "outbox.sql"), []byte(outbox.SQL()), 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": positive(scriptExits), "serve": positive(scriptServe), "shutdown": positive(scriptShutdown),
			"finds": positive(scriptFinds), "json": positive(scriptJSON),
		},
	})
}

func TestEveryCommandIsInAScriptWithGoodAndBadUse(t *testing.T) {
	names, err := filepath.Glob("testdata/script/*.txtar")
	must(t, err)
	var scripts []byte
	for _, name := range names {
		script, err := os.ReadFile(name)
		must(t, err)
		scripts = append(scripts, script...)
	}
	for _, command := range kong.Must(new(commands)).Model.Leaves(true) {
		for _, status := range []string{"0", "2"} {
			if line := "exits " + status + " " + command.Path(); !regexp.MustCompile(`(?m)^` + line + `\b`).Match(scripts) {
				t.Errorf("no script has %q", line)
			}
		}
	}
}

// scriptOrigin answers with the path, which is also the tag.
func scriptOrigin(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasPrefix(r.URL.Path, "/silent/"):
		io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	case r.URL.Path == "/gone":
		http.NotFound(w, r)
	default:
		taggedSite(w, r)
		fmt.Fprintln(w, r.URL.Path)
	}
}

func positive(command func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		command(ts, args)
	}
}

// scriptExits also checks what holds for every command. The scripts' secret is hunter2.
func scriptExits(ts *testscript.TestScript, args []string) {
	status, err := 0, ts.Exec("larder", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	switch stdout, stderr := ts.ReadFile("stdout"), ts.ReadFile("stderr"); {
	case strconv.Itoa(status) != args[0]:
		ts.Fatalf("the exit status is %d", status)
	case strings.Contains(stdout+stderr, "hunter2"):
		ts.Fatalf("the output has a secret")
	case status != 0 && stderr == "" && stdout == "":
		ts.Fatalf("it failed without saying why")
	case status == 2 && (stdout != "" || !strings.HasPrefix(stderr, "larder: error: ") || strings.Count(stderr, "\n") != 1):
		ts.Fatalf("wrong usage must print one line, on standard error")
	}
}

func scriptServe(ts *testscript.TestScript, args []string) {
	self, err := os.Executable()
	ts.Check(err)
	cmd := ts.Value("gateway").(*exec.Cmd)
	cmd.Path, cmd.Dir = self, ts.MkAbs(".")
	cmd.Args = append([]string{"larder", "serve", "--listen=127.0.0.1:0", "--admin=127.0.0.1:0"}, args...)
	for _, name := range []string{"RUN_AS_LARDER", "GORACE", "ORIGIN", "LARDER_ADMIN_TOKEN"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	stderr, err := cmd.StderrPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	ts.Defer(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // both fail after a shutdown
	serving := regexp.MustCompile(`msg=serving url=(\S+) .*admin=(\S+)`)
	for log := bufio.NewScanner(stderr); log.Scan(); {
		ts.Logf("%s", log.Text())
		if found := serving.FindStringSubmatch(log.Text()); found != nil {
			ts.Setenv("GATEWAY", found[1])
			ts.Setenv("GATEWAY_ADDRESS", strings.TrimPrefix(found[1], "http://"))
			ts.Setenv("ADMIN", strings.TrimPrefix(found[2], "http://"))
			return
		}
	}
	ts.Fatalf("the gateway did not start")
}

func scriptShutdown(ts *testscript.TestScript, _ []string) {
	cmd := ts.Value("gateway").(*exec.Cmd)
	ts.Check(cmd.Process.Signal(os.Interrupt))
	ts.Check(cmd.Wait())
}

func scriptFinds(ts *testscript.TestScript, pairs []string) {
	for _, pair := range pairs {
		end := strings.LastIndex(pair, "=")
		path, want := pair[:end], pair[end+1:]
		response, err := http.Get(ts.Getenv("GATEWAY") + path)
		ts.Check(err)
		_, err = io.Copy(io.Discard, response.Body)
		ts.Check(errors.Join(err, response.Body.Close()))
		if got := response.Header.Get("X-Cache"); got != want {
			ts.Fatalf("%s: got %s; want %s", path, got, want)
		}
	}
}

func scriptJSON(ts *testscript.TestScript, _ []string) {
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), new(any)))
}
