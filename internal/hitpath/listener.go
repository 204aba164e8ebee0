// Package hitpath answers fresh hits below net/http, whose own cost per request
// is about that of the socket.
//
// Its connections read each request head themselves while net/http has them
// idle, and the body of a POST that may be a query. A hit is written at once.
// Any other request, and a connection's first, is handed to net/http, and the
// connection comes back afterwards; at any doubt about where a request ends, it is
// handed over for good. The package decides nothing about caching: it builds an
// http.Request and asks the middleware's own code.
package hitpath

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/hit"
)

// Listener is the listener of one http.Server.
type Listener struct {
	net.Listener
	server       *http.Server
	tls          *tls.Config
	stallTimeout time.Duration
	shortWhile   time.Duration // see forNextHit
	answerer     func(remoteAddr string) hit.Func
	takesPost    func(*http.Request) bool

	handshakes sync.Once
	accepted   chan accepted
	closing    context.Context
	markClosed context.CancelFunc

	mu       sync.Mutex
	sockets  map[*socket]struct{}
	draining bool
	drained  chan struct{}
}

type accepted struct {
	conn net.Conn
	err  error
}

// Listen wraps a TCP listener for server.Serve. It takes the server's ConnState
// hook, obeys its header and idle timeouts, which must be set, and serves TLS if it
// has a TLSConfig. A client that takes none of a response for stallTimeout is cut
// off. answerer is called once per connection. takesPost says from a POST's head whether
// to wait for its body and offer that too; any other is handed over at once.
func Listen(tcp net.Listener, server *http.Server, stallTimeout time.Duration,
	answerer func(remoteAddr string) hit.Func, takesPost func(*http.Request) bool,
) *Listener {
	l := &Listener{
		Listener: tcp, server: server, tls: server.TLSConfig.Clone(), stallTimeout: stallTimeout, answerer: answerer, takesPost: takesPost,
		shortWhile: min(time.Second, server.IdleTimeout/4),
		accepted:   make(chan accepted), sockets: map[*socket]struct{}{}, drained: make(chan struct{}),
	}
	l.closing, l.markClosed = context.WithCancel(context.Background())
	server.ConnState = func(c net.Conn, state http.ConnState) {
		if own, ok := c.(interface{ enter(http.ConnState) }); ok {
			own.enter(state)
		}
	}
	return l
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	if l.tls == nil {
		s, err := l.acceptSocket()
		if err != nil {
			return nil, err
		}
		return l.newConn(s, s), nil
	}
	l.handshakes.Do(func() { go l.acceptTLS() })
	select {
	case a := <-l.accepted:
		return a.conn, a.err
	case <-l.closing.Done():
		return nil, net.ErrClosed
	}
}

func (l *Listener) acceptSocket() (*socket, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: c, listener: l}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.draining {
		return nil, errors.Join(net.ErrClosed, c.Close())
	}
	l.sockets[s] = struct{}{}
	return s, nil
}

// acceptTLS shakes hands before net/http gets a connection, to learn its protocol.
func (l *Listener) acceptTLS() {
	for l.closing.Err() == nil {
		if s, err := l.acceptSocket(); err != nil {
			l.deliver(accepted{err: err})
		} else {
			go l.handshake(s)
		}
	}
}

func (l *Listener) handshake(s *socket) {
	ctx, cancel := context.WithTimeout(l.closing, l.server.ReadHeaderTimeout)
	defer cancel()
	secured := tls.Server(s, l.tls)
	err := secured.HandshakeContext(ctx)
	state := secured.ConnectionState()
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case notTLS:
		// net/http tells a client that spoke plain HTTP so.
		l.deliver(accepted{conn: secured})
	case err == nil && state.NegotiatedProtocol == "h2":
		s.beginBatching()
		l.deliver(accepted{conn: secured})
	case err != nil:
		_ = s.Close() // scanners and health checks end this way all the time
	default:
		c := l.newConn(secured, s)
		c.head.request.TLS = &state
		l.deliver(accepted{conn: tlsConn{c}})
	}
}

func (l *Listener) deliver(a accepted) {
	select {
	case l.accepted <- a:
	case <-l.closing.Done():
		if a.conn != nil {
			_ = a.conn.Close()
		}
	}
}

// tlsConn lets net/http fill in Request.TLS.
type tlsConn struct{ *conn }

func (c tlsConn) ConnectionState() tls.ConnectionState { return *c.head.request.TLS }

// Close stops accepting. Open connections go on.
func (l *Listener) Close() error {
	l.markClosed()
	return l.Listener.Close()
}

func (l *Listener) forget(s *socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.sockets[s]; open {
		delete(l.sockets, s)
		if l.draining && len(l.sockets) == 0 {
			close(l.drained)
		}
	}
}

// Shutdown is the server's Shutdown, and also waits for the hits that are being
// sent and for hijacked connections, which net/http takes to be finished.
func (l *Listener) Shutdown(ctx context.Context) error {
	l.mu.Lock()
	if !l.draining && len(l.sockets) == 0 {
		close(l.drained)
	}
	l.draining = true
	l.mu.Unlock()
	// net/http closes the connections that it has idle, which all in the hit loop
	// are. It starts no request from now on, so one that is handed over is not cut.
	if err := l.server.Shutdown(ctx); err != nil {
		return err
	}
	select {
	case <-l.drained:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Abort closes the listener and every connection at once.
func (l *Listener) Abort() {
	_ = l.Close() // it may be closed already
	l.mu.Lock()
	sockets := slices.Collect(maps.Keys(l.sockets))
	l.mu.Unlock()
	for _, s := range sockets {
		_ = s.abort()
	}
	_ = l.server.Close()
}
