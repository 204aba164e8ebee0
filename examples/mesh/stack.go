package main

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/examples/mesh/standin"
	"github.com/larder-cache/larder/store/storeurl"
)

// This file starts every layer on one machine. In production that is the job of Compose or Kubernetes.

//go:embed larder.yaml mesh.vcl schema.graphql
var files embed.FS

const module = "github.com/larder-cache/larder"

type settings struct {
	varnish, gateway, admin, service, standIn, redis string // addresses
	larder, varnishd, redisServer                    string // programs, or empty
	backendURL, webhookSecret                        string
	log                                              io.Writer
}

// A stack is the layers that have been started.
type stack struct {
	settings
	supervisor
	dir, storeURL string
}

// run starts the layers, calls ready with the outermost's URL, and stops them when ctx ends or one of them does.
func run(ctx context.Context, config settings, ready func(front string)) error {
	dir, err := os.MkdirTemp("", "mesh")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := &stack{settings: config, dir: dir}
	s.running, s.fail = context.WithCancelCause(ctx)
	defer s.stop()

	if err := os.CopyFS(dir, files); err != nil {
		return err
	}
	for _, start := range []func() error{s.startStore, s.startBackend, s.startService, s.startVarnish, s.startGateway} {
		if err := start(); err != nil {
			return err
		}
	}
	ready(s.front())
	if <-s.running.Done(); ctx.Err() == nil {
		return context.Cause(s.running)
	}
	return nil
}

func (s *stack) front() string {
	if s.varnishd == "" {
		return "http://" + s.gateway
	}
	return "http://" + s.varnish
}

func (s *stack) startStore() error {
	if s.redisServer == "" {
		fmt.Fprintln(s.log, "Redis is not installed (on Debian: apt install redis-server), so the layers share a SQLite file.")
		s.storeURL = "sqlite:" + filepath.Join(s.dir, "store.db")
		return nil
	}
	s.storeURL = "redis://" + s.redis
	host, port, err := net.SplitHostPort(s.redis)
	if err != nil {
		return err
	}
	return s.spawn(s.redis, exec.Command(s.redisServer, "--bind", host, "--port", port, "--save", "", "--dir", s.dir))
}

func (s *stack) startBackend() error {
	if s.backendURL != "" {
		return nil
	}
	s.backendURL = "http://" + s.standIn
	return s.serve(s.standIn, standin.New(s.front()+"/hooks/prices", s.webhookSecret))
}

func (s *stack) startService() error {
	store, err := storeurl.Open(s.running, s.storeURL)
	if err != nil {
		return err
	}
	s.atStop(store.Close)
	cache, err := larder.New(larder.Config{Store: store, Name: "mesh", StoreTimeout: time.Second}) // as in larder.yaml
	if err != nil {
		return err
	}
	s.atStop(cache.Close)
	service, err := newService(cache, s.backendURL, s.webhookSecret)
	if err != nil {
		return err
	}
	return s.serve(s.service, service)
}

func (s *stack) startVarnish() error {
	if s.varnishd == "" {
		fmt.Fprintln(s.log, "Varnish is not installed (on Debian: apt install varnish varnish-modules), so there is no CDN.")
		path := filepath.Join(s.dir, "larder.yaml")
		text, err := os.ReadFile(path)
		withoutEdge, _, _ := strings.Cut(string(text), "\nedge:") // its last section
		return cmp.Or(err, os.WriteFile(path, []byte(withoutEdge), 0o600))
	}
	larderVCL, err := goCommand(s.running, "list", "-f", "{{.Dir}}", module+"/edge/varnish")
	if err != nil {
		return err
	}
	vcl := filepath.Join(s.dir, "default.vcl")
	err = os.WriteFile(vcl, fmt.Appendf(nil, "vcl 4.1;\nbackend gateway { .host = %q; }\ninclude \"mesh.vcl\";\n", s.gateway), 0o600)
	if err != nil {
		return err
	}
	err = s.spawn(s.varnish, exec.Command(s.varnishd, "-j", "none", "-F", "-T", "none", "-a", s.varnish, "-n", filepath.Join(s.dir, "varnish"),
		"-s", "malloc,64m", "-p", "vsl_space=1m", "-p", "vcl_path="+s.dir+":"+larderVCL, "-f", vcl))
	if err != nil && strings.Contains(err.Error(), "xkey") {
		err = errors.Join(err, errors.New("larder.vcl needs the xkey module (on Debian: apt install varnish-modules)"))
	}
	return err
}

func (s *stack) startGateway() error {
	if s.larder == "" {
		fmt.Fprintln(s.log, "Building the gateway.")
		if _, err := goCommand(s.running, "build", "-buildvcs=false", "-o", s.dir, module+"/cmd/larder"); err != nil {
			return err
		}
		s.larder = filepath.Join(s.dir, "larder")
	}
	gateway := exec.Command(s.larder, "serve", "--config", filepath.Join(s.dir, "larder.yaml"), "--listen", s.gateway, "--admin", s.admin)
	// Not the whole environment, where a LARDER_STORE or LARDER_ORIGIN would beat the file.
	gateway.Env = []string{"SERVICE_URL=http://" + s.service, "STORE_URL=" + s.storeURL, "VARNISH_URL=http://" + s.varnish}
	gateway.Stderr = s.log
	return s.spawn(s.gateway, gateway)
}
