package hitpath

import (
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	stallTimeout  = time.Minute
)

// inBubble runs a test on a fake clock, where time.Sleep takes no time.
func inBubble(t *testing.T, test func(t *testing.T, r *rig)) {
	overTCPAndTLS(t, func(t *testing.T, o options) {
		synctest.Test(t, func(t *testing.T) {
			// This runs last. net/http lingers for half a second on a connection whose body it has not read.
			t.Cleanup(func() { time.Sleep(time.Second) })
			o.listener, o.stored = newMemoryListener(), []string{"/bytes/100000"}
			o.header, o.idle, o.stall = headerTimeout, idleTimeout, stallTimeout
			test(t, newRig(t, o))
		})
	})
}

// expectClosedAfter allows for the two short whiles by which an idle connection may be late.
func (c *client) expectClosedAfter(timeout time.Duration) {
	c.t.Helper()
	start := time.Now()
	c.expectClosed()
	if took := time.Since(start); took < timeout || took > timeout+2*time.Second {
		c.t.Fatalf("closed after %v; want %v", took, timeout)
	}
}

func TestSilentNewConnectionGetsHeaderTimeout(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		start := time.Now()
		if _, err := io.ReadAll(r.dialSocket()); err != nil || time.Since(start) != headerTimeout {
			t.Errorf("closed after %v with %v", time.Since(start), err)
		}
	})
}

func TestIdleTimeout(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		for _, last := range [][2]string{{aHit, "stored"}, {aPass, "passed"}} {
			c := r.open()
			// Each request starts the timeout again, whenever in a short while it comes.
			for _, pause := range []time.Duration{0, time.Second / 3, time.Second, 3 * time.Second / 2, idleTimeout - 1, idleTimeout - 1} {
				time.Sleep(pause)
				c.ask(aHit, "stored")
			}
			c.ask(last[0], last[1])
			c.expectClosedAfter(idleTimeout)
		}
	})
}

func TestHeaderTimeoutRunsFromAHeadsFirstByte(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		for _, before := range [][2]string{{aHit, "stored"}, {aPass, "passed"}} {
			c := r.open()
			c.ask(before[0]+"GET /h", before[1])
			c.expectClosedAfter(headerTimeout)

			c = r.open()
			c.ask(before[0], before[1])
			time.Sleep(idleTimeout / 2)
			for _, trickle := range []string{"G", "ET /hit HTTP/1.1\r\n", "Host", ": a"} {
				c.send(trickle)
				time.Sleep(headerTimeout / 5)
			}
			c.expectClosedAfter(headerTimeout / 5)
		}
	})
}

func TestSlowHeadThatIsAHitLeavesNoDeadlineBehind(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		c := r.open()
		c.send(aHit[:9])
		for range 3 {
			time.Sleep(headerTimeout - 1)
			c.ask(aHit[9:]+aHit[:9], "stored")
		}
		c.ask(aHit[9:], "stored")
		c.expectClosedAfter(idleTimeout)
	})
}

func TestSlowHandlerOutlastsEveryTimeout(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.ask(aHit+get("/wait"), "stored")
		select {
		case <-r.left:
			t.Fatal("the request was cancelled")
		case <-time.After(10 * idleTimeout):
		}
		close(r.release)
		c.expect("passed")
		c.ask(aHit, "stored")
	})
}

func TestClientThatStopsReadingIsCutOff(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		for _, request := range []string{get("/bytes/100000"), get("/bytes/100000", "Connection: close")} {
			c := r.open()
			c.send(request)
			time.Sleep(3 * stallTimeout)
			if rest, _ := io.ReadAll(c.in); len(rest) >= 100000 {
				t.Error("the response was still being sent")
			}
		}
	})
}

func TestClientThatReadsSlowlyIsNot(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.ask(aHit+get("/bytes/100000"), "stored")
		response, err := http.ReadResponse(c.in, nil)
		must(t, err)
		for range 10 {
			time.Sleep(stallTimeout / 3)
			_, err := io.CopyN(io.Discard, response.Body, 10000)
			must(t, err)
		}
		c.ask(aHit, "stored")
	})
}

// A real socket is read and written by other code than a pipe, and needs the real clock.
func TestTimeoutsOnARealSocket(t *testing.T) {
	const short = 300 * time.Millisecond
	t.Run("idle", func(t *testing.T) {
		t.Parallel()
		c := newRig(t, options{idle: short}).dial()
		c.ask(aHit+aHit, "stored")
		c.expect("stored")
		c.expectClosed()
	})
	t.Run("header", func(t *testing.T) {
		t.Parallel()
		c := newRig(t, options{header: 3 * short}).open()
		c.ask(aHit+"GET /h", "stored")
		c.expectClosed()
	})
	t.Run("stall", func(t *testing.T) {
		t.Parallel()
		socket, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		c := newRig(t, options{stall: short, listener: narrowListener{socket}, stored: []string{"/bytes/100000"}}).open()
		for err == nil {
			_, err = io.WriteString(c, get("/bytes/100000"))
		}
		if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // a net.Conn's own error
			t.Error("the connection stays open")
		}
	})
}
