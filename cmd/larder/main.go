// Command larder is a caching gateway for any HTTP service.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder/internal/gateway"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/yamlfile"
)

type commands struct {
	Serve      serveCommand   `cmd:"" help:"Cache a site or API."`
	Check      checkCommand   `cmd:"" help:"Find the errors and doubtful rules in a configuration file, and print what would be in force."`
	Schema     schemaCommand  `cmd:"" help:"Print the JSON Schema of the configuration file, for editors."`
	Explain    explainCommand `cmd:"" help:"Say what a request would get from the cache, and why."`
	Invalidate markCommand    `cmd:"" help:"Remove entries by tag, URL, user or query, so that they are never served again."`
	Expire     markCommand    `cmd:"" help:"Make entries stale, so that they are reloaded but can still stand in."`
	Rebuild    rebuildCommand `cmd:"" help:"Load a query or URLs now, and replace what is stored."`
	Stats      statsCommand   `cmd:"" help:"Show how a running cache is doing, and why reads were not hits."`
	Warm       warmCommand    `cmd:"" help:"Fill the cache from a URL list or a sitemap."`
	Export     exportCommand  `cmd:"" help:"Write the pages of a URL list or a sitemap to static files."`
	Outbox     outboxCommand  `cmd:"" help:"Work with the Postgres outbox."`
	Demo       demoCommand    `cmd:"" help:"Run a slow shop API, a gateway and traffic on this machine, to try Larder out."`
	Version    versionCommand `cmd:"" help:"Print the version."`

	Health     healthCommand     `cmd:"" help:"Succeed if a gateway is running, as a container's health check."`
	Completion completionCommand `cmd:"" help:"Print the script that completes commands in bash, zsh or fish."`
	Complete   completeCommand   `cmd:"" name:"__complete" hidden:""`
}

func main() {
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	parsed := parse(new(commands), args)
	err := parsed.Run()
	exitOnProblems(err)
	parsed.FatalIfErrorf(err)
}

// exitOnProblems prints them as they are, since each line has its own prefix.
func exitOnProblems(err error) {
	if problems, ok := errors.AsType[yamlfile.Problems](err); ok {
		fmt.Fprintln(os.Stderr, problems)
		os.Exit(1)
	}
}

func newParser(into *commands) *kong.Kong {
	return kong.Must(into,
		kong.Name("larder"),
		kong.Description("A caching gateway for slow and rate-limited origins."),
		kong.DefaultEnvars("LARDER"),
	)
}

// parse ends the process if the arguments, the variables or the file are wrong.
func parse(into *commands, args []string) *kong.Context {
	parser := newParser(into)
	dropIdleVariables(parser, args)
	parsed, err := parser.Parse(args)
	exitOnProblems(err)
	if err != nil {
		// It may quote an argument, such as a store's URL that has lost its flag.
		parser.FatalIfErrorf(usagef("%s", keys.Redact(err.Error())))
	}
	return parsed
}

// dropIdleVariables unsets those that are empty, as deployment templates leave
// them, or that a flag overrides. kong would refuse either if it does not parse.
func dropIdleVariables(parser *kong.Kong, args []string) {
	traced, err := kong.Trace(parser, args)
	if err != nil {
		return // parsing reports it
	}
	for _, flag := range traced.Flags() {
		given := slices.ContainsFunc(traced.Path, func(step *kong.Path) bool { return step.Flag == flag })
		for _, name := range flag.Envs {
			if given || os.Getenv(name) == "" {
				_ = os.Unsetenv(name) // fails only for a malformed name
			}
		}
	}
}

type serveCommand struct {
	gateway.Config `embed:""`
}

func (c *serveCommand) Run() error {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, drain := context.WithCancel(context.Background())
	defer drain()
	// In this order, so that once draining has begun a second signal ends the process at once.
	context.AfterFunc(signalled, func() {
		stop()
		drain()
	})

	level := new(slog.LevelVar)
	level.Set(c.LogLevel)
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	reloads := reloadOnHangup(log, level)
	g, err := gateway.Listen(c.Config, log)
	if err != nil {
		return err
	}
	go reloads(ctx, g)
	go gateway.FitHeap(ctx, c.Memory)
	return g.Serve(ctx)
}
