package redis

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"
)

const (
	// patience is how long a server may be silent when it owes an answer.
	patience     = time.Second
	dialTimeout  = 2 * time.Second
	pingInterval = 250 * time.Millisecond
	bufferSize   = 128 << 10
)

// dial makes a socket that is closed when ctx is done.
func dial(ctx context.Context, address string, config *tls.Config) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	dial := dialer.DialContext
	if config != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext
	}
	c, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: c}
	s.forget = context.AfterFunc(ctx, func() { _ = s.hangUp() })
	return s, nil
}

// A socket fails its reader when the server has been silent for too long after a write.
// It watches bytes and not whole replies, as rueidis does, because no limit on a reply
// suits both a black hole and a large value on a slow network.
type socket struct {
	net.Conn
	forget func() bool

	// Only the writer uses these.
	greeted    bool
	fullWrites int // in a row

	mu      sync.Mutex
	waiting bool // whether a read deadline is set
}

func (s *socket) Write(p []byte) (int, error) {
	// A run of full buffers is a large value, whose answer cannot come before its end.
	// Other writes show no progress: the kernel takes them even for a black hole.
	sending := s.fullWrites >= 2
	if s.fullWrites++; len(p) < bufferSize {
		s.fullWrites = 0
	}
	// The deadline is set first, or the answer could come before it and leave it standing.
	s.mu.Lock()
	if !s.waiting || sending {
		s.waiting = true
		_ = s.SetReadDeadline(time.Now().Add(patience)) // fails only if Write will
	}
	s.mu.Unlock()

	n, err := s.Conn.Write(p)
	if err != nil && !s.greeted {
		// TLS 1.3 rejects a client's certificate after the handshake. The hang-up may fail
		// this write, and the reason is then still to be read. Nobody else reads yet.
		_, reason := s.Conn.Read(make([]byte, 1))
		if isRefusal(reason) {
			err = reason
		}
	}
	s.greeted = true
	return n, err
}

// Read stops the clock at any byte. If more is owed, the next command or ping starts it again.
func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.mu.Lock()
	if s.waiting && n > 0 {
		s.waiting = false
		_ = s.SetReadDeadline(time.Time{})
	}
	s.mu.Unlock()
	return n, err
}

// SetDeadline keeps rueidis from replacing the socket's own deadline.
func (s *socket) SetDeadline(time.Time) error { return nil }

func (s *socket) Close() error {
	s.forget()
	return s.hangUp()
}

// hangUp skips TLS's parting message, which can block for seconds.
func (s *socket) hangUp() error {
	if c, ok := s.Conn.(*tls.Conn); ok {
		return c.NetConn().Close()
	}
	return s.Conn.Close()
}
