// Package crawl asks a gateway for many pages, inside its origin's budget, and reports what came of each.
package crawl

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/larder-cache/larder/internal/urllist"
)

// ErrNoGateway ends a run, since every other page would fail in the same way.
var ErrNoGateway = errors.New("the gateway cannot be reached")

// Config says where requests go, and what they hold.
type Config struct {
	// Gateway is the only server that is ever called.
	Gateway urllist.Address
	// Usual, if set, is the address to ask for paths under, in place of Gateway.
	Usual urllist.Address
	// Own is set if the gateway is in this process, so that its certificate needs no check.
	Own bool
	// Header replaces the default headers of the same names. An empty value removes one.
	Header http.Header
	// Concurrency is the most requests at once.
	Concurrency int
}

// A Client sends requests to one gateway.
type Client struct {
	config    Config
	transport *http.Transport
	// numeric is set if the gateway was given by an address, which its certificate will not name.
	numeric bool
	pause   pause
}

// NewClient returns a Client that connects to the gateway whatever a page's host is, and uses no proxy.
func NewClient(config Config) *Client {
	gateway := url.URL{Host: config.Gateway.Host}
	port := cmp.Or(gateway.Port(), config.Gateway.Scheme) // the dialer knows a scheme's port by its name
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	return &Client{
		config:  config,
		numeric: net.ParseIP(gateway.Hostname()) != nil,
		transport: &http.Transport{
			DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
				conn, err := dialer.DialContext(ctx, network, net.JoinHostPort(gateway.Hostname(), port))
				if err != nil {
					return nil, fmt.Errorf("%w: %w", ErrNoGateway, err)
				}
				return conn, nil
			},
			TLSClientConfig:     &tls.Config{InsecureSkipVerify: config.Own},
			TLSHandshakeTimeout: dialer.Timeout,
			MaxIdleConns:        config.Concurrency,
			MaxIdleConnsPerHost: config.Concurrency,
			IdleConnTimeout:     time.Minute,
		},
	}
}

// Close closes the connections that are idle.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Get asks for a page, with extra headers, and asks again for as long as a rate limit
// holds it back. It follows no redirect. The caller must close the response's body.
func (c *Client) Get(ctx context.Context, page urllist.Address, extra http.Header) (*http.Response, error) {
	request := c.request(page, extra).WithContext(ctx)
	for backoff := minPause; ; backoff = min(2*backoff, maxBackoff) {
		if err := c.pause.wait(ctx); err != nil {
			return nil, err
		}
		response, err := c.transport.RoundTrip(request)
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return nil, fmt.Errorf("%w: %w", ErrNoGateway, err)
		}
		if err != nil {
			return nil, err
		}
		wait, held := heldFor(response)
		if !held {
			return response, nil
		}
		c.pause.extend(cmp.Or(wait, backoff), page)
		Discard(response)
	}
}

// request builds what a visitor's browser, and the proxy that ends its TLS, would send.
func (c *Client) request(page urllist.Address, extra http.Header) *http.Request {
	gateway := c.config.Gateway
	header := http.Header{
		"Accept":      {"text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"},
		"Larder-Warm": {"1"},
		"User-Agent":  {"larder"},
	}
	if page.Scheme == "https" && gateway.Scheme == "http" {
		header.Set("X-Forwarded-Proto", "https")
	}
	maps.Copy(header, extra)
	maps.Copy(header, c.config.Header)
	maps.DeleteFunc(header, func(_ string, values []string) bool { return values[0] == "" })
	host := cmp.Or(header.Get("Host"), page.Host, c.config.Usual.Host, gateway.Host)

	gateway.Target = page.Target
	if c.numeric && gateway.Scheme == "https" {
		gateway.Host = host // the name that the certificate is checked for
	}
	return &http.Request{Method: http.MethodGet, URL: gateway.URL(), Host: host, Header: header}
}

// Discard closes a body that is not wanted. It reads a short one first, which keeps the connection.
func Discard(response *http.Response) {
	if response.ContentLength >= 0 && response.ContentLength <= 256<<10 {
		_, _ = io.Copy(io.Discard, response.Body) // a failure only costs the connection
	}
	response.Body.Close()
}
