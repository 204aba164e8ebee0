package main

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/net/http/httpguts"

	"github.com/larder-cache/larder/internal/gateway"
	"github.com/larder-cache/larder/internal/urllist"
)

// crawlFlags are what warm and export have in common.
type crawlFlags struct {
	Lists       []string      `arg:"" optional:"" sep:"none" name:"list" help:"A URL list or a sitemap: a file, a URL, or - for standard input."`
	URL         []string      `sep:"none" placeholder:"URL" help:"A single page. Repeatable."`
	Site        string        `placeholder:"URL" help:"The scheme and host by which visitors ask for the pages that are given as paths."`
	Gateway     string        `placeholder:"URL" help:"A running gateway. By default it is at http://127.0.0.1:8080, or the address that its settings give."`
	Header      []string      `sep:"none" placeholder:"'NAME: VALUE'" help:"A header to add or replace; without a value, to remove. Repeatable."`
	Concurrency int           `default:"4" help:"Most requests at once."`
	Timeout     time.Duration `default:"1h" help:"How long the whole run may take, waits for the budget included; 0 for no limit."`
	JSON        bool          `help:"Print the summary as JSON."`

	gateway.Config `embed:"" group:"A gateway inside this command, which also takes the other flags and variables of serve:"`
}

// shownFlags has, for each other command that takes the flags of serve, those that its help shows.
var shownFlags = map[string][]string{
	"warm":       {"origin", "config", "store", "budget-requests", "budget-per"},
	"export":     {"origin", "config", "store", "budget-requests", "budget-per"},
	"health":     {"config", "admin", "listen"},
	"stats":      {"config", "admin", "admin-token"},
	"invalidate": {"config", "admin", "admin-token", "store", "name"},
	"expire":     {"config", "admin", "admin-token", "store", "name"},
	"rebuild":    {"config", "admin", "admin-token"},
	"explain":    {"config", "admin", "admin-token"},
}

// BeforeReset makes the gateway's flags optional in those commands, and hides most. kong calls it
// before it checks for missing flags or prints any help, that of all commands included.
func (*commands) BeforeReset(parsed *kong.Context) error { //nolint:unparam // kong sets the signature
	for _, command := range parsed.Model.Children {
		for _, flag := range command.Flags {
			if shown := shownFlags[command.Name]; flag.Group != nil && shown != nil {
				flag.Required = false
				flag.Hidden = !slices.Contains(shown, flag.Name)
			}
		}
	}
	return nil
}

// isGiven reports whether a flag is on the command line, as opposed to in a variable or a file.
func isGiven(parsed *kong.Context, name string) bool {
	return slices.ContainsFunc(parsed.Path, func(step *kong.Path) bool {
		return step.Flag != nil && step.Flag.Name == name && !step.Resolved
	})
}

// ownGateway reports whether the settings ask for a gateway in this process.
func (c *crawlFlags) ownGateway(parsed *kong.Context) (bool, error) {
	if !isGiven(parsed, "origin") {
		return c.Origin != "" && c.Gateway == "", nil
	}
	if isGiven(parsed, "gateway") {
		return false, usagef("give either --gateway, for a running gateway, or --origin, for one inside this command")
	}
	return true, nil
}

func (c *crawlFlags) check() error {
	switch {
	case len(c.Lists)+len(c.URL) == 0:
		return usagef("give a URL list, a sitemap, - for standard input, or --url")
	case c.Concurrency < 1 || c.Concurrency > 1024:
		return usagef("--concurrency is %d; it must be from 1 to 1024", c.Concurrency)
	case c.Timeout < 0:
		return usagef("--timeout is %v; use 0 for no limit", c.Timeout)
	}
	return nil
}

// header never quotes a flag, which may hold a secret.
func (c *crawlFlags) header() (http.Header, error) {
	header := http.Header{}
	for i, line := range c.Header {
		name, value, ok := strings.Cut(strings.TrimSpace(line), ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, usagef("--header number %d is not of the form 'Name: value'", i+1)
		}
		header.Add(name, strings.TrimSpace(value))
	}
	return header, nil
}

func parseSite(flag, text string) (urllist.Address, error) {
	site, err := urllist.Parse(text)
	if err != nil || site.Host == "" || site.Target != "/" {
		return site, usagef("%s must be a scheme and a host, such as https://example.com, without a password or a path", flag)
	}
	return site, nil
}
