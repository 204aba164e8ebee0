package httpcache

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"strings"
)

// A capture is the ResponseWriter of a page's template or of a fragment. An exchange
// gives it a stored response as it is; any other arrives as bytes.
type capture struct {
	part
	job *pageJob
	ctx context.Context
	// client, if it is set, gets a response that cannot be a template.
	client http.ResponseWriter
	passed bool

	header http.Header
	// head is the header as it was when the status was written.
	head   http.Header
	status int
	data   []byte
	err    error
}

func (c *capture) Header() http.Header { return c.header }

func (c *capture) WriteHeader(status int) {
	if c.status != 0 || isInterim(status) {
		return
	}
	c.status, c.head = status, canonical(c.header).Clone()
	if c.passed = c.client != nil && !mayHaveESI(first(c.head["Content-Type"])); c.passed {
		for name, values := range c.head {
			setField(c.client.Header(), name, values)
		}
		c.header = c.client.Header() // for the trailers
		c.client.WriteHeader(status)
	}
}

func (c *capture) Write(p []byte) (int, error) {
	if c.WriteHeader(http.StatusOK); c.passed {
		return c.client.Write(p)
	}
	if c.err == nil {
		c.err = c.job.hold(len(p))
	}
	if c.err != nil {
		return 0, c.err
	}
	c.data = append(c.data, p...)
	return len(p), nil
}

func (c *capture) Flush() {
	if c.WriteHeader(http.StatusOK); c.passed {
		_ = http.NewResponseController(c.client).Flush() // a failure shows in the next write
	}
}

func (c *capture) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if c.client == nil {
		return nil, nil, http.ErrNotSupported
	}
	conn, buffers, err := http.NewResponseController(c.client).Hijack()
	c.passed = c.passed || err == nil
	return conn, buffers, err
}

// Unwrap lets http.ResponseController set deadlines on the client's connection.
func (c *capture) Unwrap() http.ResponseWriter { return c.client }

func (c *capture) CloseNotify() <-chan bool { return closeNotify(c.ctx) }

// finish makes a part of what was written.
func (c *capture) finish() (*part, error) {
	if c.object != nil {
		return &c.part, nil
	}
	c.WriteHeader(http.StatusOK)
	c.outcome = readOutcome(c.head)
	upstream, _ := cutOwnStatus(strings.Join(c.head["Cache-Status"], ", "))
	c.head["Cache-Status"] = []string{upstream}
	t := terms{vary: parseVary(c.head["Vary"]), noTransform: parseDirectives(c.head["Cache-Control"]).noTransform}
	c.object = newObject(c.status, c.head, t).with(&body{original: c.data})
	return &c.part, c.err
}
