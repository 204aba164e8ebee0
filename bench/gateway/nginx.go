//go:build linux

package main

import (
	"bytes"
	"os"
	"path/filepath"
	"text/template"
)

var nginxConfig = template.Must(template.New("nginx.conf").Parse(`
daemon off;
worker_processes 1;
worker_rlimit_nofile 8192;
pid nginx.pid;
error_log stderr error;

events {
	worker_connections 4096;
}

http {
	access_log off;
	keepalive_requests 1000000000;
	open_file_cache max=4096 inactive=1h;
	open_file_cache_valid 1h;

	# Over loopback, one read and one write measured as fast as sendfile at 16 KB
	# and faster at the other sizes. At 1 MB sendfile costs nginx less CPU, but
	# slows the load generator by more, which halves the rate.
	sendfile off;
	output_buffers 1 1m;

	# The compiled-in paths are writable only by root.
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	scgi_temp_path scgi;
	uwsgi_temp_path uwsgi;

	proxy_cache_path cache keys_zone=cache:128m max_size={{.Budget}} inactive=1d use_temp_path=off;
	proxy_http_version 1.1;

	upstream origin {
		server {{.Origin}};
		keepalive 256;
		keepalive_requests 1000000000;
	}

	upstream compressor {
		server unix:{{.Dir}}/gzip.sock;
		keepalive 256;
	}

	map $http_accept_encoding $encoding {
		~gzip gzip;
		default "";
	}

	server {
		listen {{.Addr}} {{if .HTTP2}}http2{{end}};
		proxy_cache cache;
		proxy_cache_lock on;

		location / {
			proxy_pass http://origin;
			proxy_cache_key $request_uri;
			proxy_set_header Connection "";
		}

		# nginx compresses after its cache, so once per request. Fetching text
		# through a second server that compresses puts gzip in the cache instead.
		location /json/ {
			proxy_pass http://compressor;
			proxy_cache_key $encoding$request_uri;
			proxy_ignore_headers Vary;
			proxy_set_header Connection "";
			proxy_set_header Accept-Encoding $encoding;
		}
	}

	server {
		listen unix:{{.Dir}}/gzip.sock;
		gzip on;
		gzip_comp_level 6;
		gzip_types application/json;
		gzip_vary on;

		location / {
			proxy_pass http://origin;
			proxy_set_header Connection "";
		}
	}
}
`))

func prepareNginx(at site) ([]string, error) {
	var config bytes.Buffer
	err := nginxConfig.Execute(&config, map[string]any{
		"Addr":   at.addr,
		"Origin": at.rig.origin.addr,
		"Dir":    at.dir,
		"Budget": at.rig.budget,
		// Before 1.25.1 a cleartext port speaks HTTP/1.1 or HTTP/2, never both.
		"HTTP2": at.scenario.http2,
	})
	if err != nil {
		return nil, err
	}
	path := filepath.Join(at.dir, "nginx.conf")
	return []string{nginxProgram.path(), "-p", at.dir, "-c", path}, os.WriteFile(path, config.Bytes(), 0o644)
}
