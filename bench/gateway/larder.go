//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/larder-cache/larder/httpcache"
)

// Larder gets no tuning: its defaults are what is being measured.
func prepareLarder(at site) ([]string, error) { return larderCommand(at, "127.0.0.1:0") }

// prepareWatched has the admin API asked, until the server ends, as by an open dashboard and
// by a Prometheus that scrapes every second.
func prepareWatched(at site) ([]string, error) {
	admin, err := freeAddress()
	if err != nil {
		return nil, err
	}
	go func() {
		client := http.Client{Timeout: 10 * time.Second}
		for second, started := 0, false; ; second++ {
			time.Sleep(time.Second)
			paths := []string{"/metrics", "/v1/stats"}
			if second%5 == 0 {
				paths = append(paths, "/v1/survey")
			}
			for _, path := range paths {
				response, err := client.Get("http://" + admin + path)
				if err != nil && started {
					return
				} else if err != nil {
					break
				}
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
				if started = true; response.StatusCode != http.StatusOK {
					log.Panicf("%s answered %s", path, response.Status)
				}
			}
		}
	}()
	return larderCommand(at, admin)
}

func larderCommand(at site, admin string) ([]string, error) {
	argv := []string{
		at.rig.larderBinary, "serve",
		"--origin", "http://" + at.origin().addr,
		"--listen", at.addr,
		"--admin", admin,
		"--memory", fmt.Sprintf("%dMiB", at.rig.budget/mib),
	}
	var config []byte
	switch {
	case at.scenario.graphql != nil:
		config = []byte(larderGraphQLConfig)
	case at.scenario.rules.larder != nil:
		var err error
		if config, err = larderConfig(at.scenario.rules.larder); err != nil {
			return nil, err
		}
	default:
		return argv, nil
	}
	path := filepath.Join(at.dir, "larder.yaml")
	return append(argv, "--config", path), os.WriteFile(path, config, 0o644)
}

// larderConfig writes, as the JSON subset of YAML, the settings that the scenarios' rules use.
func larderConfig(rules []httpcache.Rule) ([]byte, error) {
	type vary struct {
		Headers []string `json:"headers,omitzero"`
		Cookies []string `json:"cookies,omitzero"`
	}
	type rule struct {
		Path      string          `json:"path"`
		MaxAge    string          `json:"max_age"`
		Scope     httpcache.Scope `json:"scope"`
		Vary      vary            `json:"vary,omitzero"`
		Languages []string        `json:"languages,omitzero"`
		ESI       bool            `json:"esi,omitzero"`
	}
	written := make([]rule, len(rules))
	for i, r := range rules {
		written[i] = rule{r.Path, r.Policy.MaxAge.String(), r.Scope, vary{r.Vary.Headers, r.Vary.Cookies}, r.Languages, r.ESI}
	}
	return json.MarshalIndent(map[string]any{"rules": written}, "", "  ")
}

// buildLarder builds in the parent module, so that the binary has the
// dependency versions that users get and not those of the benchmarks.
func buildLarder(ctx context.Context, binary string) error {
	bench, err := benchDir(ctx)
	if err != nil {
		return fmt.Errorf("%w; or pass -larder", err)
	}
	log.Print("building larder")
	build := command(ctx, "go", "build", "-o", binary, "./cmd/larder")
	build.Dir = filepath.Dir(bench)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building larder: %w\n%s", err, out)
	}
	return nil
}

func benchDir(ctx context.Context) (string, error) {
	out, err := command(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/larder-cache/larder/bench").Output()
	if err != nil {
		return "", fmt.Errorf("finding the checkout (run from bench/): %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}
