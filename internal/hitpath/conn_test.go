package hitpath

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/larder-cache/larder/internal/hit"
)

func TestHitsAreAnsweredBelowNetHTTP(t *testing.T) {
	overTCPAndTLS(t, func(t *testing.T, o options) {
		r := newRig(t, o)
		c := r.open()
		r.expectCounts(0, 1)
		c.send(aHit)
		if got := c.expect("stored").Header.Get("X-Cache"); got != "HIT" {
			t.Errorf("X-Cache is %q", got)
		}
		r.expectCounts(1, 1)

		// The connection comes back after a miss, and after a request with a body.
		c.ask(get("/new"), "stored")
		c.ask(get("/new"), "stored")
		r.expectCounts(2, 2)
		c.ask("PUT /pass HTTP/1.1\r\nHost: a\r\n"+smuggled, "passed")
		c.ask(aHit, "stored")
		r.expectCounts(3, 3)
		c.ask(post("/pass", smuggled), "passed")
		c.ask(aHit, "stored")
		c.ask(aHit, "stored")
		r.expectCounts(5, 4)

		// After doubtful framing, it never does.
		c.ask(post("/pass", "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n"), "passed")
		c.ask(aHit, "stored")
		c.ask(aHit, "stored")
		r.expectCounts(5, 7)
	})
}

func TestRequestSplitAfterAnother(t *testing.T) {
	overTCPAndTLS(t, func(t *testing.T, o options) {
		r := newRig(t, o)
		c := r.open()
		// The first response shows that the start of the second request has been read by itself.
		for cut := 1; cut < len(aHit); cut++ {
			c.ask(aPass+aHit[:cut], "passed")
			c.ask(aHit[cut:]+aHit[:cut], "stored")
			c.ask(aHit[cut:]+aPass[:cut], "stored")
			c.ask(aPass[cut:], "passed")
		}
		rounds := int64(len(aHit) - 1)
		r.expectCounts(2*rounds, 2*rounds+1)
	})
}

func TestRequestThatArrivesDuringAMiss(t *testing.T) {
	overTCPAndTLS(t, func(t *testing.T, o options) {
		r := newRig(t, o)
		c := r.open()
		c.send(get("/wait"))
		<-r.waiting
		c.send(aHit + aPass)
		close(r.release)
		c.expect("passed")
		c.expect("stored")
		c.expect("passed")
		r.expectCounts(1, 3)
	})
}

func TestHandlerSeesItsClientLeave(t *testing.T) {
	overTCPAndTLS(t, func(t *testing.T, o options) {
		r := newRig(t, o)
		c := r.open()
		c.send(get("/wait"))
		<-r.waiting
		must(t, c.Close())
		<-r.left
	})
}

func TestBodiesOfEverySizeArriveWhole(t *testing.T) {
	sizes := []int{0, 1, maxJoined, maxJoined + 1, 200 << 10, 1 << 20}
	overTCPAndTLS(t, func(t *testing.T, o options) {
		for _, size := range sizes {
			o.stored = append(o.stored, fmt.Sprint("/bytes/", size))
		}
		socket, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		o.listener = narrowListener{socket}
		r := newRig(t, o)
		c := r.open()
		for i, path := range o.stored {
			c.send(get(path) + get(path))
			body := bodyOf(sizes[i])
			c.expect(body)
			c.expect(body)
		}
		r.expectCounts(int64(2*len(sizes)), 1)
	})
}

// A narrowListener's connections take only part of a large write.
type narrowListener struct{ net.Listener }

func (l narrowListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err == nil {
		err = c.(*net.TCPConn).SetWriteBuffer(64 << 10)
	}
	return c, err
}

func TestBadFirstLineIsRefusedWithoutWaitingForMore(t *testing.T) {
	for _, line := range []string{"NOT HTTP AT ALL\r\n", "GET /a b HTTP/1.1\r\n", "GET /a HTTP/x\n"} {
		c := newRig(t, options{}).open()
		c.ask(aHit+line[:5], "stored")
		c.ask(line[5:], "400 Bad Request")
	}
}

func TestHijackedConnectionIsLeftAlone(t *testing.T) {
	overTCPAndTLS(t, func(t *testing.T, o options) {
		for _, fields := range [][]string{nil, {"Connection: Upgrade", "Upgrade: echo"}} {
			c := newRig(t, o).open()
			c.ask(get("/tunnel", fields...)+aHit, "")
			c.send(aHit)
			echo := make([]byte, 2*len(aHit))
			if _, err := io.ReadFull(c.in, echo); err != nil || string(echo) != aHit+aHit {
				t.Fatalf("the tunnel returned %q, %v", echo, err)
			}
		}
	})
}

func TestHTTP2IsHandedOver(t *testing.T) {
	overTCPAndTLS(t, func(t *testing.T, o options) {
		r := newRig(t, o)
		transport := &http.Transport{TLSClientConfig: clientTLS.Clone(), Protocols: new(http.Protocols)}
		defer transport.CloseIdleConnections()
		transport.Protocols.SetHTTP2(true)
		transport.Protocols.SetUnencryptedHTTP2(true)
		scheme := map[bool]string{false: "http://", true: "https://"}[o.tls]
		for range 3 {
			response, err := (&http.Client{Transport: transport}).Get(scheme + r.socket.Addr().String() + "/hit")
			must(t, err)
			if body, err := io.ReadAll(response.Body); err != nil || string(body) != "stored" || response.ProtoMajor != 2 {
				t.Fatalf("got %q, %v over %s", body, err, response.Proto)
			}
		}
		r.expectCounts(0, 3)
	})
}

func TestHTTP2PrefaceMaySplitAnywhere(t *testing.T) {
	const settings = "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	r := newRig(t, options{listener: newMemoryListener()})
	for cut := 1; cut < len(preface); cut++ {
		c := r.dial()
		go func() {
			io.WriteString(c, preface[:cut])
			io.WriteString(c, preface[cut:]+settings)
		}()
		if frame, err := c.in.Peek(len(settings)); err != nil || frame[3] != settings[3] {
			t.Fatalf("cut at %d: got %q, %v; want a SETTINGS frame", cut, frame, err)
		}
	}
}

func TestPlainRequestToTLSPortIsToldSo(t *testing.T) {
	conn := newRig(t, options{tls: true}).dialSocket()
	io.WriteString(conn, aHit)
	if answer, _ := io.ReadAll(conn); !strings.HasPrefix(string(answer), "HTTP/1.0 400") {
		t.Errorf("got %q", answer)
	}
}

func TestSilentHandshakeDelaysNobody(t *testing.T) {
	r := newRig(t, options{tls: true})
	r.dialSocket()
	r.open().ask(aHit, "stored")
}

func TestPanicClosesOnlyItsConnection(t *testing.T) {
	r := newRig(t, options{answer: func(*http.Request, []byte) (hit.Response, bool) { panic("a fault in the cache") }})
	c := r.open()
	c.send(aHit)
	c.expectClosed()
	r.dial().ask(aPass, "passed")
}

// flood keeps a connection's input full of hits until it is closed, and returns
// once they are being answered.
func flood(r *rig) (ended func()) {
	c := r.open()
	var both sync.WaitGroup
	both.Go(func() {
		batch := bytes.Repeat([]byte(aHit), 2000)
		for err := error(nil); err == nil; {
			_, err = c.Write(batch)
		}
	})
	c.expect("stored")
	both.Go(func() {
		io.Copy(io.Discard, c.in)
		_ = c.Close()
	})
	return both.Wait
}

func TestBusyClientStarvesNobody(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	r := newRig(t, options{})
	ended := flood(r)
	c := r.open()
	c.ask(aHit, "stored")
	c.ask(aPass, "passed")
	r.listener.Abort()
	ended()
}
