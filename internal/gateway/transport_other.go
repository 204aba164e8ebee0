//go:build !unix

package gateway

import "net"

// Here a socket cannot be looked at without waiting, so http.Transport sends every request.
const canProbe = false

type probe struct{}

func (probe) open(net.Conn) {}

func (probe) silent() bool { return false }
