package hitpath

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/hit"
)

const (
	firstBuffer = 4 << 10
	// maxHead is the longest head that is read here. net/http judges longer ones.
	maxHead = 16 << 10
)

// A conn is an HTTP/1.1 connection. net/http never has two reads of it running,
// and changes its state only between them, so only Close needs atomics.
type conn struct {
	net.Conn // the socket, or TLS over it
	socket   *socket
	server   *http.Server
	answer   hit.Func
	direct   direct

	// in holds what has been read; in[used:] has been neither answered nor handed over.
	in   []byte
	used int
	out  []byte
	head head

	owner owner
	// owed is how much of the current request net/http has yet to be given.
	owed int64
	// err ends the connection once the hit loop has returned.
	err error

	waiting  waiting
	answered bool // a hit has been sent since the deadline was set

	activity atomic.Int32
	onlyHits atomic.Bool
}

// An owner is who reads the next bytes.
type owner uint8

const (
	hitLoop owner = iota
	serverForOne
	serverForGood
)

// A conn's activity lets Close wait for a hit that is being sent, which net/http knows nothing of.
const (
	quiet = iota
	sending
	closeWhenSent
)

func (l *Listener) newConn(transport net.Conn, s *socket) *conn {
	c := &conn{
		Conn: transport, socket: s, server: l.server,
		answer: l.answerer(s.RemoteAddr().String()),
		in:     make([]byte, 0, firstBuffer),
		// net/http has just set the deadline for a first request's head.
		waiting: forHead,
	}
	c.head.request.Header = make(http.Header)
	if transport == s {
		c.direct.open(s.Conn)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.sockets[s]; open {
		l.sockets[s] = c
	}
	return c
}

// enter follows the state that net/http has the connection in.
func (c *conn) enter(state http.ConnState) {
	switch {
	case c.owner == serverForGood:
	case state == http.StateIdle && c.owed == 0:
		c.owner, c.waiting = hitLoop, forRequest
	case state == http.StateIdle || state == http.StateHijacked:
		c.owner = serverForGood
	}
}

// Read returns only what net/http is to handle.
func (c *conn) Read(p []byte) (n int, err error) {
	if c.owner == hitLoop {
		if err := c.serveHits(); err != nil {
			return 0, err
		}
	}
	if c.owner == serverForOne {
		if c.owed == 0 {
			return 0, c.watchForClose()
		}
		p = p[:min(int64(len(p)), c.owed)]
	}
	if c.used < len(c.in) {
		n = copy(p, c.in[c.used:])
		c.used += n
	} else {
		n, err = c.Conn.Read(p)
	}
	c.owed -= int64(n)
	return n, err
}

// watchForClose is net/http's read, during a request, to see whether the client
// has left. Bytes of the next request stay here: any that net/http had buffered
// would be read as the start of whichever request it is handed next.
func (c *conn) watchForClose() error {
	if c.used < len(c.in) {
		return nil
	}
	n, err := c.Conn.Read(c.space())
	c.in = c.in[:len(c.in)+n]
	return err
}

// space returns the free end of the input buffer.
func (c *conn) space() []byte {
	if c.used > 0 {
		c.in, c.used = c.in[:copy(c.in, c.in[c.used:])], 0
	}
	if len(c.in) == cap(c.in) {
		c.in = slices.Grow(c.in, maxHead-len(c.in))
	}
	return c.in[len(c.in):cap(c.in)]
}

// serveHits answers requests until one is for net/http, or the connection ends.
func (c *conn) serveHits() error {
	for more := c.received(0); more; {
		err := c.receive()
		if errors.Is(err, os.ErrDeadlineExceeded) && c.extendDeadline() {
			continue
		}
		if errors.Is(err, io.EOF) && c.used < len(c.in) {
			c.handOver(serverForGood, 0) // for net/http to say what is wrong with it
		} else if err != nil {
			c.err = err
		}
		more = false
	}
	return c.err
}

// receivePortably reads until received has had enough.
func (c *conn) receivePortably() error {
	for {
		n, err := c.Conn.Read(c.space())
		if n > 0 && !c.received(n) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// received takes n more bytes of input, answers the hits that are complete, and reports whether it wants more.
func (c *conn) received(n int) bool {
	c.in = c.in[:len(c.in)+n]
	for c.err == nil && c.used < len(c.in) {
		switch verdict := c.head.parse(c.in[c.used:]); {
		case verdict == incomplete && len(c.in)-c.used < maxHead:
			c.await(forHead)
			return true
		case verdict == incomplete || verdict == doubtful:
			c.handOver(serverForGood, 0)
			return false
		case verdict == delimited || !c.tryHit():
			c.handOver(serverForOne, int64(c.head.length)+c.head.bodyLength)
			return false
		}
		c.used += c.head.length
		c.answered = true
		c.await(forNextHit)
	}
	return c.err == nil
}

func (c *conn) handOver(to owner, length int64) {
	c.owner, c.owed = to, length
	c.onlyHits.Store(false)
	// net/http may be inside its first read of a head, and would keep this loop's deadline.
	c.await(forHead)
}

func (c *conn) tryHit() bool {
	if !c.activity.CompareAndSwap(quiet, sending) {
		return false
	}
	response, ok := c.answer(&c.head.request, c.out[:0])
	if ok {
		c.out = response.Head
		if c.waiting != forNextHit {
			c.onlyHits.Store(true)
		}
		c.err = c.send(response.Head, response.Body)
		if response.Done != nil {
			response.Done()
		}
	}
	if !c.activity.CompareAndSwap(sending, quiet) {
		// net/http closes the connection when its read fails.
		c.activity.Store(quiet)
		c.err = io.EOF
	}
	return ok
}

// maxJoined is the largest body that is copied behind its head to share a TLS record with it.
const maxJoined = 4 << 10

func (c *conn) sendPortably(head, body []byte) (err error) {
	switch {
	case c.Conn == c.socket:
		_, err = c.socket.writeAll(net.Buffers{head, body})
	case len(body) <= maxJoined:
		c.out = append(head, body...)
		_, err = c.Conn.Write(c.out)
	default:
		if _, err = c.Conn.Write(head); err == nil {
			_, err = c.Conn.Write(body)
		}
	}
	return err
}

func (c *conn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *conn) Close() error {
	if c.activity.CompareAndSwap(sending, closeWhenSent) || c.activity.Load() == closeWhenSent {
		return nil
	}
	return c.Conn.Close()
}

// waiting is what the read deadline is set for.
type waiting uint8

const (
	// forRequest allows the server's idle timeout.
	forRequest waiting = iota
	// forHead allows its header timeout, counted from a head's first bytes.
	forHead
	// forNextHit allows a short while, and is renewed when it passes. A busy
	// connection then sets one deadline per while, not one per request.
	forNextHit
)

func (c *conn) shortWhile() time.Duration { return min(time.Second, c.server.IdleTimeout/4) }

func (c *conn) await(w waiting) {
	if c.waiting == w {
		return
	}
	c.waiting = w
	timeout := c.server.ReadHeaderTimeout
	if w == forNextHit {
		timeout = c.shortWhile()
	}
	_ = c.SetReadDeadline(time.Now().Add(timeout)) // the read reports a closed connection
}

// extendDeadline reports whether a deadline that has passed was only a short while's.
func (c *conn) extendDeadline() bool {
	if c.waiting != forNextHit {
		return false
	}
	timeout := c.shortWhile()
	if !c.answered {
		c.waiting, timeout = forRequest, c.server.IdleTimeout-timeout
	}
	c.answered = false
	return c.SetReadDeadline(time.Now().Add(timeout)) == nil
}
