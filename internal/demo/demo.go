// Package demo runs a slow, rate-limited shop API, a gateway in front of it and some traffic, all on loopback.
package demo

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder/internal/gateway"
)

//go:embed larder.yaml
var configTemplate string

// Config is the demo's settings. The tags make each field a flag of `larder demo`.
type Config struct {
	ListenPort uint16        `default:"8080" help:"The gateway's port. If it is taken, or 0, a free one is chosen."`
	AdminPort  uint16        `default:"8081" help:"The dashboard's port, likewise."`
	Rate       int           `default:"30" help:"Requests a second from simulated shoppers; 0 for none."`
	Latency    time.Duration `default:"300ms" help:"How long the shop takes to answer, on average."`
	Seed       uint64        `default:"1" help:"Decides what the shoppers ask for."`
}

// Validate is called by kong too.
func (c *Config) Validate() error {
	switch {
	case c.Rate < 0 || c.Rate > 1000:
		return fmt.Errorf("--rate is %d; it must be from 0 to 1000", c.Rate)
	case c.Latency < 0 || c.Latency > 10*time.Second:
		return fmt.Errorf("--latency is %v; it must be from 0 to 10s", c.Latency)
	}
	return nil
}

// A Demo has its ports open.
type Demo struct {
	Dashboard string `json:"dashboard"`
	Gateway   string `json:"gateway"`
	Shop      string `json:"shop"`
	// File is the gateway's configuration, which is removed when Serve returns.
	File string `json:"config"`

	config   Config
	client   *http.Client
	shop     *http.Server
	listener net.Listener // the shop's
	gateway  *gateway.Gateway
}

// Listen opens the ports. The caller must then call Serve.
func Listen(config Config, log *slog.Logger) (_ *Demo, err error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	// A transport of its own, which knows no proxy.
	d := &Demo{config: config, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxVisits}}}
	if d.listener, err = net.Listen("tcp", loopback(0)); err != nil {
		return nil, err
	}
	d.Shop = "http://" + d.listener.Addr().String()
	hook := &hook{client: d.client, key: []byte(rand.Text())}
	if err := d.openGateway(hook.secret(), log); err != nil {
		d.close()
		return nil, err
	}
	d.Gateway, d.Dashboard = d.gateway.URL(), d.gateway.AdminURL()
	hook.url = d.Gateway + "/hooks/shop"
	d.shop = &http.Server{Handler: newShop(config.Latency, hook).handler(), ReadHeaderTimeout: 10 * time.Second}
	return d, nil
}

func (d *Demo) openGateway(secret string, log *slog.Logger) error {
	addresses := freeAddresses(d.config.ListenPort, d.config.AdminPort)
	var text strings.Builder
	values := map[string]string{"Shop": d.Shop, "Listen": addresses[0], "Admin": addresses[1], "Secret": secret}
	if err := template.Must(template.New("").Parse(configTemplate)).Execute(&text, values); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "larder-demo-")
	if err != nil {
		return fmt.Errorf("the demo needs a temporary folder for its configuration: %w", err)
	}
	d.File = filepath.Join(dir, "larder.yaml")
	if err := errors.Join(
		os.WriteFile(d.File, []byte(text.String()), 0o600),
		os.WriteFile(filepath.Join(dir, "schema.graphql"), []byte(schemaText), 0o600),
	); err != nil {
		return err
	}
	// This parser reads no variables, which could lead the demo to a real store or origin.
	var config gateway.Config
	if _, err := kong.Must(&config).Parse([]string{"--config=" + d.File}); err != nil {
		return err
	}
	d.gateway, err = gateway.Listen(config, log)
	return err
}

// freeAddresses returns an address for each port, with port 0 in place of one that cannot be had.
func freeAddresses(ports ...uint16) (addresses []string) {
	for _, port := range ports {
		if probe, err := net.Listen("tcp", loopback(port)); err == nil {
			defer probe.Close() // only at the end, so that no port is given out twice
		} else {
			port = 0
		}
		addresses = append(addresses, loopback(port))
	}
	return addresses
}

func loopback(port uint16) string { return "127.0.0.1:" + strconv.Itoa(int(port)) }

// Serve runs the demo until ctx is done.
func (d *Demo) Serve(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	defer d.close()
	running.Go(func() { _ = d.shop.Serve(d.listener) }) // the gateway reports a shop that is down

	// The traffic ends first and the shop last, so that nobody calls what has stopped.
	visiting, stopVisits := context.WithCancel(ctx)
	defer stopVisits()
	serving, drain := context.WithCancel(context.WithoutCancel(ctx))
	running.Go(func() {
		defer drain()
		if d.config.Rate > 0 {
			newTraffic(d.Gateway, d.Shop, d.config.Seed).run(visiting, d.client, d.config.Rate)
		}
		<-visiting.Done()
		d.client.CloseIdleConnections() // draining would wait for one that has not been used yet
	})
	return d.gateway.Serve(serving)
}

func (d *Demo) close() {
	if d.shop != nil {
		_ = d.shop.Close()
	}
	_ = d.listener.Close() // the server closes it too, if it was started
	d.client.CloseIdleConnections()
	if d.File != "" {
		_ = os.RemoveAll(filepath.Dir(d.File))
	}
}
