package main

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestMain lets the test binary stand in for the real one, which saves building that.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_LARDER") != "" {
		main()
		return
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// command takes a line as a shell would: variables, then arguments. Ports are free ones unless it says otherwise.
func command(t *testing.T, line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	t.Cleanup(cancel)
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "LARDER_") })
	cmd.Env = append(cmd.Env, "RUN_AS_LARDER=1", "GORACE=atexit_sleep_ms=0", "LARDER_LISTEN=127.0.0.1:0", "LARDER_ADMIN=127.0.0.1:0")
	for word := range strings.FieldsSeq(line) {
		if strings.HasPrefix(word, "LARDER_") {
			cmd.Env = append(cmd.Env, word)
		} else {
			cmd.Args = append(cmd.Args, word)
		}
	}
	return cmd
}

func run(t *testing.T, line string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errs strings.Builder
	cmd := command(t, line)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// A server is a running `larder serve`.
type server struct {
	*exec.Cmd
	t          *testing.T
	log        *bufio.Scanner
	url, admin string
}

func launch(t *testing.T, line string) *server {
	t.Helper()
	s := &server{Cmd: command(t, "serve "+line), t: t}
	stderr, err := s.StderrPipe()
	must(t, err)
	must(t, s.Start())
	t.Cleanup(func() { _ = s.Wait() }) // the end of the test's context kills it
	s.log = bufio.NewScanner(stderr)
	return s
}

func serve(t *testing.T, line string) *server {
	t.Helper()
	s := launch(t, line)
	found := s.awaitLog(`msg=serving url=(\S+) .*admin=(\S+)`)
	s.url, s.admin = found[1], found[2]
	return s
}

func (s *server) awaitLog(pattern string) []string {
	s.t.Helper()
	var lines []string
	for wanted := regexp.MustCompile(pattern); s.log.Scan(); lines = append(lines, s.log.Text()) {
		if found := wanted.FindStringSubmatch(s.log.Text()); found != nil {
			return found
		}
	}
	s.t.Fatalf("the log ended without %q:\n%s", pattern, strings.Join(lines, "\n"))
	return nil
}

func (s *server) memoryBudget(token string) int64 {
	var stats struct {
		Budget int64 `json:"memory_budget"`
	}
	must(s.t, json.NewDecoder(get(s.t, s.admin+"/v1/stats", token).Body).Decode(&stats))
	return stats.Budget
}

func get(t *testing.T, url, token string) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), "GET", url, nil)
	must(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func serveOrigin(t *testing.T, handler http.HandlerFunc) string {
	origin := httptest.NewServer(handler)
	t.Cleanup(origin.Close)
	return origin.URL
}

func TestFlagBeatsVariableBeatsDefault(t *testing.T) {
	origin := "LARDER_ORIGIN=" + serveOrigin(t, http.NotFound) + " LARDER_ADMIN_TOKEN=from-variable "
	for line, want := range map[string]int64{
		"":                                   256 << 20,
		"LARDER_MEMORY=64MiB":                64 << 20,
		"LARDER_MEMORY=64MiB --memory 32MiB": 32 << 20,
		"LARDER_MEMORY=lots --memory=1.5GB":  1.5e9,
		"LARDER_MEMORY= LARDER_IDLE_TIMEOUT= LARDER_PRESERVE_HOST= LARDER_LOG_LEVEL= LARDER_TRUSTED_PROXIES=": 256 << 20,
	} {
		if got := serve(t, origin+line).memoryBudget("from-variable"); got != want {
			t.Errorf("%q: the budget is %d; want %d", line, got, want)
		}
	}
	s := serve(t, origin+"--admin-token from-flag")
	for token, want := range map[string]int{"from-flag": 200, "from-variable": 401} {
		if got := get(t, s.admin+"/v1/stats", token).StatusCode; got != want {
			t.Errorf("the token %s gets %d; want %d", token, got, want)
		}
	}
}

func TestEveryFlagHasAVariableAndIsInTheManual(t *testing.T) {
	help, _, _ := run(t, "serve --help")
	manual, err := os.ReadFile("../../docs/configuration.md")
	must(t, err)
	flags := regexp.MustCompile(`(?m)^ {6}--([a-z-]+)`).FindAllStringSubmatch(help, -1)
	if len(flags) == 0 {
		t.Fatalf("no flags in %s", help)
	}
	for _, flag := range flags {
		variable := "LARDER_" + strings.ToUpper(strings.ReplaceAll(flag[1], "-", "_"))
		if !strings.Contains(help, "($"+variable+")") {
			t.Errorf("the help does not name %s", variable)
		}
		if row := "| `--" + flag[1] + "` | `" + variable + "` |"; !strings.Contains(string(manual), row) {
			t.Errorf("docs/configuration.md has no row %s", row)
		}
	}
}
