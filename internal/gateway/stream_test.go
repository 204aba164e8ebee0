package gateway_test

import (
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/coder/websocket"
)

func TestEachChunkIsPassedOnAtOnce(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, client, origin protocol) {
		for _, contentType := range []string{"text/event-stream", "text/plain"} {
			chunks, ended := make(chan string, 1), make(chan struct{})
			g := startGateway(t, client, serveOrigin(t, origin, func(w http.ResponseWriter, r *http.Request) {
				defer close(ended)
				w.Header().Set("Content-Type", contentType)
				for {
					flush(w)
					select {
					case chunk := <-chunks:
						io.WriteString(w, chunk)
					case <-r.Context().Done():
						return
					}
				}
			}).URL)
			response := g.open(g.request("GET", "/", nil))
			for _, chunk := range []string{"data: 1\n\n", "data: 2\n\n"} {
				chunks <- chunk
				expectNext(t, response.Body, chunk)
			}
			must(t, response.Body.Close())
			receive(t, ended)
		}
	})
}

func echoSocket(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/socket" {
		cacheable("page")(w, r)
		return
	}
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	conn := websocket.NetConn(context.Background(), socket, websocket.MessageBinary)
	defer conn.Close()
	io.Copy(conn, conn)
}

func TestWebSocket(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, client, origin protocol) {
		g := startGateway(t, protocol{tls: client.tls}, serveOrigin(t, origin, echoSocket).URL)
		g.get("/").is("MISS", "page")
		g.get("/").is("HIT", "page")
		socket, _, err := websocket.Dial(t.Context(), g.URL()+"/socket", &websocket.DialOptions{HTTPClient: g.client})
		must(t, err)
		conn := websocket.NetConn(t.Context(), socket, websocket.MessageBinary)
		for _, message := range []string{"hello", head("GET", "/")} {
			io.WriteString(conn, message)
			expectNext(t, conn, message)
		}
		must(t, socket.Close(websocket.StatusNormalClosure, ""))
	})
}

func TestWebSocketWithKeepAlive(t *testing.T) {
	t.Parallel()
	c := startGateway(t, http1, serveOrigin(t, http1, echoSocket).URL).dial()
	a := c.ask(head("GET", "/socket", "Connection: keep-alive, Upgrade", "Upgrade: websocket",
		"Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ=="))
	equal(t, "the status", a.StatusCode, 101)
	io.WriteString(c, "\x82\x82\x00\x00\x00\x00hi")
	expectNext(t, c.in, "\x82\x02hi")
}
