package gateway

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder/internal/yamlfile"
)

const needsRestart = "these settings have changed, but keep their values until a restart"

// The flags that the ports, the servers and the cache are made with, and the sections that start work of their own.
var (
	fixedFlags = []string{
		"listen", "admin", "store", "name", "leaseless", "store-timeout", "memory", "max-object",
		"origin-timeout", "client-timeout", "header-timeout", "idle-timeout", "access-log",
	}
	fixedSections = []string{"edge", "outbox"}
)

// Reload puts a configuration in force for the requests that begin from now on. If it
// fails, nothing has changed, and the error is of the type yamlfile.Problems.
func (g *Gateway) Reload(config Config) error {
	g.reloading.Lock()
	defer g.reloading.Unlock()
	if g.closed {
		return config.locate(errors.New("the gateway has stopped"))
	}
	// As it is written, since the next start must succeed too.
	problems := config.Check()
	if problems.Fatal() {
		return problems
	}
	old := g.current.Load()
	kept := config.keepFixed(old.config)
	if len(kept) > 0 {
		// And as it would run: an admin API that stays on a public address must not lose its token.
		if problems = config.Check(); problems.Fatal() {
			return problems
		}
	}
	s, err := g.newSetup(&config, old)
	if err != nil {
		g.tuneUpstreams(old.origins)
		return config.locate(err)
	}
	g.tuneUpstreams(s.origins)
	g.use(s)
	// Only now, so that the CDNs are purged when no request can begin under the old rules.
	old.giveWayTo(s)

	g.logWarnings(problems)
	if len(kept) > 0 {
		g.log.Warn(needsRestart, "settings", strings.Join(kept, ", "))
	}
	return nil
}

func (g *Gateway) logWarnings(warnings yamlfile.Problems) {
	for _, warning := range warnings {
		g.log.Warn(warning.Text, "at", warning.Place())
	}
}

// keepFixed takes from the running configuration what cannot change, and returns the keys that differed.
func (c *Config) keepFixed(running *Config) (kept []string) {
	// A copy, since kong may write to what it is given.
	theirs := flagsOf(new(*running))
	togglesTLS := (c.TLSCert == "") != (running.TLSCert == "")
	for i, flag := range flagsOf(c) {
		fixed := slices.Contains(fixedFlags, flag.Name) || (togglesTLS && strings.HasPrefix(flag.Name, "tls-"))
		if fixed && !reflect.DeepEqual(flag.Target.Interface(), theirs[i].Target.Interface()) {
			flag.Target.Set(theirs[i].Target)
			delete(c.file.places, flag.Name)
			kept = append(kept, keyOf(flag.Name))
		}
	}
	c.file.edge, c.file.outbox = running.file.edge, running.file.outbox
	c.file.edge.problems = nil // warnings about the file as it was
	for _, key := range fixedSections {
		if !yamlfile.Same(c.file.fixed[key], running.file.fixed[key]) {
			kept = append(kept, key)
		}
	}
	c.file.fixed = running.file.fixed
	return kept
}

// flagsOf returns the flags of a struct, whose targets are its fields.
func flagsOf(settings any) []*kong.Flag { return kong.Must(settings, kong.NoDefaultHelp()).Model.Flags }
