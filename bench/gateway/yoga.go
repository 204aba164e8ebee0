//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/larder-cache/larder/bench/internal/checkout"
)

func prepareYoga(name string) func(site) ([]string, error) {
	return func(at site) ([]string, error) { return at.rig.yogaCommand(name, at.addr), nil }
}

func (r *rig) yogaCommand(name, addr string) []string {
	argv := []string{"env", "NODE_ENV=production", nodeProgram.path(), filepath.Join(r.yogaDir, "server.mjs"), addr}
	if name == yogaName {
		argv = append(argv, "--cache")
	}
	return argv
}

// startGraphQLOrigin starts Yoga without its cache, on the load generator's core.
func (r *rig) startGraphQLOrigin(ctx context.Context) error {
	bench, err := checkout.BenchDir(ctx)
	if err != nil {
		return err
	}
	r.yogaDir = filepath.Join(bench, "gateway", "yoga")
	if _, err := os.Stat(filepath.Join(r.yogaDir, "node_modules", "graphql-yoga")); err != nil {
		return fmt.Errorf("GraphQL Yoga is not installed; run npm ci --prefix %s", r.yogaDir)
	}
	addr, err := freeAddress()
	if err != nil {
		return err
	}
	r.graphqlOrigin, err = startProcess(ctx, "graphql-origin", addr, r.dir, pinned(r.loadCore, r.yogaCommand(bareYogaName, addr)...))
	return err
}
