//go:build linux

package main

import (
	"path/filepath"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/testserver"
)

// A backend is a running store, with the handles that faults need.
type backend struct {
	url string
	// server is set if the store is a single server. Each node then reaches it through its own proxy.
	server interface {
		Freeze()
		Thaw()
		Kill()
		Restart(...string)
	}
	proxies []*testserver.Proxy

	redis    *testserver.Redis
	sentinel *testserver.Sentinel
	cluster  *testserver.Cluster

	// lockedByNodes says that a paused node can hold the store's write lock, and so stop the others' writes.
	lockedByNodes bool
}

func (b *backend) urlFor(node int) string {
	if b.proxies == nil {
		return b.url
	}
	return b.proxies[node].URL(b.url)
}

func proxiesTo(t testserver.T, addr string) (proxies []*testserver.Proxy) {
	for range nodes {
		proxies = append(proxies, testserver.StartProxy(t, addr))
	}
	return proxies
}

func startRedis(t testserver.T) *backend {
	r := testserver.StartRedis(t)
	return &backend{url: r.URL, server: r, redis: r, proxies: proxiesTo(t, r.Addr)}
}

func startSentinel(t testserver.T) *backend {
	s := testserver.StartSentinel(t)
	return &backend{url: s.URL, sentinel: s}
}

func startCluster(t testserver.T) *backend {
	c := testserver.StartCluster(t)
	return &backend{url: c.URL, cluster: c}
}

func startPostgres(t testserver.T) *backend {
	p := testserver.StartPostgres(t)
	return &backend{url: p.Database(t), server: p, proxies: proxiesTo(t, p.Addr)}
}

func startBouncer(t testserver.T) *backend {
	p := testserver.StartPostgres(t)
	// After a restart it would otherwise refuse clients for 15 seconds.
	b := testserver.StartBouncer(t, p, "server_login_retry = 1")
	return &backend{url: b.URL(p.Database(t)), server: p, proxies: proxiesTo(t, b.Addr)}
}

func startSQLite(t testserver.T) *backend {
	return &backend{url: "sqlite:" + filepath.Join(tempDir(t), "cache.db"), lockedByNodes: true}
}

// trimmedMarks is less than a second's worth.
const trimmedMarks = 32

func (b *backend) trim() {
	separator := "?"
	if strings.Contains(b.url, "?") {
		separator = "&"
	}
	b.url += separator + "max_marks=" + strconv.Itoa(trimmedMarks)
}
