package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// serveRaw runs an origin that answers each request with whatever respond writes. It counts connections.
func serveRaw(t *testing.T, respond func(c net.Conn, r *http.Request)) (url string, connections *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	connections = new(atomic.Int64)
	go func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			connections.Add(1)
			go func() {
				defer c.Close()
				for in := bufio.NewReader(c); ; {
					r, err := http.ReadRequest(in)
					if err != nil {
						return
					}
					respond(c, r)
				}
			}()
		}
	}()
	return "http://" + listener.Addr().String(), connections
}

const (
	ownAnswer   = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nown"
	strayAnswer = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"
)

func TestOriginConnectionIsReusedUnlessItSaysOtherwise(t *testing.T) {
	t.Parallel()
	for response, want := range map[string]int64{
		ownAnswer: 1,
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nown\r\n0\r\n\r\n": 1,
		"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 3\r\n\r\nown":       3,
		"HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nown":                            3,
		ownAnswer + strayAnswer: 3,
	} {
		origin, connections := serveRaw(t, func(c net.Conn, _ *http.Request) { io.WriteString(c, response) })
		g := startGateway(t, http1, origin)
		for range 3 {
			g.get("/").is("BYPASS", "own")
		}
		equal(t, "the count of connections for "+response, connections.Load(), want)
	}
}

func TestBytesOnAnIdleOriginConnectionAreNobodysResponse(t *testing.T) {
	t.Parallel()
	used := make(chan net.Conn, 2)
	origin, _ := serveRaw(t, func(c net.Conn, _ *http.Request) {
		io.WriteString(c, ownAnswer)
		used <- c
	})
	g := startGateway(t, http1, origin)
	g.get("/ann").is("BYPASS", "own")
	io.WriteString(receive(t, used), strayAnswer)
	g.get("/bob").is("BYPASS", "own")
}

func TestReadIsSentAgainIfAReusedConnectionClosesUnanswered(t *testing.T) {
	t.Parallel()
	var asked atomic.Int64
	origin, _ := serveRaw(t, func(c net.Conn, _ *http.Request) {
		if asked.Add(1) == 2 {
			c.Close()
		}
		io.WriteString(c, ownAnswer)
	})
	g := startGateway(t, http1, origin)
	g.get("/").is("BYPASS", "own")
	g.get("/").is("BYPASS", "own")
	equal(t, "the count of origin requests", asked.Load(), 3)
}

func TestOriginThatDoesNotSpeakHTTPGets502(t *testing.T) {
	t.Parallel()
	for name, response := range map[string]string{
		"text":               "hello\r\n\r\n",
		"a long header":      "HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 2<<20) + "\r\n\r\n",
		"an unasked 101":     "HTTP/1.1 101 Switching Protocols\r\nUpgrade: x\r\n\r\n",
		"two lengths":        "HTTP/1.1 200 OK\r\nContent-Length: 3\r\nContent-Length: 4\r\n\r\nown!",
		"a status below 1xx": "HTTP/1.1 099 Odd\r\n\r\n",
	} {
		origin, _ := serveRaw(t, func(c net.Conn, _ *http.Request) { io.WriteString(c, response) })
		equal(t, "the status for "+name, startGateway(t, http1, origin).get("/").StatusCode, 502)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestOriginThatStopsReadingAnUploadGets504(t *testing.T) {
	t.Parallel()
	origin, _ := serveRaw(t, func(c net.Conn, _ *http.Request) {
		<-t.Context().Done()
		c.Close()
	})
	g := startGateway(t, http2TLS, origin, "--origin-timeout=200ms")
	equal(t, "the status", g.do(g.request("PUT", "/", endless{})).StatusCode, 504)
}

func TestOriginThatStallsInABodyIsCutOff(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		origin := serveOrigin(t, p, func(w http.ResponseWriter, r *http.Request) {
			io.WriteString(w, "half")
			flush(w)
			<-r.Context().Done()
		})
		g := startGateway(t, http1, origin.URL, "--origin-timeout=1s")
		response := g.open(g.request("GET", "/", nil))
		defer response.Body.Close()
		got, err := io.ReadAll(response.Body)
		equal(t, "the body", string(got), "half")
		equal(t, "the error", err, io.ErrUnexpectedEOF)
	}, http1, http2TLS)
}

func TestWriteWhoseClientLeavesStillInvalidates(t *testing.T) {
	t.Parallel()
	var version atomic.Int64
	received, left := make(chan bool), make(chan bool)
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == "DELETE" {
			received <- true
			<-left
			version.Add(1)
		}
		cacheable(fmt.Sprint("v", version.Load()))(w, r)
	})
	g := startGateway(t, http1, origin.URL)
	g.get("/").is("MISS", "v0")

	// net/http takes a half-close for the client's leaving, and the answer can still be read.
	c, err := net.Dial("tcp", g.address())
	must(t, err)
	defer c.Close()
	io.WriteString(c, "DELETE / HTTP/1.1\r\nHost: "+g.address()+"\r\n\r\n")
	receive(t, received)
	must(t, c.(*net.TCPConn).CloseWrite())
	g.get("/").is("HIT", "v0")
	close(left)
	_, _ = io.ReadAll(c)
	g.get("/").is("MISS", "v1")
}
