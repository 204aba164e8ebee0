package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
)

// healthCommand is the check for an image that has neither a shell nor curl.
type healthCommand struct {
	adminFlags `embed:""`
}

func (c *healthCommand) Run() error {
	if c.Timeout <= 0 {
		return usagef("--timeout is %v; it must be positive", c.Timeout)
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.Timeout)
	defer cancel()
	probe := c.askAdmin
	if c.Admin == "off" {
		probe = c.dialGateway
	}
	if err := probe(ctx); err != nil {
		return err
	}
	return c.print(map[string]string{"status": "ok"}, "ok")
}

func (c *healthCommand) askAdmin(ctx context.Context) error {
	base, err := c.adminURL()
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base.JoinPath("healthz").String(), nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("the admin API at %s did not answer: %w", base.Host, err)
	}
	defer response.Body.Close()
	var said struct{ Status string }
	if json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&said) != nil || response.StatusCode != http.StatusOK || said.Status != "ok" {
		return fmt.Errorf("%s answered %d, and not as a healthy admin API does; check --admin", base.Host, response.StatusCode)
	}
	return nil
}

// dialGateway sends no request, which would go on to the origin.
func (c *healthCommand) dialGateway(ctx context.Context) error {
	host, port, err := net.SplitHostPort(c.Listen)
	if err != nil {
		return usagef("--listen must be an address such as 127.0.0.1:8080")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(reachable(host), port))
	if err != nil {
		return fmt.Errorf("the gateway takes no connections: %w", err)
	}
	return conn.Close()
}
