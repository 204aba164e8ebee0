package httpcache

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"strings"

	"github.com/larder-cache/larder/internal/esi"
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
	// watched is set if that is text, of which data is then the latest few bytes.
	watched bool
	// matched is set if the request has If-None-Match.
	matched bool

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
	// No page has its template's ETag, so a client that has it has something else.
	// Several ranges do not say what they are of.
	contentType := first(c.head["Content-Type"])
	if c.client != nil && (!mayHaveESI(contentType) && mediaType(contentType) != "multipart/byteranges" || (status == http.StatusNotModified && c.matched)) {
		c.pass()
	}
}

func (c *capture) pass() {
	for name, values := range c.head {
		setField(c.client.Header(), name, values)
	}
	c.passed, c.header = true, c.client.Header() // for the trailers
	c.client.WriteHeader(c.status)
}

func (c *capture) Write(p []byte) (int, error) {
	switch c.WriteHeader(http.StatusOK); {
	case c.err != nil:
	case c.watched:
		return c.writeUnmarked(p)
	case c.passed:
		return c.client.Write(p)
	default:
		c.data = append(c.data, p...)
		if c.err = c.job.hold(len(p)); c.err == nil {
			return len(p), nil
		}
		// A long text that has had no ESI so far is most likely a download.
		if c.client != nil && !esi.Marked(c.data) {
			c.pass()
			held := c.data
			c.watched, c.data, c.err = true, nil, nil
			_, err := c.writeUnmarked(held)
			return len(p), err
		}
	}
	return 0, c.err
}

// writeUnmarked breaks the response off if it has ESI after all, which may be there to hide something.
func (c *capture) writeUnmarked(p []byte) (int, error) {
	if c.data = append(c.data, p[:min(len(p), esi.MarkLength)]...); esi.Marked(c.data) || esi.Marked(p) {
		c.err = errTooLarge
		return 0, c.err
	}
	if len(p) > esi.MarkLength {
		c.data = append(c.data[:0], p[len(p)-esi.MarkLength:]...)
	} else {
		c.data = c.data[max(0, len(c.data)-esi.MarkLength):]
	}
	return c.client.Write(p)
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
func (c *capture) Unwrap() http.ResponseWriter { return orNoClient(c.client) }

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
