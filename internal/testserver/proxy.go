package testserver

import (
	"net"
	"strings"
	"sync"
	"time"
)

// Direction is a set of the ways that bytes travel through a Proxy.
type Direction int

// The directions.
const (
	ToServer Direction = 1 << iota
	ToClient
	Both = ToServer | ToClient
)

// Proxy is a TCP proxy that imitates a bad network. Any goroutine may call its methods.
type Proxy struct {
	// Addr is the host and port that it listens on.
	Addr string

	target  string
	running sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	blocked Direction
	delay   time.Duration
	conns   map[net.Conn]bool
	closed  bool
}

// StartProxy starts a proxy to the server at addr.
func StartProxy(t T, addr string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", loopback("0"))
	must(t, err)
	p := &Proxy{Addr: listener.Addr().String(), target: addr, conns: map[net.Conn]bool{}}
	p.changed.L = &p.mu
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		p.change(func() { p.closed = true })
		p.Cut()
		p.running.Wait()
	})
	return p
}

// URL turns a URL of the server into one that goes through the proxy.
func (p *Proxy) URL(direct string) string { return strings.Replace(direct, p.target, p.Addr, 1) }

// Blackhole lets nothing through in a direction, not even a close, on old connections and
// new. As with TCP over a lossy network, what was sent arrives after Heal, unless Cut is first.
func (p *Proxy) Blackhole(d Direction) { p.change(func() { p.blocked = d }) }

// Delay makes bytes take d longer in each direction.
func (p *Proxy) Delay(d time.Duration) { p.change(func() { p.delay = d }) }

// Heal undoes Blackhole and Delay.
func (p *Proxy) Heal() { p.change(func() { p.blocked, p.delay = 0, 0 }) }

// Cut closes the open connections, and drops what they hold. New ones are accepted.
func (p *Proxy) Cut() {
	p.change(func() {
		for conn := range p.conns {
			conn.Close()
		}
		clear(p.conns)
	})
}

func (p *Proxy) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.changed.Broadcast()
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	var open bool
	p.change(func() {
		if open = !p.closed; open {
			p.conns[client], p.conns[server] = true, true
		}
	})
	if open {
		p.running.Go(func() { p.forward(client, server, ToServer) })
		p.forward(server, client, ToClient)
	}
}

// A chunk is bytes on their way, or the end of them.
type chunk struct {
	data []byte
	sent time.Time
	last bool
}

// forward copies one direction, then closes its receiver, which ends the other direction.
func (p *Proxy) forward(from, to net.Conn, d Direction) {
	// Reading goes on while chunks wait, so that a delay does not also limit throughput.
	chunks := make(chan chunk, 1024)
	p.running.Go(func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			chunks <- chunk{append([]byte(nil), buffer[:n]...), time.Now(), err != nil}
			if err != nil {
				return
			}
		}
	})
	for c := range chunks {
		if !p.admit(c, to, d) {
			continue
		}
		if _, err := to.Write(c.data); err != nil || c.last {
			to.Close()
			p.change(func() { delete(p.conns, to) })
		}
	}
}

// admit waits until a chunk is due, and reports whether its receiver is still open.
func (p *Proxy) admit(c chunk, to net.Conn, d Direction) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.conns[to] {
		if p.blocked&d != 0 {
			p.changed.Wait()
			continue
		}
		wait := p.delay - time.Since(c.sent)
		if wait <= 0 {
			return true
		}
		timer := time.AfterFunc(wait, func() { p.change(func() {}) })
		p.changed.Wait()
		timer.Stop()
	}
	return false
}
