package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/larder-cache/larder/internal/gateway"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/yamlfile"
)

// reloadOnHangup must be called before the gateway starts, or an early SIGHUP would end the
// process. The function that it returns acts on the signals until its context is done.
func reloadOnHangup(log *slog.Logger, level *slog.LevelVar) func(context.Context, *gateway.Gateway) {
	// One that comes during a reload is kept, so the file's last state is always read.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return func(ctx context.Context, g *gateway.Gateway) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-hangups:
				reload(g, log, level)
			}
		}
	}
}

func reload(g *gateway.Gateway, log *slog.Logger, level *slog.LevelVar) {
	g.ReopenAccessLog() // whatever the file says, since a rotation sends the signal too
	// The same arguments and variables as at the start, so they still beat the file.
	var again commands
	_, err := newParser(&again).Parse(os.Args[1:])
	if err == nil {
		err = g.Reload(again.Serve.Config)
	}
	if err == nil {
		level.Set(again.Serve.LogLevel)
		log.Info("reloaded")
		return
	}
	problems, ok := errors.AsType[yamlfile.Problems](err)
	if !ok {
		problems = yamlfile.Problems{{Text: keys.Redact(err.Error())}}
	}
	for _, problem := range problems {
		if problem.Warning {
			log.Warn(problem.Text, "at", problem.Place())
		} else {
			log.Error(problem.Text, "at", problem.Place())
		}
	}
	log.Error("not reloaded; the old configuration stays in force")
}
