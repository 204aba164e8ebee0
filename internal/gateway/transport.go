package gateway

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"os"
	"strconv"
	"time"
)

// transport sends the requests that fill the cache, those for an http origin that
// have no body or are small queries, on the caller's goroutine. http.Transport
// passes each between three, which is a fifth of the cost of a miss. It gets all
// other requests, and its settings apply to both.
type transport struct {
	general *http.Transport
	address string // empty if only the general transport is used
	idle    idleConns
}

func newTransport(general *http.Transport, origin *url.URL) *transport {
	t := &transport{general: general, idle: idleConns{limit: general.MaxIdleConnsPerHost, timeout: general.IdleConnTimeout}}
	if origin.Scheme == "http" && canProbe {
		t.address = net.JoinHostPort(origin.Hostname(), strconv.Itoa(portOf(origin)))
	}
	return t
}

func (t *transport) CloseIdleConnections() {
	t.general.CloseIdleConnections()
	t.idle.closeOlderThan(0)
}

// maxDirectBody fits in a socket's buffers, so that it can be written before the answer is read.
const maxDirectBody = 64 << 10

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	small := r.Body == nil || (isQuery(r) && r.ContentLength <= maxDirectBody)
	if t.address == "" || !small || r.Header["Upgrade"] != nil || !isRead(r) {
		return t.sendGenerally(r)
	}
	if c := t.idle.take(); c != nil {
		response, err := t.exchange(c, r)
		// The origin may have closed the connection just as the request was sent.
		if err == nil || c.heard || errors.Is(err, os.ErrDeadlineExceeded) || r.Context().Err() != nil {
			return response, err
		}
	}
	socket, err := t.general.DialContext(r.Context(), "tcp", t.address)
	if err != nil {
		return nil, err
	}
	return t.exchange(newOriginConn(socket), r)
}

func (t *transport) exchange(c *originConn, r *http.Request) (*http.Response, error) {
	body := &originBody{conn: c, idle: &t.idle, unwatch: context.AfterFunc(r.Context(), c.close)}
	c.heard, c.patience, c.allowance = false, 0, t.general.MaxResponseHeaderBytes
	_ = c.socket.SetDeadline(time.Now().Add(t.general.ResponseHeaderTimeout)) // the write reports a closed connection
	response, err := c.ask(r)
	if err != nil {
		body.release(false)
		if r.Context().Err() != nil {
			err = context.Cause(r.Context())
		}
		return nil, err
	}
	c.allowance = math.MaxInt64
	_ = c.socket.SetDeadline(time.Time{})
	if !mayPause(r, response) {
		c.patience = t.general.ResponseHeaderTimeout
	}
	body.ctx, body.content, body.reusable = r.Context(), response.Body, !response.Close && !r.Close
	if response.Body == http.NoBody {
		body.release(body.reusable)
	} else {
		response.Body = body
	}
	return response, nil
}

// An originConn is an HTTP/1.1 connection that is read only while a response is due.
type originConn struct {
	socket net.Conn
	in     *bufio.Reader
	out    *bufio.Writer
	probe  probe

	heard     bool          // some of the current response has arrived
	allowance int64         // how much more of it may be read
	patience  time.Duration // how long each read of its body may take, if that is limited
	idleSince time.Time
}

func newOriginConn(socket net.Conn) *originConn {
	c := &originConn{socket: socket, out: bufio.NewWriter(socket)}
	c.in = bufio.NewReader(c)
	c.probe.open(socket)
	return c
}

var (
	errLongHead = errors.New("the origin's response header is too long")
	errSwitched = errors.New("the origin switched protocols unasked")
)

func (c *originConn) Read(p []byte) (int, error) {
	if c.allowance <= 0 {
		return 0, errLongHead
	}
	if c.patience > 0 {
		_ = c.socket.SetReadDeadline(time.Now().Add(c.patience))
	}
	n, err := c.socket.Read(p)
	c.allowance -= int64(n)
	c.heard = c.heard || n > 0
	return n, err
}

func (c *originConn) close() { _ = c.socket.Close() }

// ask returns the final response. Interim ones count against its allowance.
func (c *originConn) ask(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		// A body of its own can be sent again, and net/http writes one that it knows to be in memory with the head.
		body, err := r.GetBody()
		if err != nil {
			return nil, err
		}
		_ = r.Body.Close()
		r = r.WithContext(r.Context())
		r.Body = body
	}
	if err := errors.Join(r.Write(c.out), c.out.Flush()); err != nil {
		return nil, err
	}
	for {
		response, err := http.ReadResponse(c.in, r)
		switch {
		case err != nil || response.StatusCode >= http.StatusOK:
			return response, err
		case response.StatusCode <= 99 || response.StatusCode == http.StatusSwitchingProtocols:
			return nil, errSwitched
		}
		if trace := httptrace.ContextClientTrace(r.Context()); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(response.StatusCode, textproto.MIMEHeader(response.Header)); err != nil {
				return nil, err
			}
		}
	}
}

// An originBody gives its connection back once it has been read to its end.
type originBody struct {
	ctx      context.Context
	content  io.Reader // never closed: that would read the rest, which may be endless
	conn     *originConn
	idle     *idleConns
	unwatch  func() bool
	reusable bool
	err      error
}

func (b *originBody) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	if n, b.err = b.content.Read(p); b.err != nil {
		whole := errors.Is(b.err, io.EOF)
		b.release(b.reusable && whole)
		if !whole && b.ctx.Err() != nil {
			b.err = b.ctx.Err()
		}
	}
	return n, b.err
}

func (b *originBody) Close() error {
	if b.err == nil {
		b.err = http.ErrBodyReadAfterClose
		b.release(false)
	}
	return nil
}

func (b *originBody) release(reusable bool) {
	// If the context has ended, the connection is being closed on another goroutine.
	if b.unwatch() && reusable && b.conn.in.Buffered() == 0 {
		b.idle.put(b.conn)
	} else {
		b.conn.close()
	}
}
