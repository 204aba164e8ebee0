package main

import (
	"fmt"
	"net"
	"path/filepath"
	"strconv"

	"github.com/larder-cache/larder/internal/testserver"
)

// A fleet is one way to cache the origin.
type fleet struct {
	title string
	// program has to be installed. It is empty for Larder, which is built.
	program string
	// silent has the origin keep its quota to itself.
	silent bool
	// start returns the addresses of the nodes.
	start func(t testserver.T, origin string) []string
}

var fleets = map[string]fleet{
	"learned":    {title: "Larder, learned", start: func(t testserver.T, origin string) []string { return startLarder(t, origin) }},
	"configured": {title: "Larder, configured", silent: true, start: startConfigured},
	"both":       {title: "Larder, configured and learned", start: startConfigured},
	"varnish":    {title: "Varnish", program: "varnishd", start: startVarnish},
	"nginx":      {title: "nginx", program: "nginx", start: startNginx},
}

func startLarder(t testserver.T, origin string, flags ...string) []string {
	redis := testserver.StartRedis(t)
	return startNodes(t, func(addr, _ string) []string {
		return append([]string{*binary, "serve", "--origin", "http://" + origin, "--listen", addr, "--admin", "off", "--store", redis.URL}, flags...)
	})
}

// Varnish takes its grace from stale-while-revalidate.
const varnishVCL = `vcl 4.1;

backend origin {
	.host = "%s";
	.port = "%s";
}

sub vcl_backend_response {
	# Or the refusal would replace the stale page.
	if (bereq.is_bgfetch && (beresp.status == 429 || beresp.status >= 500)) {
		return (abandon);
	}
}
`

func startVarnish(t testserver.T, origin string) []string {
	host, port, err := net.SplitHostPort(origin)
	check(t, err)
	return startNodes(t, func(addr, dir string) []string {
		vcl := writeFile(t, dir, "default.vcl", fmt.Sprintf(varnishVCL, host, port))
		// A jail changes user, which clears the parent-death signal.
		return []string{installed(t, "varnishd"), "-j", "none", "-F", "-T", "none", "-a", addr, "-f", vcl,
			"-n", filepath.Join(dir, "state"), "-s", "malloc,64m"}
	})
}

const nginxConfig = `
daemon off;
worker_processes 1;
pid nginx.pid;
error_log stderr error;

events {}

http {
	access_log off;

	# The compiled-in paths are writable only by root.
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	scgi_temp_path scgi;
	uwsgi_temp_path uwsgi;

	proxy_cache_path cache keys_zone=cache:8m inactive=1d use_temp_path=off;

	upstream origin {
		server %s;
		keepalive 64;
	}

	server {
		listen %s;
		location / {
			proxy_pass http://origin;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
			proxy_cache cache;
			proxy_cache_lock on;
			proxy_cache_background_update on;
			proxy_cache_use_stale error timeout updating http_429 http_500 http_502 http_503 http_504;
		}
	}
}
`

func startNginx(t testserver.T, origin string) []string {
	return startNodes(t, func(addr, dir string) []string {
		return []string{installed(t, "nginx"), "-p", dir, "-c", writeFile(t, dir, "nginx.conf", fmt.Sprintf(nginxConfig, origin, addr))}
	})
}

func startConfigured(t testserver.T, origin string) []string {
	return startLarder(t, origin, "--budget-requests", strconv.Itoa(*requests), "--budget-per", per.String())
}
