package doctest

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A Command is one use of larder in a shell.
type Command struct {
	Variables []string // each NAME=VALUE that is written before it
	Args      []string // without the program's name
}

// Commands returns the uses of larder in a block, which has none unless it is a shell's.
// Nothing is expanded.
func (b Block) Commands() (commands []Command, err error) {
	script := b.Text
	switch b.Fence {
	case "sh":
	case "console":
		script = strings.Join(prompted.FindAllString(script, -1), "\n")
		script = prompt.ReplaceAllString(script, "")
	default:
		return nil, nil
	}
	all, err := split(script)
	for _, words := range all {
		assigned := 0
		for assigned < len(words) && assignment.MatchString(words[assigned]) {
			assigned++
		}
		if args, ok := argsOfLarder(words[assigned:]); ok {
			commands = append(commands, Command{words[:assigned], args})
		}
	}
	return commands, err
}

var (
	prompt     = regexp.MustCompile(`(?m)^\$ `)
	prompted   = regexp.MustCompile(`(?m)^\$ (.*\\\n)*.*`)
	assignment = regexp.MustCompile(`^\w+=`)
)

func argsOfLarder(words []string) (args []string, ok bool) {
	for _, launcher := range [][]string{{"go", "run"}, {"docker", "exec", "larder"}, {"sudo"}, {"exec"}, {"time"}, {"do"}, {"then"}} {
		if len(words) > len(launcher) && slices.Equal(words[:len(launcher)], launcher) {
			words = words[len(launcher):]
		}
	}
	if len(words) == 0 || path.Base(words[0]) != "larder" {
		return nil, false
	}
	return words[1:], true
}

const word = `(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\|&;()<>])+`

var (
	// The groups are what has no effect on arguments, what ends a command, and a word.
	token  = regexp.MustCompile(`(?s)^(?:([ \t]+|\\\n|#[^\n]*|\d?(?:>>?|<)&? *` + word + `)|([\n|&;()])|(` + word + `))`)
	quoted = regexp.MustCompile(`(?s)'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)`)
)

// split returns the words of each simple command. It knows as much of the shell as a sample needs.
func split(script string) (commands [][]string, err error) {
	var words []string
	for script += "\n"; script != ""; {
		found := token.FindStringSubmatch(script)
		switch {
		case strings.HasPrefix(script, "<<"):
			return nil, errors.New("a here-document would not be checked; give its text a block of its own")
		case found == nil:
			return nil, errors.New("a quotation or a redirection is not complete")
		case found[2] != "" && words != nil:
			commands, words = append(commands, words), nil
		case found[3] != "":
			words = append(words, quoted.ReplaceAllString(found[3], "$1$2$3"))
		}
		script = script[len(found[0]):]
	}
	return commands, nil
}
