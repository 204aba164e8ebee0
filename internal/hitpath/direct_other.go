//go:build !linux || !(amd64 || arm64)

package hitpath

import "net"

// direct has no faster way to the socket on this system.
type direct struct{}

func (direct) open(net.Conn) {}

func (c *conn) receive() error { return c.receivePortably() }

func (c *conn) send(head, body []byte) error { return c.sendPortably(head, body) }
