package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"

	"github.com/larder-cache/larder/internal/demo"
)

type demoCommand struct {
	demo.Config `embed:""`
	JSON        bool `help:"Print the addresses and the things to try as JSON."`
}

// A suggestion is a thing to try.
type suggestion struct {
	Text     string   `json:"text"`
	Commands []string `json:"commands"`
}

func (c *demoCommand) Run() error {
	// SIGHUP too, so that closing the terminal leaves no folder behind.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	d, err := demo.Listen(c.Config, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	if err != nil {
		return err
	}
	try := suggest(d)
	if err = show(c.JSON, struct {
		*demo.Demo
		Try []suggestion `json:"try"`
	}{d, try}, welcome(d, try)); err != nil {
		stop()
		_ = d.Serve(ctx) // to clean up
		return err
	}
	return d.Serve(ctx)
}

// suggest has no quotes in its arguments, since shells differ over them.
func suggest(d *demo.Demo) []suggestion {
	curl := "curl"
	if runtime.GOOS == "windows" {
		curl = "curl.exe" // in Windows PowerShell, curl is another command
	}
	read := curl + " -i " + d.Gateway + "/products/100"
	return []suggestion{
		{"Ask for a product twice: a slow MISS, then a HIT.", []string{read, read}},
		{"Change its price at the shop, whose webhook invalidates it. The next answer has the new price.",
			[]string{curl + " -d price=1999 " + d.Shop + "/products/100/price", read}},
		{"Ask why the offers are hardly ever a hit: each visit's cookie gives it another key.", []string{
			curl + " -b visit=yours " + d.Gateway + "/offers",
			program() + " explain " + d.Gateway + "/offers -H Cookie:visit=mine --admin " + strings.TrimPrefix(d.Dashboard, "http://"),
		}},
	}
}

func welcome(d *demo.Demo, try []suggestion) string {
	var text strings.Builder
	fmt.Fprintf(&text, `Larder is caching a slow, rate-limited shop API.

  Dashboard      %s
  Gateway        %s
  Shop           %s
  Configuration  %s

Open the dashboard, and try these in another terminal:
`, d.Dashboard, d.Gateway, d.Shop, d.File)
	for i, s := range try {
		fmt.Fprintf(&text, "\n%d. %s\n\n     %s\n", i+1, s.Text, strings.Join(s.Commands, "\n     "))
	}
	return text.String() + "\nCtrl-C stops the demo."
}

// program returns what runs this binary in another terminal, whose folder may be another.
func program() string {
	name := os.Args[0]
	if path, err := os.Executable(); err == nil && filepath.Base(name) != name {
		name = path
	}
	switch {
	case runtime.GOOS == "windows" && strings.Contains(name, " "):
		return `"` + name + `"`
	case runtime.GOOS == "windows" || regexp.MustCompile(`^[\w./-]+$`).MatchString(name):
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}
