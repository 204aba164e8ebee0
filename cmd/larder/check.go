package main

import (
	"fmt"
	"os"
)

type checkCommand struct {
	File string `arg:"" help:"The file that serve would be given as --config."`
}

func (c *checkCommand) Run() error {
	// Read as serve reads it, so that variables and defaults count in the same way.
	var start commands
	parse(&start, []string{"serve", "--config=" + c.File})
	problems := start.Serve.Check()
	if problems.Fatal() {
		return problems
	}
	if len(problems) > 0 {
		fmt.Fprintln(os.Stderr, problems)
	}
	_, err := fmt.Println(c.File + ": no errors")
	return err
}
