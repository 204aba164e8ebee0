package main

import (
	"embed"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// The scripts know no command or flag. They ask `larder __complete`, which reads the parser's own model.
//
//go:embed completion
var completionScripts embed.FS

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of bash, zsh and fish."`
}

func (c *completionCommand) Run() error {
	script, err := completionScripts.ReadFile("completion/larder." + c.Shell)
	if err == nil {
		_, err = os.Stdout.Write(script)
	}
	return err
}

// wantsFile is the answer that has the shell complete a file's name.
const wantsFile = ":file"

// completeCommand prints a line for each candidate: the word, a tab and its help.
type completeCommand struct {
	Words []string `arg:"" sep:"none" help:"The arguments up to the cursor. The last one, which may be empty, is completed."`
}

func (c *completeCommand) Run(parsed *kong.Context) error {
	for _, line := range complete(parsed.Model.Node, c.Words) {
		if _, err := fmt.Println(line); err != nil {
			return err
		}
	}
	return nil
}

// A cursor is where some arguments leave the parser.
type cursor struct {
	command     *kong.Node
	positionals int        // how many the command has been given
	awaited     *kong.Flag // one whose value comes next
	flagsEnded  bool
}

func complete(root *kong.Node, words []string) []string {
	at, word := cursor{command: root}, words[len(words)-1]
	for _, before := range words[:len(words)-1] {
		at.pass(before)
	}
	name, value, hasValue := strings.Cut(word, "=")
	isFlag := strings.HasPrefix(word, "-") && !at.flagsEnded
	switch {
	case at.awaited != nil:
		return values(at.awaited.Value, "", strings.TrimPrefix(word, "="))
	case isFlag && hasValue:
		if flag := at.flag(name); flag != nil {
			return values(flag.Value, name+"=", value)
		}
		return nil
	case isFlag:
		return at.flagsLike(word)
	case len(at.command.Children) > 0:
		return at.commandsLike(word)
	}
	if all := at.command.Positional; len(all) > 0 {
		if next := all[min(at.positionals, len(all)-1)]; at.positionals < len(all) || next.IsCumulative() {
			return values(next, "", word)
		}
	}
	return at.flagsLike(word)
}

func (c *cursor) pass(word string) {
	child := slices.IndexFunc(c.command.Children, func(child *kong.Node) bool { return child.Name == word })
	switch {
	case c.awaited != nil:
		if word != "=" { // bash makes three words of --flag=value
			c.awaited = nil
		}
	case word == "--":
		c.flagsEnded = true
	case strings.HasPrefix(word, "-") && word != "-" && !c.flagsEnded:
		if flag := c.flag(word); flag != nil && !flag.IsBool() {
			c.awaited = flag
		}
	case child >= 0:
		c.command = c.command.Children[child]
	default:
		c.positionals++
	}
}

func (c *cursor) flag(word string) *kong.Flag {
	for _, flag := range slices.Concat(c.command.AllFlags(false)...) {
		if word == "--"+flag.Name || (flag.Short != 0 && word == "-"+string(flag.Short)) {
			return flag
		}
	}
	return nil
}

func (c *cursor) flagsLike(start string) (lines []string) {
	for _, flag := range slices.Concat(c.command.AllFlags(true)...) {
		if strings.HasPrefix("--"+flag.Name, start) {
			lines = append(lines, "--"+flag.Name+"\t"+flag.Help)
		}
	}
	return lines
}

func (c *cursor) commandsLike(start string) (lines []string) {
	for _, child := range c.command.Children {
		if !child.Hidden && strings.HasPrefix(child.Name, start) {
			lines = append(lines, child.Name+"\t"+child.Help)
		}
	}
	return lines
}

// values returns what a flag or an argument may be, each after a prefix.
func values(of *kong.Value, prefix, start string) (lines []string) {
	kind := of.Name
	if of.Flag != nil {
		kind = of.Flag.PlaceHolder
	}
	if slices.Contains([]string{"file", "dir", "list"}, strings.ToLower(kind)) {
		return []string{wantsFile}
	}
	for _, choice := range of.EnumSlice() {
		if choice != "" && strings.HasPrefix(choice, start) {
			lines = append(lines, prefix+choice+"\t")
		}
	}
	return lines
}
