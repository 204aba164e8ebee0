package main

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// inFolderWithConfig makes larder.yaml a file in the working directory.
func inFolderWithConfig(t *testing.T, content string) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("larder.yaml", []byte(content), 0o600))
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	inFolderWithConfig(t, "origin: "+serveOrigin(t, http.NotFound)+"\nmemory: 16MiB\nlisten: ${NOT_SET}\n")
	for line, want := range map[string]int64{
		"--config larder.yaml":                                    16 << 20,
		"LARDER_CONFIG=larder.yaml LARDER_MEMORY=":                16 << 20,
		"LARDER_CONFIG=other.yaml --config larder.yaml":           16 << 20,
		"--config larder.yaml LARDER_MEMORY=64MiB":                64 << 20,
		"--config larder.yaml LARDER_MEMORY=64MiB --memory 32MiB": 32 << 20,
		"--config larder.yaml --memory 256MiB":                    256 << 20,
	} {
		if got := serve(t, line).memoryBudget(""); got != want {
			t.Errorf("%q: the budget is %d; want %d", line, got, want)
		}
	}
}

func TestWarningStopsNeitherCheckNorServe(t *testing.T) {
	inFolderWithConfig(t, "rules:\n  - {path: /, max_age: 1m}\n  - {path: /a, max_age: 1h}\n")
	origin := "LARDER_ORIGIN=" + serveOrigin(t, http.NotFound)
	stdout, stderr, status := run(t, origin+" check larder.yaml")
	if status != 0 || !strings.HasPrefix(stdout, "# larder.yaml: no errors\norigin: http://127.") || !strings.HasPrefix(stderr, "larder.yaml:3: warning: ") {
		t.Errorf("status %d, %q, %q", status, stdout, stderr)
	}
	s := launch(t, origin+" --config larder.yaml")
	s.awaitLog(`level=WARN .* at=larder.yaml:3$`)
	s.awaitLog(`msg=serving`)
}

func TestCheckOpensNeitherPortNorStore(t *testing.T) {
	taken := strings.TrimPrefix(serveOrigin(t, http.NotFound), "http://")
	inFolderWithConfig(t, "origin: http://shop.test\nstore: sqlite:cache.db\nlisten: "+taken)
	if _, stderr, status := run(t, "LARDER_LISTEN= check larder.yaml"); status != 0 || stderr != "" {
		t.Errorf("status %d, %q", status, stderr)
	}
	if files, _ := filepath.Glob("cache.db*"); files != nil {
		t.Errorf("check made %q", files)
	}
	if _, stderr, status := run(t, "LARDER_LISTEN= serve --config larder.yaml"); status != 1 || !strings.HasPrefix(stderr, "larder.yaml:3: error: listen: ") {
		t.Errorf("serve: status %d, %q", status, stderr)
	}
	if _, err := os.Stat("cache.db"); err != nil {
		t.Errorf("serve did not open the store: %v", err)
	}
}

func TestCheckMergesFlagsVariablesAndFile(t *testing.T) {
	inFolderWithConfig(t, "origin: http://shop.test\nname: file\ndeploy: file\nmemory: 16MiB\n")
	for _, line := range []string{"check larder.yaml --name flag --json", "check --json larder.yaml --name=flag", "check larder.yaml --json --name flag"} {
		stdout, stderr, status := run(t, line+" LARDER_NAME=variable LARDER_DEPLOY=variable LARDER_ADMIN_TOKEN=hunter2")
		var got map[string]any
		if err := json.Unmarshal([]byte(stdout), &got); err != nil || status != 0 {
			t.Fatalf("%q: status %d, %v, %s", line, status, err, stderr)
		}
		for key, want := range map[string]string{"name": "flag", "deploy": "variable", "memory": "16MiB", "idle_timeout": "2m", "admin_token": "***"} {
			if got[key] != want {
				t.Errorf("%q: %s is %v; want %s", line, key, got[key], want)
			}
		}
	}
}
