package hitpath

import (
	"bytes"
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
	// maxBody is the longest body that is.
	maxBody = 64 << 10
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
	body hit.Body

	owner owner
	// owed is how much of the current request net/http has yet to be given.
	owed int64
	// fresh is set until net/http has had a request. It looks for HTTP/2's preface in
	// the first that it gets, which must therefore be the connection's first.
	fresh bool
	// afterPost is set if the last request was a POST, whoever answered it.
	afterPost bool
	// err ends the connection once the hit loop has returned.
	err error

	waiting  waiting
	answered bool // a hit has been sent since the deadline was set

	activity atomic.Int32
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
	quiet   = 0
	sending = 1 << 0
	closing = 1 << 1
)

func (l *Listener) newConn(transport net.Conn, s *socket) *conn {
	c := &conn{
		Conn: transport, socket: s, server: l.server,
		answer: l.answerer(s.RemoteAddr().String()),
		in:     make([]byte, 0, firstBuffer),
		// net/http has just set the deadline for a first request's head.
		waiting: forHead,
		fresh:   true,
	}
	c.head.request.Header = make(http.Header)
	if transport == s {
		c.direct.open(s.Conn)
	}
	return c
}

// enter follows the state that net/http has the connection in.
func (c *conn) enter(state http.ConnState) {
	switch {
	case c.owner == serverForGood:
	case state == http.StateIdle && c.owed == 0:
		c.owner, c.waiting = hitLoop, forRequest
		c.shrink()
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
		// It grows with what has come, not with what a Content-Length promises.
		c.in = slices.Grow(c.in, max(maxHead-len(c.in), len(c.in)))
	}
	return c.in[len(c.in):cap(c.in)]
}

// shrink gives up a buffer that has grown for a body. A connection keeps it only while it gets hits.
func (c *conn) shrink() {
	if rest := c.in[c.used:]; cap(c.in) > maxHead && len(rest) < firstBuffer {
		c.in, c.used = append(make([]byte, 0, firstBuffer), rest...), 0
		c.body.Bytes = nil
		c.head.forget()
	}
}

// serveHits answers requests until one is for net/http, or the connection ends.
func (c *conn) serveHits() error {
	for c.received(0); c.wantsMore(); {
		switch err := c.receive(); {
		case err == nil:
		case errors.Is(err, os.ErrDeadlineExceeded) && c.extendDeadline():
		case errors.Is(err, os.ErrDeadlineExceeded) && c.waiting == forBody:
			c.handOverOne()
		case errors.Is(err, io.EOF) && c.used < len(c.in):
			c.handOverForGood() // for net/http to say what is wrong with it
		default:
			c.err = err
		}
	}
	return c.err
}

func (c *conn) wantsMore() bool { return c.owner == hitLoop && c.err == nil }

func (c *conn) receivePortably() error {
	n, err := c.Conn.Read(c.space())
	if c.received(n); !c.wantsMore() {
		return nil // an end of input that came with these bytes is found again by the next read
	}
	return err
}

// received takes n more bytes of input and answers the hits that are complete.
func (c *conn) received(n int) {
	c.in = c.in[:len(c.in)+n]
	for c.wantsMore() {
		input := c.in[c.used+c.padding():]
		if len(input) == 0 || (c.waiting == forBody && int64(len(input)) < c.head.end()) {
			return
		}
		switch verdict := c.head.parse(input); {
		case verdict == incomplete && len(input) < maxHead:
			c.await(forHead)
			return
		case verdict == incomplete || verdict == doubtful:
			c.handOverForGood()
		case verdict == delimited || c.fresh || (verdict == posted && !c.socket.listener.takesPost(&c.head.request)):
			c.handOverOne()
		case int64(len(input)) < c.head.end():
			c.await(forBody)
		case !c.tryHit(input[c.head.length:c.head.end()]):
			c.handOverOne()
		default:
			c.used += c.padding() + int(c.head.end())
			c.answered, c.afterPost = true, c.head.isPost
			c.await(forNextHit)
		}
	}
}

// handOverOne gives net/http the request whose head was parsed last.
func (c *conn) handOverOne() {
	c.used += c.padding()
	c.owner, c.owed = serverForOne, c.head.end()
	c.fresh, c.afterPost = false, c.head.isPost
}

func (c *conn) handOverForGood() {
	c.owner = serverForGood
	c.settlePadding()
	if bytes.HasPrefix(c.in[c.used:], []byte("PRI * HTTP/2.0\r\n")) {
		c.socket.beginBatching()
	}
	// net/http keeps this loop's deadline until it has four bytes.
	c.await(forHead)
}

func (c *conn) tryHit(body []byte) bool {
	// No hit begins after Close, which would cut it off in the middle.
	if !c.activity.CompareAndSwap(quiet, sending) {
		c.err = io.EOF
		return false
	}
	defer c.endSending() // even after a panic, or Close would wait for ever
	if len(body) > 0 {
		c.body.Bytes, c.head.request.Body = body, &c.body
	}
	response, ok := c.answer(&c.head.request, c.out[:0])
	if ok {
		c.out = response.Head
		c.err = c.send(response.Head, response.Body)
		if response.Done != nil {
			response.Done()
		}
	}
	return ok
}

func (c *conn) endSending() {
	if c.activity.Add(-sending) == closing {
		c.err = io.EOF // net/http closes the connection again when its read fails
	}
}

// maxJoined is the largest body that is copied behind its head to share a TLS record or a buffer with it.
const maxJoined = 4 << 10

func (c *conn) sendPortably(head, body []byte) (err error) {
	switch {
	case c.Conn == c.socket:
		err = c.socket.writeBoth(head, body)
	case len(body) <= maxJoined:
		c.out = head
		c.out = append(c.out, body...)
		_, err = c.Write(c.out)
	default:
		if _, err = c.Write(head); err == nil {
			_, err = c.Write(body)
		}
	}
	return err
}

func (c *conn) CloseWrite() error { return closeWrite(c.Conn) }

// Close lets a hit finish, since net/http's Shutdown closes a connection that it takes to be idle.
func (c *conn) Close() error {
	if c.activity.Or(closing)&sending != 0 {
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
	// forBody allows one short while for all of a body. A slower one is handed over, so
	// that the server's own limits and answers apply to it, and Shutdown waits for it.
	forBody
)

func (c *conn) await(w waiting) {
	if c.waiting == w {
		return
	}
	c.waiting = w
	timeout := c.server.ReadHeaderTimeout
	if w != forHead {
		timeout = c.socket.listener.shortWhile
	}
	_ = c.SetReadDeadline(time.Now().Add(timeout)) // the read reports a closed connection
}

// extendDeadline reports whether a deadline that has passed was only a short while's.
func (c *conn) extendDeadline() bool {
	if c.waiting != forNextHit {
		return false
	}
	timeout := c.socket.listener.shortWhile
	if !c.answered {
		c.waiting, timeout = forRequest, c.server.IdleTimeout-timeout
		c.shrink()
	}
	c.answered = false
	return c.SetReadDeadline(time.Now().Add(timeout)) == nil
}
