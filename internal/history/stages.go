//go:build linux

package main

import "github.com/larder-cache/larder/internal/testserver"

// A stage is one store and the faults that it is put through.
type stage struct {
	name    string
	start   func(testserver.T) *backend
	trimmed bool
	faults  []fault
}

// allStages has every fault, on each store where it can happen in a way of its own.
var allStages = []stage{
	{name: "redis", start: startRedis, faults: []fault{
		shortPause, longPause, killNode, idleFlush, cutRequests, cutReplies, cutBoth, cutLoner, slowNetwork, dropConnections,
		freezeStore, stopStore, rollBack, flush, flushUnheard, evict, fill,
	}},
	{name: "redis-trimmed", start: startRedis, trimmed: true, faults: []fault{fallBehind, longPause, killNode, idleNode, rollBack}},
	{name: "sentinel", start: startSentinel, faults: []fault{failOver, failOver, longPause}},
	{name: "cluster", start: startCluster, faults: []fault{reshard, moveLedger, moveLedger, killNode}},
	{name: "postgres", start: startPostgres, faults: []fault{
		shortPause, longPause, killNode, cutRequests, cutReplies, dropConnections, freezeStore, restartStore, stopStore,
	}},
	{name: "pgbouncer-trimmed", start: startBouncer, trimmed: true, faults: []fault{fallBehind, longPause, cutBoth, restartStore}},
	{name: "sqlite", start: startSQLite, faults: []fault{shortPause, longPause, killNode, killNode}},
	{name: "sqlite-trimmed", start: startSQLite, trimmed: true, faults: []fault{longPause, killNode}},
}
