//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/alecthomas/kong"
)

func TestCompletionOffers(t *testing.T) {
	root := parse(new(commands), []string{"version"}).Model.Node
	for line, want := range map[string]string{
		"ou":                             "outbox",
		"_":                              "",
		"outbox ":                        "sql",
		"version ":                       "--help --json",
		"completion ":                    "bash zsh fish",
		"completion zsh ":                "--help",
		"serve --tls":                    "--tls-cert --tls-key",
		"serve --origin ":                "",
		"serve --config ":                wantsFile,
		"serve --config=l":               wantsFile,
		"serve --config = l":             wantsFile,
		"serve --config = l --tls-c":     "--tls-cert",
		"serve --leaseless --tls-c":      "--tls-cert",
		"serve --name version --tls-c":   "--tls-cert",
		"serve --unknown=":               "",
		"invalidate --tls":               "", // it takes them, but its help hides them
		"check ":                         wantsFile,
		"export --out ":                  wantsFile,
		"warm a.txt --json - b.txt -- -": wantsFile,
	} {
		var got []string
		for _, offer := range complete(root, strings.Split(line, " ")) {
			word, _, _ := strings.Cut(offer, "\t")
			got = append(got, word)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q offers %q; want %q", line, got, want)
		}
	}
	for _, command := range kong.Must(new(commands)).Model.Leaves(true) {
		if offers := complete(root, strings.Fields(command.Path())); len(offers) == 0 || !strings.HasPrefix(offers[0], command.Name+"\t") {
			t.Errorf("%s offers %q", command.Path(), offers)
		}
	}
}

func TestTabCompletesInBash(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "my rules.yaml"), nil, 0o600))
	keys, want := `eval "$(larder completion bash)"`+"\n", ""
	for typed, completed := range map[string]string{
		"larder inv\t--admin=127.0.0.1:0 --ur\t": "larder invalidate --admin=127.0.0.1:0 --url",
		"larder serve --config=m\t":              "larder serve --config=my rules.yaml",
		"larder check m\t":                       "larder check my rules.yaml",
		"larder serve --name m\t":                "larder serve --name m",
	} {
		keys, want = keys+typed+"\x01echo \n", want+completed+"\n" // Ctrl-A goes to the start of the line
	}
	bash := exec.CommandContext(t.Context(), "bash", "--norc", "-i")
	bash.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // or it would take over the developer's terminal
	bash.Dir, bash.Stdin = dir, strings.NewReader(keys)
	bash.Env = append(scriptVariables(t), "HISTFILE=", "INPUTRC=/dev/null", "TERM=dumb")
	if got, err := bash.Output(); err != nil || string(got) != want {
		t.Errorf("got %v:\n%s\nwant:\n%s", err, got, want)
	}
}
