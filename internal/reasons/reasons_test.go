package reasons_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/reasons"
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestEveryCodeInTheSourceHasASentence(t *testing.T) {
	constant := regexp.MustCompile(`(?m)^\t(?:detail|forward|refusal|Reason)\w+ +(?:detail |forwardReason )?= "(.+)"`)
	for _, name := range []string{"httpcache/outcome.go", "graphql/plan.go", "internal/engine/fate.go"} {
		codes := constant.FindAllStringSubmatch(read(t, name), -1)
		if len(codes) == 0 {
			t.Errorf("%s has no codes", name)
		}
		for _, code := range codes {
			if sentence, fix := reasons.Of(code[1]); sentence == "" || fix == "" {
				t.Errorf("%s of %s has no sentence or no fix", code[1], name)
			}
		}
	}
	if all := reasons.All(); len(slices.Compact(slices.Sorted(slices.Values(all)))) != len(all) {
		t.Errorf("a code is there twice: %v", all)
	}
}

func TestTheManualHasTheTable(t *testing.T) {
	table := "| reason | what happened | fix |\n|---|---|---|\n"
	for _, code := range reasons.All() {
		sentence, fix := reasons.Of(code)
		table += fmt.Sprintf("| `%s` | %s | %s |\n", code, sentence, fix)
	}
	if !strings.HasSuffix(read(t, "docs/explain.md"), table) {
		t.Errorf("docs/explain.md must end with:\n%s", table)
	}
}
