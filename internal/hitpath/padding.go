package hitpath

// Old clients send an empty line after a POST's body. net/http skips up to four such
// bytes if the last request that it read itself was a POST. Hits make that another than
// the connection's last, so the rule is applied here, and net/http is left nothing to skip.

// maxPadding is also how many bytes net/http waits for before it reads a request.
const maxPadding = 4

func isLineEnd(b byte) bool { return b == '\r' || b == '\n' }

// padding returns how many bytes are to be skipped before the next request.
func (c *conn) padding() (n int) {
	for input := c.in[c.used:]; c.afterPost && n < min(len(input), maxPadding) && isLineEnd(input[n]); {
		n++
	}
	return n
}

// settlePadding prepares input that is handed over for good.
func (c *conn) settlePadding() {
	n := c.padding()
	rest := c.in[c.used+n:]
	if n > 0 && len(rest) > 0 && len(rest) < maxPadding {
		return // malformed either way, but without the padding too short for net/http to say so
	}
	if c.used += n; len(rest) > 0 && isLineEnd(rest[0]) {
		rest[0] = 0 // as malformed, and never skipped
	}
}
