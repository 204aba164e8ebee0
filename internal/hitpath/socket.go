package hitpath

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// A socket is a client's TCP connection, whose writes fail once the client has
// stopped reading. A deadline on a whole response would cut off slow downloads
// and event streams. It lies beneath TLS, where a timeout can still be retried.
type socket struct {
	net.Conn
	listener *Listener
	// hasDeadline is set while a user of the connection has set a write deadline of its own.
	hasDeadline atomic.Bool
}

func (s *socket) Write(p []byte) (int, error) {
	n, err := s.writeAll(net.Buffers{p})
	return int(n), err
}

func (s *socket) writeAll(buffers net.Buffers) (total int64, err error) {
	for {
		if !s.hasDeadline.Load() {
			_ = s.Conn.SetWriteDeadline(time.Now().Add(s.listener.stallTimeout)) // the write reports a closed connection
		}
		n, err := buffers.WriteTo(s.Conn)
		if total += n; n == 0 || s.hasDeadline.Load() || !errors.Is(err, os.ErrDeadlineExceeded) {
			return total, err
		}
	}
}

func (s *socket) SetWriteDeadline(t time.Time) error {
	s.hasDeadline.Store(!t.IsZero())
	return s.Conn.SetWriteDeadline(t)
}

func (s *socket) SetDeadline(t time.Time) error {
	s.hasDeadline.Store(!t.IsZero())
	return s.Conn.SetDeadline(t)
}

func (s *socket) CloseWrite() error { return closeWrite(s.Conn) }

func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (s *socket) Close() error {
	defer s.listener.forget(s)
	return s.Conn.Close()
}
