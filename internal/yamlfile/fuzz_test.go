package yamlfile

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

// Any text can be written with $${, as a default or through a variable, and is then not expanded again.
func FuzzVariables(f *testing.F) {
	f.Add("a ${B} $${C:-d} }$", "${A}: [")
	f.Fuzz(func(t *testing.T, text, value string) {
		if strings.Contains(value, "\x00") {
			return
		}
		t.Setenv("LARDER_FUZZED", value)
		if value == "" {
			value = "default"
		}
		written := strings.ReplaceAll(text, "${", "$${") + " ${LARDER_FUZZED:-default}"
		v := &Value{file: new(File), node: &yaml.Node{Value: written}}
		if got := v.expand(); got != text+" "+value || v.file.Problems != nil {
			t.Fatalf("%q with %q is %q: %v", written, value, got, v.file.Problems)
		}
	})
}
