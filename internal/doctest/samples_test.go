package doctest_test

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/larder-cache/larder/internal/doctest"
)

const root = "../.."

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pages(t *testing.T) []doctest.Page {
	pages, err := doctest.Pages(root)
	must(t, err)
	return pages
}

func onlyBlock(t *testing.T, name, text string) doctest.Block {
	t.Helper()
	page, err := doctest.Parse(name, text)
	must(t, err)
	if len(page.Blocks) != 1 {
		t.Fatalf("%q has %d blocks", text, len(page.Blocks))
	}
	return page.Blocks[0]
}

func check(t *testing.T, b doctest.Block) error {
	switch language, kind, _ := strings.Cut(b.Fence, " "); {
	case language == "yaml" && kind != "":
		return yaml.Unmarshal([]byte(b.Text), new(any))
	case b.Fence == "":
		return errors.New("the fence names no language; output is text")
	}
	switch b.Fence {
	case "go":
		return checkGo(t, b)
	case "yaml":
		return checkGatewayFile(t, b)
	case "json":
		return json.Unmarshal([]byte(b.Text), new(any))
	case "sh", "console":
		_, err := b.Commands()
		return err
	case "text", "sql", "vcl", "nginx", "html", "ini", "graphql", "http":
		return nil
	}
	return fmt.Errorf("the fence %q is not one that package doctest lists", b.Fence)
}

func TestEverySampleIsRight(t *testing.T) {
	counts := map[string]int{}
	for _, page := range pages(t) {
		for _, block := range page.Blocks {
			counts[block.Fence]++
			if err := check(t, block); err != nil {
				t.Errorf("%s: %v", block.Place(), err)
			}
		}
	}
	if counts["go"] < 20 || counts["yaml"] < 15 {
		t.Errorf("too few samples were found: %v", counts)
	}
}

func TestBrokenSamplesFail(t *testing.T) {
	for sample, want := range map[string]string{
		"go\ncache.Purge(ctx)":                            "README.md:2:7: cache.Purge undefined",
		"go\n\nlarder.Tag(ctx, 42)":                       "README.md:3:17: cannot use 42",
		"go\nlarder.New(larder.Config{Size: 1})":          "unknown field Size",
		"go\nstranger.Get(ctx)":                           "undefined: stranger",
		"go\nif true {":                                   "expected",
		"go\nfunc f() int { return larder.Long }":         "cannot use larder.Long",
		"go\npackage main\nfunc main() { fmt.Println() }": "undefined: fmt",
		"go\npackage main\nfunc main() { x := 1 }":        "declared and not used",
		"go\npackage main\nvar _ = cache":                 "undefined: cache",

		"yaml\nrules: [{path: /a, maxage: 1h}]":                                       `unknown key "maxage"`,
		"yaml\nrules: [{path: /a, scope: user, max_age: 1m, edge_max_age: 1m}]":       "error: ", // which the schema allows
		"yaml\nrules: [{path: /a/*, max_age: 1m}]":                                    "warning: ",
		"yaml\ngraphql: {schema: schema.graphql, rules: [{type: Nope, max_age: 1m}]}": "Nope",
		"yaml\nscrape_configs: []":                                                    `unknown key "scrape_configs"`,
		"yaml prometheus\na: [":                                                       "yaml",

		"json\n{\"a\": 1,}":  "invalid character",
		"sh\nlarder warm 'a": "not complete",
		"sh\ncat <<EOF\nEOF": "here-document",
		"\nx := 1":           "names no language",
		"golang\nx := 1":     `the fence "golang"`,
		"go skip\nx := 1":    `the fence "go skip"`,
	} {
		if err := check(t, onlyBlock(t, "README.md", "```"+sample+"\n```")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %s", sample, err, want)
		}
	}
	if _, err := doctest.Parse("README.md", "```go\nx := 1\n"); err == nil {
		t.Error("a block that is not closed was read")
	}
}

func TestAnExampleMayQuoteItsOwnCode(t *testing.T) {
	const page = "examples/ownstore/README.md"
	must(t, check(t, onlyBlock(t, page, "```go\nimport (\n  \"context\"\n```")))
	if check(t, onlyBlock(t, page, "```go\nimport (\n  \"contest\"\n```")) == nil {
		t.Error("a misquotation passed")
	}
}
