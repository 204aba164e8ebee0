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
	// batch is set once the connection is known to be HTTP/2.
	batch atomic.Pointer[batch]

	// These are writeBoth's, and would be allocated for each call if they were local.
	both      [2][]byte
	unwritten net.Buffers
}

func (s *socket) beginBatching() { s.batch.Store(newBatch(s.writeNow)) }

func (s *socket) Write(p []byte) (int, error) {
	if b := s.batch.Load(); b != nil {
		return b.write(p)
	}
	return s.writeNow(p)
}

func (s *socket) writeNow(p []byte) (total int, err error) {
	for {
		s.allowStall()
		n, err := s.Conn.Write(p[total:])
		if total += n; n == 0 || !s.stalled(err) {
			return total, err
		}
	}
}

// writeBoth is Write in one system call. Only the hit loop uses it.
func (s *socket) writeBoth(head, body []byte) error {
	s.both = [2][]byte{head, body}
	s.unwritten = s.both[:]
	defer clear(s.both[:])
	for {
		s.allowStall()
		if n, err := s.unwritten.WriteTo(s.Conn); n == 0 || !s.stalled(err) {
			return err
		}
	}
}

func (s *socket) allowStall() {
	if !s.hasDeadline.Load() {
		_ = s.Conn.SetWriteDeadline(time.Now().Add(s.listener.stallTimeout)) // the write reports a closed connection
	}
}

func (s *socket) stalled(err error) bool {
	return !s.hasDeadline.Load() && errors.Is(err, os.ErrDeadlineExceeded)
}

func (s *socket) SetWriteDeadline(t time.Time) error {
	s.hasDeadline.Store(!t.IsZero())
	return s.Conn.SetWriteDeadline(t)
}

func (s *socket) SetDeadline(t time.Time) error {
	s.hasDeadline.Store(!t.IsZero())
	return s.Conn.SetDeadline(t)
}

func (s *socket) CloseWrite() error {
	if b := s.batch.Load(); b != nil {
		b.wait()
	}
	return closeWrite(s.Conn)
}

func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Close does not lose what Write has accepted.
func (s *socket) Close() error {
	if b := s.batch.Load(); b != nil && b.deferUntilSent(func() { _ = s.abort() }) {
		return nil
	}
	return s.abort()
}

func (s *socket) abort() error {
	defer s.listener.forget(s)
	return s.Conn.Close()
}
