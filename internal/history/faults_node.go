//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
)

// A fault breaks something, waits until that has had its effect, and mends it.
type fault struct {
	name   string
	inject func(*fleet)
}

const (
	withinLease = store.LeasePeriod / 4
	beyondLease = store.LeasePeriod * 5 / 4
)

// leased picks a node that holds a lease, and so has the most to get wrong.
func (f *fleet) leased() int { return f.random.IntN(leaselessNode) }

var shortPause = fault{"node paused briefly", func(f *fleet) {
	for _, node := range f.random.Perm(nodes) {
		f.processes[node].Freeze()
		time.Sleep(withinLease)
		f.processes[node].Thaw()
		f.awaitReadsBy(node)
	}
}}

var longPause = fault{"node paused past its lease", func(f *fleet) {
	process := f.processes[f.leased()]
	process.Freeze()
	f.hold(beyondLease)
	if !f.lockedByNodes {
		f.awaitMore(writes, 10)
	}
	process.Thaw()
}}

var killNode = fault{"node killed", func(f *fleet) {
	node := f.random.IntN(nodes)
	f.kill(node)
	f.hold(withinLease)
	f.start(node)
}}

var idleNode = fault{"node idle", func(f *fleet) { f.whileIdle(func(*fleet) {}) }}

var idleFlush = fault{"node idle through FLUSHALL", func(f *fleet) { f.whileIdle(flush.inject) }}

func (f *fleet) whileIdle(inject func(*fleet)) {
	node := f.leased()
	f.board.posts[node].idle.Store(true)
	f.await(fmt.Sprintf("node %d to give its lease up", node), func() bool { return f.state(node) == "idle" })
	f.awaitMore(writes, 3*trimmedMarks)
	inject(f)
	f.board.posts[node].idle.Store(false)
}

var (
	cutRequests = cut("node's requests lost", testserver.ToServer, (*fleet).leased)
	cutReplies  = cut("node's replies lost", testserver.ToClient, (*fleet).leased)
	cutBoth     = cut("node cut off both ways", testserver.Both, (*fleet).leased)
	cutLoner    = cut("leaseless node cut off", testserver.Both, func(*fleet) int { return leaselessNode })
)

func cut(name string, direction testserver.Direction, victim func(*fleet) int) fault {
	return fault{name, func(f *fleet) {
		node := victim(f)
		f.proxies[node].Blackhole(direction)
		f.hold(beyondLease)
		f.await(fmt.Sprintf("node %d to notice", node), func() bool { return f.state(node) == "cut off" })
		f.awaitMore(writes, 10)
		f.awaitReadsBy(node)
		// Otherwise what was sent meanwhile arrives now, seconds late.
		if f.random.IntN(2) == 0 {
			f.proxies[node].Cut()
		}
		f.proxies[node].Heal()
	}}
}

// A pause would not do: the doorbell's messages wait for the node, and bring it the marks.
var fallBehind = fault{"node left below the floor", func(f *fleet) {
	proxy := f.proxies[f.leased()]
	proxy.Blackhole(testserver.Both)
	f.awaitMore(writes, 3*trimmedMarks)
	proxy.Cut()
	proxy.Heal()
}}

var slowNetwork = fault{"node's network slow", func(f *fleet) {
	proxy := f.proxies[f.leased()]
	// Round trips well inside the store's timeout, and then on its edge.
	for _, delay := range []time.Duration{10 * time.Millisecond, 45 * time.Millisecond} {
		proxy.Delay(delay)
		f.hold(time.Second)
	}
	proxy.Heal()
}}

var dropConnections = fault{"connections dropped", func(f *fleet) {
	for range 10 {
		f.proxies[f.random.IntN(nodes)].Cut()
		f.hold(100 * time.Millisecond)
	}
}}
