package doctest_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/larder-cache/larder/internal/doctest"
	"github.com/larder-cache/larder/internal/gateway"
)

var (
	variableWithoutDefault = regexp.MustCompile(`\$\{(\w+)\}`)
	topLevelOrigin         = regexp.MustCompile(`(?m)^origin:`)
)

// checkGatewayFile takes a warning for an error too, since users copy samples.
func checkGatewayFile(t *testing.T, b doctest.Block) error {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "LARDER_") {
			t.Setenv(name, "")
			must(t, os.Unsetenv(name))
		}
	}
	for _, found := range variableWithoutDefault.FindAllStringSubmatch(b.Text, -1) {
		t.Setenv(found[1], valueOf(found[1]))
	}
	// Empty lines give each problem the line that it has in the page.
	text := strings.Repeat("\n", b.Line-1) + b.Text
	if !topLevelOrigin.MatchString(text) {
		text += "origin: https://api.example.com\n"
	}
	file := filepath.Join(folderWithSchemas(t, b), "sample.yaml")
	must(t, os.WriteFile(file, []byte(text), 0o600))

	var config gateway.Config
	if _, err := kong.Must(&config).Parse([]string{"--config=" + file}); err != nil {
		return err
	}
	if problems := config.Check(); len(problems) > 0 {
		return problems
	}
	var value any
	schema, err := fileSchema()
	must(t, errors.Join(err, yaml.Unmarshal([]byte(text), &value)))
	return schema.Validate(value)
}

// valueOf returns what a variable of that name might hold.
func valueOf(name string) string {
	switch {
	case name == "DATABASE_URL":
		return "postgres://db.example/shop"
	case name == "REDIS_URL" || strings.HasSuffix(name, "STORE"):
		return "redis://cache.example"
	case strings.HasSuffix(name, "URL") || strings.HasSuffix(name, "ORIGIN"):
		return "https://api.example.com"
	case strings.HasSuffix(name, "SECRET"):
		return "whsec_c2FtcGxlc2FtcGxlc2FtcGxlc2FtcGxl"
	}
	return "sample"
}

// folderWithSchemas has the GraphQL schemas that a sample may name. Those beside its page replace testdata's.
func folderWithSchemas(t *testing.T, b doctest.Block) string {
	folder := t.TempDir()
	for _, source := range []string{"testdata", filepath.Join(root, filepath.Dir(b.Page))} {
		names, err := filepath.Glob(filepath.Join(source, "*.graphql"))
		must(t, err)
		for _, name := range names {
			schema, err := os.ReadFile(name)
			must(t, err)
			must(t, os.WriteFile(filepath.Join(folder, filepath.Base(name)), schema, 0o600))
		}
	}
	return folder
}

var fileSchema = sync.OnceValues(func() (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(gateway.Schema()))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("larder.schema.json", document); err != nil {
		return nil, err
	}
	return compiler.Compile("larder.schema.json")
})
