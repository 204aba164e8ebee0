//go:build linux

package main

import (
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
)

var freezeStore = fault{"store frozen", func(f *fleet) {
	f.server.Freeze()
	f.hold(beyondLease)
	f.awaitMore(unconfirmed, 100)
	f.server.Thaw()
}}

// The restart is quick, so that nodes still hold the leases that the server may have lost.
var restartStore = fault{"store killed and restarted", func(f *fleet) { f.server.Restart() }}

var stopStore = fault{"store down past a lease", func(f *fleet) {
	f.server.Kill()
	f.hold(beyondLease)
	f.awaitMore(unconfirmed, 100)
	f.server.Restart()
}}

var rollBack = fault{"older snapshot reloaded", func(f *fleet) {
	f.redis.Do("SAVE")
	f.awaitMore(writes, 40)
	f.redis.Restart()
	if f.redis.Info("rdb_last_load_keys_loaded") == "0" {
		f.t.Fatalf("the snapshot was not reloaded")
	}
}}

var flush = fault{"FLUSHALL", func(f *fleet) { f.redis.Do("FLUSHALL") }}

// The first flush loses a lease that the node still trusts, and the second loses marks that it has missed.
var flushUnheard = fault{"FLUSHALL, one node cut off", func(f *fleet) {
	proxy := f.proxies[f.leased()]
	proxy.Blackhole(testserver.Both)
	flush.inject(f)
	f.hold(beyondLease)
	f.awaitMore(writes, 10)
	flush.inject(f)
	proxy.Cut()
	proxy.Heal()
}}

var evict = fault{"allkeys-lru pressure", func(f *fleet) {
	evicted := f.redis.Info("evicted_keys")
	f.limitMemory("allkeys-lru", f.redis.Info("used_memory"))
	for i := range 200 {
		// It fails if there is nothing left to evict, which is pressure too.
		_, _ = f.redis.Try("SET", "ballast:"+strconv.Itoa(i), strings.Repeat("x", 16<<10), "EX", "5")
		time.Sleep(10 * time.Millisecond)
	}
	if f.redis.Info("evicted_keys") == evicted {
		f.t.Fatalf("nothing was evicted")
	}
	// The ledger is used too often to be chosen until every key must go.
	f.limitMemory("allkeys-lru", "1")
	f.hold(200 * time.Millisecond)
	f.limitMemory("noeviction", "0")
}}

var fill = fault{"full under noeviction", func(f *fleet) {
	f.limitMemory("noeviction", "1")
	if _, err := f.redis.Try("SET", "ballast", "x"); err == nil {
		f.t.Fatalf("Redis is not full")
	}
	f.hold(beyondLease)
	f.awaitMore(callInvalidate, 10)
	f.limitMemory("noeviction", "0")
}}

func (f *fleet) limitMemory(policy, bytes string) {
	f.redis.Do("CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", bytes)
}

var failOver = fault{"failover to a replica that lags", func(f *fleet) {
	// With a password that the primary does not know, the replica cannot connect again.
	replica := f.sentinel.Replica
	replica.Do("CONFIG", "SET", "masterauth", "wrong")
	replica.Do("CLIENT", "KILL", "TYPE", "master")
	f.awaitMore(writes, 30)
	if replica.Info("master_link_status") != "down" {
		f.t.Fatalf("the replica does not lag")
	}
	f.sentinel.Failover()
	replica.Do("CONFIG", "SET", "masterauth", "")
}}

var reshard = fault{"entries' slots moved", func(f *fleet) {
	for range 20 {
		if key, ok := f.cluster.Nodes[f.random.IntN(len(f.cluster.Nodes))].Do("RANDOMKEY").(string); ok {
			f.cluster.MoveSlot(f.cluster.Slot(key), func() { f.hold(50 * time.Millisecond) })
		}
	}
}}

var moveLedger = fault{"ledger's slot moved", func(f *fleet) {
	for _, node := range f.cluster.Nodes {
		if keys := node.Do("KEYS", "*ledger*").([]any); len(keys) > 0 {
			f.cluster.MoveSlot(f.cluster.Slot(keys[0].(string)), func() { f.hold(withinLease) })
			return
		}
	}
	f.t.Fatalf("no key is named like a ledger")
}}
