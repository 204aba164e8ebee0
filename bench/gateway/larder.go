//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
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
