//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

// The origin, the bare socket and the application are this same program started
// again with one of these as its first argument: only a process of its own can
// be pinned to a core and have its CPU time read.
const (
	originRole      = "serve-origin"
	socketRole      = "serve-socket"
	applicationRole = "serve-application"
)

func main() {
	log.SetFlags(0)
	if err := dispatch(os.Args[1:]); err != nil {
		log.Fatal("gateway: ", err)
	}
}

func dispatch(args []string) error {
	switch {
	case len(args) == 2 && args[0] == originRole:
		return serveOrigin(args[1])
	case len(args) == 3 && args[0] == socketRole:
		return serveSocket(args[1], args[2])
	case len(args) == 5 && args[0] == applicationRole:
		return serveApplication(args[1], args[2], args[3], args[4])
	}
	opts, err := parseOptions(args)
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	// Unless SIGPIPE is caught, piping the output into head ends the program
	// before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	err = run(ctx, opts)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

func run(ctx context.Context, opts options) (err error) {
	if err := requirePrograms(opts); err != nil {
		return err
	}
	r, err := newRig(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.close()) }()

	if err := emit(describeSetup(ctx, r)); err != nil {
		return err
	}
	if len(opts.scenarios) > 0 {
		if err := emit(throughputHeader); err != nil {
			return err
		}
	}
	for _, sc := range opts.scenarios {
		results, err := runScenario(ctx, r, sc)
		if err != nil {
			return fmt.Errorf("scenario %s: %w", sc.name, err)
		}
		if err := emit(throughputRows(sc, results)); err != nil {
			return err
		}
	}
	if opts.measureMemory {
		return runMemory(ctx, r)
	}
	return nil
}

// emit prints a part of the report as soon as it is known, so that a later
// failure does not lose it. Progress goes to standard error.
func emit(markdown string) error {
	_, err := os.Stdout.WriteString(markdown)
	return err
}
