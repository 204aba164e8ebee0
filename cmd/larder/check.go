package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/larder-cache/larder/internal/gateway"
)

type checkCommand struct {
	File  string   `arg:"" help:"The file that serve would be given as --config."`
	Flags []string `arg:"" optional:"" passthrough:"all" help:"The flags that serve would be given."`
	JSON  bool     `name:"json" env:"-" help:"Print the configuration as JSON."`
}

func (c *checkCommand) Run() error {
	// After one of serve's flags, it has been passed through with them.
	flags := slices.DeleteFunc(slices.Clone(c.Flags), func(flag string) bool { return flag == "--json" })
	asJSON := c.JSON || len(flags) < len(c.Flags)
	// Read as serve reads it, so that variables and defaults count in the same way.
	var start commands
	parse(&start, append([]string{"serve", "--config=" + c.File}, flags...))
	if start.Serve.File != c.File {
		return errors.New("--config names another file than the one to be checked; leave it out")
	}
	problems := start.Serve.Check()
	if problems.Fatal() {
		return problems
	}
	if len(problems) > 0 {
		fmt.Fprintln(os.Stderr, problems)
	}
	effective, err := start.Serve.Effective(asJSON)
	if err != nil {
		return err
	}
	if !asJSON {
		fmt.Println("# " + c.File + ": no errors")
	}
	_, err = os.Stdout.Write(effective)
	return err
}

type schemaCommand struct{}

func (schemaCommand) Run() error {
	_, err := os.Stdout.Write(gateway.Schema())
	return err
}
