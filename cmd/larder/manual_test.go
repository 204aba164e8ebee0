package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder/internal/doctest"
	"github.com/larder-cache/larder/internal/yamlfile"
)

// parseSample parses a command line and does not run it.
func parseSample(t *testing.T, sample doctest.Command) error {
	var into commands
	parser := newParser(&into)
	helped := false
	parser.Stdout, parser.Exit = io.Discard, func(int) { helped = true }
	traced, err := kong.Trace(parser, sample.Args)
	must(t, err)
	for _, variable := range sample.Variables {
		name, value, _ := strings.Cut(variable, "=")
		read := func(flag *kong.Flag) bool { return slices.Contains(flag.Envs, name) }
		if strings.HasPrefix(name, "LARDER_") && !slices.ContainsFunc(traced.Flags(), read) {
			return fmt.Errorf("the command does not read %s", name)
		}
		t.Setenv(name, value)
	}
	_, err = parser.Parse(sample.Args)
	// The file that --config names is the reader's own, and is looked at only once the arguments have passed.
	if _, inFile := errors.AsType[yamlfile.Problems](err); helped || inFile {
		return nil
	}
	if err == nil && into.Check.File != "" {
		flags := slices.DeleteFunc(into.Check.Flags, func(flag string) bool { return flag == "--json" })
		return parseSample(t, doctest.Command{Args: append([]string{"serve", "--config=" + into.Check.File}, flags...)})
	}
	return err
}

func withoutVariables(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "LARDER_") {
			t.Setenv(name, "") // so that it is put back
			must(t, os.Unsetenv(name))
		}
	}
}

func TestEveryCommandInTheManualParses(t *testing.T) {
	withoutVariables(t)
	pages, err := doctest.Pages("../..")
	must(t, err)
	count := 0
	for _, page := range pages {
		for _, block := range page.Blocks {
			samples, err := block.Commands()
			must(t, err)
			for _, sample := range samples {
				count++
				t.Run(block.Place(), func(t *testing.T) {
					if err := parseSample(t, sample); err != nil {
						t.Errorf("larder %s: %v", strings.Join(sample.Args, " "), err)
					}
				})
			}
		}
	}
	if count < 20 {
		t.Errorf("only %d commands were found", count)
	}
}

func TestBrokenCommandsInTheManualFail(t *testing.T) {
	withoutVariables(t)
	for line, want := range map[string]string{
		"larder purge a": "unexpected argument purge",
		"larder serve":   "missing flags: --origin",
		"larder serve --config a.yaml --memory lots": "is not a size",
		"larder export --config a.yaml list.txt":     "missing flags: --out",
		"larder check a.yaml --memroy 1GiB":          "unknown flag --memroy",
		"larder demo --rate 5000":                    "from 0 to 1000",
		"LARDER_TOKEN=a larder stats":                "does not read LARDER_TOKEN",
	} {
		samples, err := doctest.Block{Fence: "sh", Text: line}.Commands()
		must(t, err)
		if err := parseSample(t, samples[0]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %s", line, err, want)
		}
	}
}
