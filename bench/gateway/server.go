//go:build linux

package main

import (
	"context"
	"os"
)

const (
	larderName = "larder"
	// These two show what the admin API costs. They run only if they are named, beside larder.
	watchedName   = "larder-watched"
	unwatchedName = "larder-no-admin"

	varnishName = "varnish"
	nginxName   = "nginx"
	socketName  = "socket"

	middlewareName = "middleware"
	handlerName    = "handler"

	yogaName     = "yoga"
	bareYogaName = "yoga-uncached"
)

// A server is something to measure. prepare writes its configuration and
// returns its command line.
type server struct {
	name    string
	prepare func(site) (argv []string, err error)
}

var allServers = []server{
	{larderName, prepareLarder},
	{watchedName, prepareWatched},
	{unwatchedName, func(at site) ([]string, error) { return larderCommand(at, "off") }},
	{varnishName, prepareVarnish},
	{nginxName, prepareNginx},
	{socketName, prepareSocket},
	{middlewareName, prepareApplication(middlewareName)},
	{handlerName, prepareApplication(handlerName)},
	{yogaName, prepareYoga(yogaName)},
	{bareYogaName, prepareYoga(bareYogaName)},
}

// A site is where a server is to run, and for what traffic.
type site struct {
	rig      *rig
	scenario scenario
	addr     string
	dir      string
}

func newSite(r *rig, sc scenario) (site, error) {
	addr, err := freeAddress()
	if err != nil {
		return site{}, err
	}
	dir, err := os.MkdirTemp(r.dir, "site-")
	if err != nil {
		return site{}, err
	}
	return site{r, sc, addr, dir}, os.Chmod(dir, 0o755)
}

// origin is the process that a proxy at the site stands in front of.
func (s site) origin() *process {
	if s.scenario.graphql != nil {
		return s.rig.graphqlOrigin
	}
	return s.rig.origin
}

func (s server) startPinned(ctx context.Context, at site) (*process, error) {
	argv, err := s.prepare(at)
	if err != nil {
		return nil, err
	}
	return startProcess(ctx, s.name, at.addr, at.dir, pinned(at.rig.serverCore, argv...))
}
