//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30

	maxRounds   = 100
	maxDuration = time.Minute
	// Below minBudget the hit scenarios' URLs no longer fit the cache with room to spare.
	minBudget = 64 * mib
	maxBudget = 16 * gib
)

type options struct {
	rounds        int
	duration      time.Duration
	budget        int64 // bytes of cache, the same for every server
	larderBinary  string
	servers       []server
	scenarios     []scenario
	measureMemory bool
}

func parseOptions(args []string) (options, error) {
	var serverNames, groupNames, scenarioNames []string
	for _, s := range allServers {
		serverNames = append(serverNames, s.name)
	}
	for _, sc := range allScenarios(minBudget) {
		scenarioNames = append(scenarioNames, sc.name)
		if sc.group != "" {
			groupNames = append(groupNames, sc.group)
		}
	}
	groupNames = append(slices.Compact(groupNames), memoryScenario)

	var o options
	flags := flag.NewFlagSet("gateway", flag.ExitOnError)
	flags.IntVar(&o.rounds, "rounds", 5, "measured rounds for each server and scenario")
	flags.DurationVar(&o.duration, "duration", 3*time.Second, "length of a round, in whole seconds")
	flags.StringVar(&o.larderBinary, "larder", "", "a larder `binary` to measure (default: build the checkout)")
	budget := flags.String("memory", "256MiB", "every server's cache `size`, in MiB or GiB")
	serverList := flags.String("servers", strings.Join(slices.DeleteFunc(slices.Clone(serverNames), isLarderVariant), ","),
		"comma-separated `names`; also "+watchedName+" and "+unwatchedName)
	scenarioList := flags.String("scenarios", basicGroup+","+memoryScenario,
		"comma-separated `names` of groups ("+strings.Join(groupNames, ", ")+") or of scenarios ("+strings.Join(scenarioNames, ", ")+")")
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	case o.rounds < 1 || o.rounds > maxRounds:
		return o, fmt.Errorf("-rounds must be from 1 to %d", maxRounds)
	case o.duration < time.Second || o.duration > maxDuration || o.duration%time.Second != 0:
		return o, fmt.Errorf("-duration must be whole seconds (wrk takes nothing finer), from 1s to %v", maxDuration)
	}
	var err error
	if o.budget, err = parseBudget(*budget); err != nil {
		return o, err
	}
	wantServers, err := parseNames("server", *serverList, serverNames)
	if err != nil {
		return o, err
	}
	wantScenarios, err := parseNames("scenario", *scenarioList, slices.Concat(groupNames, scenarioNames))
	if err != nil {
		return o, err
	}

	o.servers = slices.DeleteFunc(slices.Clone(allServers), func(s server) bool { return !wantServers[s.name] })
	o.scenarios = slices.DeleteFunc(allScenarios(o.budget), func(sc scenario) bool {
		return (!wantScenarios[sc.name] && !wantScenarios[sc.group]) || len(o.serversFor(sc)) == 0
	})
	o.measureMemory = wantScenarios[memoryScenario] && o.includes(larderName)
	if len(o.scenarios) == 0 && !o.measureMemory {
		return o, errors.New("nothing to measure: memory is for larder only, socket answers only hits over HTTP/1.1, " +
			"rules and ESI are for larder and varnish, GraphQL for larder and yoga, and the middleware scenarios for middleware and handler")
	}
	// A server that takes no part need not be installed or built.
	o.servers = slices.DeleteFunc(o.servers, func(s server) bool {
		takesPart := slices.ContainsFunc(o.scenarios, func(sc scenario) bool { return sc.has(s.name) })
		return !takesPart && (s.name != larderName || !o.measureMemory)
	})
	return o, nil
}

func (o options) includes(serverName string) bool {
	return slices.ContainsFunc(o.servers, func(s server) bool { return s.name == serverName })
}

func (o options) hasGraphQL() bool {
	return slices.ContainsFunc(o.scenarios, func(sc scenario) bool { return sc.graphql != nil })
}

func (o options) serversFor(sc scenario) []server {
	return slices.DeleteFunc(slices.Clone(o.servers), func(s server) bool {
		return !sc.has(s.name) || (s.name == socketName && (sc.http2 || sc.originShare() > 0))
	})
}

func isLarderVariant(name string) bool { return name == watchedName || name == unwatchedName }

func (sc scenario) has(server string) bool {
	return slices.Contains(sc.servers, server) || (isLarderVariant(server) && slices.Contains(sc.servers, larderName))
}

func parseNames(kind, list string, known []string) (map[string]bool, error) {
	chosen := map[string]bool{}
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown %s %q; choose from %s", kind, name, strings.Join(known, ", "))
		}
		chosen[name] = true
	}
	return chosen, nil
}

func parseBudget(text string) (int64, error) {
	for suffix, unit := range map[string]int64{"MiB": mib, "GiB": gib} {
		digits, found := strings.CutSuffix(text, suffix)
		n, err := strconv.ParseInt(digits, 10, 32)
		if found && err == nil && n*unit >= minBudget && n*unit <= maxBudget {
			return n * unit, nil
		}
	}
	return 0, fmt.Errorf("-memory must be from %dMiB to %dGiB, not %q", minBudget/mib, maxBudget/gib, text)
}
