//go:build unix

package gateway

import (
	"errors"
	"net"
	"syscall"
)

const canProbe = true

// A probe looks at a socket without waiting.
type probe struct {
	raw  syscall.RawConn
	read func(fd uintptr)
	err  error
}

func (p *probe) open(c net.Conn) {
	if socket, ok := c.(syscall.Conn); ok {
		p.raw, _ = socket.SyscallConn() // without it, the connection is not used again
	}
	var one [1]byte
	p.read = func(fd uintptr) { _, p.err = syscall.Read(int(fd), one[:]) }
}

// silent reports whether the connection is open and has nothing to be read.
func (p *probe) silent() bool {
	return p.raw != nil && p.raw.Control(p.read) == nil && errors.Is(p.err, syscall.EAGAIN)
}
