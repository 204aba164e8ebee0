package main

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"os"

	"github.com/larder-cache/larder/internal/gateway"
	"github.com/larder-cache/larder/internal/urllist"
)

// A route says which gateway warm or export asks.
type route struct {
	// own is set for one inside this process, and trusted if that one is to believe our forwarding headers.
	own, trusted bool
}

// listenAddress returns where a gateway with these settings is reached from its own machine.
func (c *crawlFlags) listenAddress() (urllist.Address, error) {
	host, port, err := net.SplitHostPort(c.Listen)
	if err != nil {
		return urllist.Address{}, usagef("--listen must be an address such as 127.0.0.1:8080")
	}
	scheme := "http://"
	if c.TLSCert != "" {
		scheme = "https://"
	}
	return parseSite("--listen", scheme+net.JoinHostPort(reachable(host), port))
}

// connect returns the gateway's address, and a function to call when it is no longer needed.
func (c *crawlFlags) connect(r route) (address urllist.Address, disconnect func(), err error) {
	switch {
	case r.own:
		return startGateway(c.Config, r.trusted)
	case c.Gateway != "":
		address, err = parseSite("--gateway", c.Gateway)
	default:
		address, err = c.listenAddress()
	}
	return address, func() {}, err
}

// startGateway's stop returns once the store has been sent what was fetched.
func startGateway(config gateway.Config, trusted bool) (address urllist.Address, stop func(), err error) {
	config.Listen, config.Admin, config.TrustedProxies = "127.0.0.1:0", "off", nil
	config.SpareEdge()
	config.AccessLog = "" // it is the running gateway's, or the standard output that this command reports on
	if trusted {
		config.TrustedProxies = []gateway.Network{{Prefix: netip.MustParsePrefix("127.0.0.1/32")}}
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: max(config.LogLevel, slog.LevelWarn)}))
	g, err := gateway.Listen(config, log)
	if err != nil {
		return address, nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go gateway.FitHeap(ctx, config.Memory)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := g.Serve(ctx); err != nil {
			log.Error("the gateway has stopped", "error", err)
		}
	}()
	address, _ = urllist.Parse(g.URL()) // a listener's address is valid
	return address, func() { cancel(); <-done }, nil
}
