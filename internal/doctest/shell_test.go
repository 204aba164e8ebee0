package doctest_test

import (
	"fmt"
	"testing"
)

func TestCommandsAreFoundAsAShellWouldFindThem(t *testing.T) {
	for text, want := range map[string]string{
		"```sh\nlarder demo   # it's larder --nothing\n```":                  `[{[] ["demo"]}]`,
		"```sh\nA=1 B='x y' ./larder explain '/a?b&c' \\\n -H \"A: b\"\n```": `[{["A=1" "B=x y"] ["explain" "/a?b&c" "-H" "A: b"]}]`,
		"```sh\ncd a && larder outbox sql 2>&1 > out | psql; larder &\n```":  `[{[] ["outbox" "sql"]} {[] []}]`,
		"```sh\ngo run ./cmd/larder stats\ngo test ./cmd/larder\n```":        `[{[] ["stats"]}]`,
		"```console\n$ larder check \\\n  a\nlarder can't\n$ ls\n```":        `[{[] ["check" "a"]}]`,
		"1. In a list:\n   ~~~sh\n   larder stats\n   ~~~":                   `[{[] ["stats"]}]`,
		"Indented:\n\n    A=1 larder stats\n    larder: error":               `[{["A=1"] ["stats"]}]`,
		"```text\nlarder stats\n```":                                         `[]`,
	} {
		commands, err := onlyBlock(t, "README.md", text).Commands()
		if got := fmt.Sprintf("%q", commands); err != nil || got != want {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}
