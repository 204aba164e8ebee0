// Command larder is a caching gateway for any HTTP service.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder/internal/gateway"
)

type commands struct {
	Serve   serveCommand   `cmd:"" help:"Cache a site or API."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

func main() {
	parsed := kong.Parse(new(commands),
		kong.Name("larder"),
		kong.Description("A caching gateway for slow and rate-limited origins."),
		kong.DefaultEnvars("LARDER"),
	)
	parsed.FatalIfErrorf(parsed.Run())
}

type serveCommand struct {
	gateway.Config `embed:""`
	LogLevel       slog.Level `default:"info" help:"One of debug, info, warn and error."`
}

func (c *serveCommand) Run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// Once draining has begun, a second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	g, err := gateway.Listen(c.Config, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: c.LogLevel})))
	if err != nil {
		return err
	}
	go gateway.FitHeap(ctx, c.Memory)
	return g.Serve(ctx)
}

type versionCommand struct{}

func (versionCommand) Run() error {
	version := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version + " " + info.GoVersion
	}
	_, err := fmt.Println("larder", version)
	return err
}
